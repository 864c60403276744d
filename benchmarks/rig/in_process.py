"""Runs a task in this process, on arrays."""

import numpy as np
from pydantic import TypeAdapter

from breakdown.api_schemas.datasets import ClassCount, Dataset
from breakdown.api_schemas.kinds import JobRequest
from breakdown.data.table import Table
from breakdown.jobs.running import LocalContext, answer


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
    return LocalContext(Table(dataset, features, classes, np.arange(len(signs)), None))


def asked(kind, context, **fields):
    source = {"dataset_id": "table"} if context.given else {}
    return TypeAdapter(JobRequest).validate_python({"kind": kind} | source | fields)


def resolved(kind, context, **fields):
    return asked(kind, context, **fields).resolved(context.given and context.given.dataset)


def run(kind, context=None, **fields):
    context = context or LocalContext()
    return answer(asked(kind, context, **fields), context)


def standardized(rows, clean):
    return (rows - clean.mean(axis=0)) / clean.std(axis=0)
