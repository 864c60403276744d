"""One replication of a `pab` job."""

from functools import partial

import numpy as np

from api_schemas.criteria import MetricCriterion
from api_schemas.kinds.pab import PabRequest
from breakdown.answers.admission import check_classes
from breakdown.answers.classes.posing import class_spec_on, criterion_of
from breakdown.answers.context import Context
from breakdown.answers.held_out import part_of
from breakdown.arrays import Floats
from breakdown.studies.classes.pab import ClassRows, replicate, split_rows
from breakdown.studies.pab import Perturbation


def replication(
    request: PabRequest, context: Context, perturbation: Perturbation, rng: np.random.Generator
) -> list[list[tuple[float, ...]]]:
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
    return replicate(rows, specs, perturbation, rng, criterion_for)


def commonest_pair(broken: Floats, pairs: Floats, classes: list[str]) -> list[str] | None:
    """Among the broken refits. A pair j, k is coded as j·classes + k, and none as −1."""
    codes = pairs[(broken > 0) & (pairs >= 0)].astype(int)
    if not len(codes):
        return None
    return [classes[at] for at in divmod(int(np.bincount(codes).argmax()), len(classes))]
