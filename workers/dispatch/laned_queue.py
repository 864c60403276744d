"""One rq queue with lanes. Several queues will not do: rq can lose a job while it takes from them.

The end of a lane is an id in the list that has no job, which rq's workers pass over.
"""

from collections.abc import Sequence
from typing import Any

import rq

from workers.dispatch.base import Lane
from workers.ids import Unit

LANE_ENDS = {lane: f"end_of_{lane.name.lower()}" for lane in (Lane.LONE, Lane.FEW_SHARDS)}

# An end is missing only once all before it has been taken, so it belongs at the very front.
_INSERT = """
local queue, id, own_end = KEYS[1], ARGV[1], ARGV[2]
for i = #ARGV, 3, -1 do
    if not redis.call('LPOS', queue, ARGV[i]) then redis.call('LPUSH', queue, ARGV[i]) end
end
if own_end == '' then return redis.call('LPUSH', queue, id) end
return redis.call('LINSERT', queue, 'BEFORE', own_end, id)
"""
_FUNCTION = "workers.execution.supervisor.Supervisor.run"
_NO_TIME_LIMIT = -1


class LanedQueue(rq.Queue):
    def enqueue_units(self, units: Sequence[Unit], lane: Lane) -> None:
        jobs = [self.prepare_data(_FUNCTION, job_id=str(u), timeout=_NO_TIME_LIMIT) for u in units]
        with self.connection.pipeline() as pipeline:
            self.enqueue_many(jobs, pipeline)
            for unit in units:
                if lane == Lane.BULK:
                    pipeline.rpush(self.key, str(unit))
                else:
                    own_end = LANE_ENDS.get(lane, "")
                    pipeline.eval(_INSERT, 1, self.key, str(unit), own_end, *LANE_ENDS.values())
            pipeline.execute()

    def push_job_id(self, job_id: str, pipeline: Any = None, at_front: bool = False) -> None:
        """rq stores the job, and `enqueue_units` places its id."""

    def units(self) -> set[Unit]:
        return {Unit.parse(name) for name in self.get_job_ids() if name not in LANE_ENDS.values()}
