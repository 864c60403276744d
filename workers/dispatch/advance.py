"""Which units of a job join the queue next, and at which end."""

from collections.abc import Collection, Iterable

from workers.dispatch.base import Dispatcher
from workers.ids import Unit
from workers.ledger import Ledger
from workers.submissions import Entry

_SMALL_JOB_SHARDS = 16


def advance(
    entries: Iterable[Entry],
    ledger: Ledger,
    dispatcher: Dispatcher,
    only: Collection[Unit] | None = None,
) -> None:
    """Enqueue the jobs' missing shards, or their main parts. Repeating it does no harm.

    Small lone jobs go first, so that no batch starves them, and so do merges and interrupted
    units, which have waited their turn once.
    """
    front: list[Unit] = []
    back: list[Unit] = []
    for entry in entries:
        history = ledger.history(entry.id)
        small = entry.batch_id is None and entry.shard_count <= _SMALL_JOB_SHARDS
        for unit in history.due(entry.shard_count):
            if only is None or unit in only:
                merge = entry.shard_count > 0 and unit == Unit(entry.id)
                (front if small or merge or history.tried(unit.part) else back).append(unit)
    if front:
        dispatcher.enqueue(front, front=True)
    if back:
        dispatcher.enqueue(back, front=False)
