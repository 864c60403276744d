"""Stands in for any sharded job."""

from workers.tasks.behaviour import behave

from api_schemas.kinds.stability import StabilityResult


def run_shard(request, index, context):
    return f"{behave(request, context)} shard {index}"


def merge(request, shards, context):
    return StabilityResult(summary=", ".join(shards), replications=len(shards), experiments=[])
