"""Stands in for any sharded job."""

import os

from breakdown.jobs.kinds.behaviour import behave

from breakdown.api_schemas.kinds.stability import StabilityResult


def kernel():
    return 1


def warm():
    if os.environ.get("STAND_IN_KERNEL"):
        import numba

        numba.njit(cache=True)(kernel)()


def run_shard(request, index, context):
    return f"{behave(request, context)} shard {index}"


def merge(request, shards, context):
    return StabilityResult(summary=", ".join(shards), replications=len(shards), experiments=[])
