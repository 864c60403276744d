"""How far an unfinished job is, or what it waits for."""

from breakdown.api_schemas.jobs import Progress
from breakdown.workers.dispatch.base import Dispatcher, QueueUnavailable
from breakdown.workers.ledger import History
from breakdown.workers.submissions import Entry

_ALL_BUSY = Progress(fraction=0, stage="waiting for a free worker", waiting_for="free_worker")
_NONE_READY = Progress(
    fraction=0, stage="waiting for a worker to start", waiting_for="worker_start"
)
_REDIS_AWAY = Progress(
    fraction=0,
    stage="waiting for Redis, which is away or suspended; the job is stored and will run",
    waiting_for="queue",
)


def progress_of(entry: Entry, history: History, dispatcher: Dispatcher) -> Progress:
    """Each shard counts as one part of the whole, and so does the main part."""
    due, parts = history.due(entry.shard_count), entry.shard_count + 1
    stored = len(history.stored_shards)
    started = [unit for unit in due if unit.part in history.tries]
    try:
        running = list(dispatcher.leases(started).values())
        waiting = _ALL_BUSY if running or dispatcher.ready_workers() else _NONE_READY
        now = running[0] if running else waiting
    except QueueUnavailable:
        running, now = [], _REDIS_AWAY
    fraction = (stored + sum(progress.fraction for progress in running)) / parts
    return now.model_copy(update={"fraction": fraction})
