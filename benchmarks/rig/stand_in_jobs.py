"""Requests for the stand-in tasks, and a service that runs them."""

import tempfile
from dataclasses import replace
from functools import cache

from benchmarks.rig.cluster import STAND_INS, Cluster
from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.stability import REPLICATIONS_PER_SHARD
from breakdown.data.table import table_from_arrays
from breakdown.workers.datasets import Datasets
from breakdown.workers.store.folder import FolderStore


def save_dataset(store):
    table = table_from_arrays([[1, 2], [3, 4], [5, 9], [7, 1]], ["a", "b", "a", "b"])
    warnings = [Notice(code="rows_dropped", message="One row was dropped.")]
    table = replace(table, dataset=table.dataset.model_copy(update={"warnings": warnings}))
    return Datasets(store).save(table).id


@cache
def dataset_id():
    with tempfile.TemporaryDirectory() as folder:
        return save_dataset(FolderStore(folder))


def single(name=None, **fields):
    model = {"loss": "logistic"}
    return {"kind": "fit", "dataset_id": dataset_id(), "model": model, "name": name, **fields}


def sharded(shards, name=None, **fields):
    size = {"replications": shards * REPLICATIONS_PER_SHARD}
    return {"kind": "stability", "scenario": "ball_ring", "name": name, **size, **fields}


def stand_in_cluster(folder, redis_url=None, environment=None, **settings):
    quick = {"reconcile_seconds": 0.1, "lease_seconds": 3}
    environment = STAND_INS | (environment or {})
    cluster = Cluster(folder, redis_url, environment=environment, **quick | settings)
    save_dataset(cluster.store)
    return cluster
