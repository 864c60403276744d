"""Which units of a job join the queue next, and in which lane."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from breakdown.workers.dispatch.base import Dispatcher, Lane
from breakdown.workers.ids import MAIN, Unit
from breakdown.workers.ledger import History, Ledger
from breakdown.workers.submissions import Entry

_FEW_SHARDS = 16
# A large batch of sharded jobs would hold up Redis and its caller. The reconciler adds the rest.
_MOST_UNITS_AT_ONCE = 2000


def advance(
    entries: Iterable[Entry],
    ledger: Ledger,
    dispatcher: Dispatcher,
    only: Collection[Unit] | None = None,
    *,
    new: bool = False,
) -> list[Unit]:
    """Enqueue the jobs' due shards, or their main parts. Repeating it does no harm."""
    lanes: dict[Lane, list[Unit]] = defaultdict(list)
    for entry in entries:
        history = History(entry.id, []) if new else ledger.history(entry.id)
        for unit in history.due(entry.shard_count):
            if only is None or unit in only:
                lanes[_lane(entry, history, unit)].append(unit)
    enqueued = []
    for lane, units in sorted(lanes.items()):
        dispatcher.enqueue(units[:_MOST_UNITS_AT_ONCE], lane)
        enqueued += units[:_MOST_UNITS_AT_ONCE]
    return enqueued


def _lane(entry: Entry, history: History, unit: Unit) -> Lane:
    if unit.part in history.tries or (entry.shard_count and unit.part == MAIN):
        return Lane.RESUMED
    if entry.batch_id or entry.shard_count > _FEW_SHARDS:
        return Lane.BULK
    return Lane.FEW_SHARDS if entry.shard_count else Lane.LONE
