"""Which units of a job join the queue next, and at which end."""

from collections.abc import Collection, Iterable

from workers.dispatch.base import Dispatcher
from workers.ids import Unit
from workers.ledger import Ledger
from workers.submissions import Entry

_SMALL_JOB_SHARDS = 16
# A large batch of sharded jobs would hold up Redis and its caller. The reconciler adds the rest.
_MOST_UNITS_AT_ONCE = 2000


def advance(
    entries: Iterable[Entry],
    ledger: Ledger,
    dispatcher: Dispatcher,
    only: Collection[Unit] | None = None,
) -> list[Unit]:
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
                (front if small or merge or unit.part in history.tries else back).append(unit)
    front, back = front[:_MOST_UNITS_AT_ONCE], back[:_MOST_UNITS_AT_ONCE]
    if front:
        dispatcher.enqueue(front, front=True)
    if back:
        dispatcher.enqueue(back, front=False)
    return front + back
