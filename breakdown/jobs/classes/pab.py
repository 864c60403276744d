"""One replication of a `pab` job."""

from functools import partial
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.pab import PabRequest
from breakdown.arrays import Floats, Ints
from breakdown.data.table import Draw, part_of, under_own_indices
from breakdown.jobs.context import Context
from breakdown.results.admission import check_classes
from breakdown.results.classes.posing import class_spec_on, criterion_of
from breakdown.results.classes.witnesses import bad_rows_of
from breakdown.solvers.classes import ClassSpec
from breakdown.studies.classes.pab import ClassRows, corruptions, replicate, split_rows
from breakdown.studies.pab import Perturbation


def replication(
    request: PabRequest, context: Context, perturbation: Perturbation, rng: np.random.Generator
) -> list[list[tuple[float, ...]]]:
    rows, specs, criterion_for, _ = _drawn(request, context, rng)
    return replicate(rows, specs, perturbation, rng, criterion_for)


def bad_rows_drawn(
    request: PabRequest, context: Context, perturbation: Perturbation, rng: np.random.Generator
) -> Draw:
    """Of the request's one model."""
    rows, (spec,), criterion_for, (train, held) = _drawn(request, context, rng)
    question, found = corruptions(rows, spec, perturbation, rng, criterion_for)
    table = under_own_indices(context.table, train)
    return Draw(train, held, [bad_rows_of(each, question, table) for each in found])


def _drawn(
    request: PabRequest, context: Context, rng: np.random.Generator
) -> tuple[list[ClassRows], list[ClassSpec], Any, tuple[Ints, Ints]]:
    assert request.models
    table, sizes = context.table, (request.train_per_class or 0, request.tune_per_class or 0)
    labels = table.class_index.astype(int)
    train, tune, held = split_rows(labels, None if request.whole_table else sizes, rng)
    test = context.test_table
    if request.test_dataset_id is None:
        test = part_of(table, held)
    if isinstance(request.criterion, MetricCriterion):
        check_classes(request.criterion, test.dataset)
    parts = part_of(table, train), part_of(table, tune), test
    rows = [ClassRows(one.features, one.class_index.astype(int), one.weights) for one in parts]
    specs = [class_spec_on(model, parts[0]) for model in request.models]
    criterion_for = partial(criterion_of, request.criterion, table=table, test=test)
    return rows, specs, criterion_for, (train, held)


def commonest_pair(broken: Floats, pairs: Floats, classes: list[str]) -> list[str] | None:
    """Among the broken refits. A pair j, k is coded as j·classes + k, and none as −1."""
    codes = pairs[(broken > 0) & (pairs >= 0)].astype(int)
    if not len(codes):
        return None
    return [classes[at] for at in divmod(int(np.bincount(codes).argmax()), len(classes))]
