"""Runs a task in this process, on arrays."""

import importlib
import json
import math
from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter
from sklearn.datasets import load_breast_cancer

from api_schemas.datasets import ClassCount, Dataset
from api_schemas.kinds import JobRequest
from workers.table import Table


@dataclass
class StandInContext:
    table: Table | None
    deadline: float = math.inf
    attachments: dict = field(default_factory=dict)

    def progress(self, fraction, stage):
        assert 0 <= fraction <= 1

    def attach(self, name, content):
        self.attachments[name] = content


def context_of(features, signs):
    """The classes are "no" and "yes"."""
    positives = int((signs > 0).sum())
    dataset = Dataset(
        id="table",
        n_rows=len(signs),
        n_dropped=0,
        feature_names=[f"x{at}" for at in range(features.shape[1])],
        label="label",
        classes=[
            ClassCount(value="no", count=len(signs) - positives),
            ClassCount(value="yes", count=positives),
        ],
        positive="yes",
    )
    features = np.array(features, float)
    features.flags.writeable = False
    classes = (signs > 0).astype(np.int32)
    return StandInContext(Table(dataset, features, classes, np.arange(len(signs)), None))


def resolved(kind, context, **fields):
    source = {"dataset_id": "table"} if context.table else {}
    request = TypeAdapter(JobRequest).validate_python({"kind": kind} | source | fields)
    return request.resolved(context.table.dataset if context.table else None)


def run(kind, context=None, **fields):
    context = context or StandInContext(None)
    request, task = (
        resolved(kind, context, **fields),
        importlib.import_module(f"workers.tasks.{kind}"),
    )
    if not request.shard_count():
        return task.run(request, context)
    shards = [task.run_shard(request, index, context) for index in range(request.shard_count())]
    return task.merge(request, json.loads(json.dumps(shards)), context)


def wdbc():
    features, benign = load_breast_cancer(return_X_y=True)
    return features, np.where(benign, -1.0, 1.0)


def contaminated(features, signs, witness):
    features, signs = features.copy(), signs.copy()
    for replacement in witness.replacements:
        signs[replacement.row_indices] = 1 if replacement.label == "yes" else -1
        if replacement.features is not None:
            features[replacement.row_indices] = replacement.features
    return features, signs


def standardized(rows, clean):
    return (rows - clean.mean(axis=0)) / clean.std(axis=0)
