"""The `pab` job. A replication's rows depend on the seed and its number alone."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer

from api_schemas.base import Notice
from api_schemas.kinds.pab import (
    PabCurve,
    PabPoint,
    PabReplications,
    PabRequest,
    PabResult,
)
from api_schemas.perturbations import AdversarialPerturbation, OutlierPerturbation
from breakdown.arrays import Floats
from breakdown.pab import Outcome, Perturbation, mean_interval, replicate, wilson_interval
from breakdown.scenarios import SIMULATIONS, Rows, Source, splits_of
from breakdown.space import Scaling
from workers.tasks.common import budget_for
from workers.tasks.context import Context
from workers.tasks.models import model_name, not_converged, spec_of


def run_shard(request: PabRequest, index: int, context: Context) -> list[Any]:
    assert request.models and request.train_per_class and request.tune_per_class is not None
    budget, source, perturbation = (
        budget_for(request, context),
        _source(request, context),
        _perturbation(request),
    )
    positive = context.table.dataset.positive if request.dataset_id else "1"
    numbers = np.array_split(np.arange(request.replications), request.shard_count())[index]
    outcomes: list[Any] = []
    for number in numbers.tolist():
        if number and budget.expired():
            break
        budget.progress(len(outcomes) / len(numbers), "replicating")
        rng = np.random.default_rng([request.seed, number])
        split = source(request.train_per_class, request.tune_per_class, rng)
        n_features = split.train.features.shape[1]
        specs = [spec_of(model, n_features, positive) for model in request.models]
        outcomes.append(replicate(split, specs, perturbation, rng))
    return outcomes


def _source(request: PabRequest, context: Context) -> Source:
    if request.scenario is None:
        return splits_of(Rows(context.table.features, context.table.signs()))
    return splits_of(_wdbc()) if request.scenario == "wdbc" else SIMULATIONS[request.scenario]


@cache
def _wdbc() -> Rows:
    """Standardised as a whole; malignant is positive."""
    features, benign = load_breast_cancer(return_X_y=True)
    return Rows(Scaling.of(features, True).apply(features), np.where(benign, -1.0, 1.0))


def _perturbation(request: PabRequest) -> Perturbation:
    asked = request.perturbation
    assert asked is not None and request.train_per_class
    if isinstance(asked, OutlierPerturbation):
        return Perturbation("outlier", asked.levels, asked.count)
    rows = [asked.rows_at(level, 2 * request.train_per_class) for level in asked.levels]
    if isinstance(asked, AdversarialPerturbation):
        return Perturbation("adversarial", rows, contamination=asked.contamination)
    return Perturbation("label_flip", rows)


def merge(request: PabRequest, shards: list[Any], context: Context) -> PabResult:
    assert request.models and request.perturbation
    # models × levels × the fields of an outcome × replications
    table = np.moveaxis(np.array([one for shard in shards for one in shard], float), 0, -1)
    curves = [
        PabCurve(
            model=model,
            points=[
                _point(level, fields, request.per_replication)
                for level, fields in zip(request.perturbation.levels, levels, strict=True)
            ],
        )
        for model, levels in zip(request.models, table, strict=True)
    ]
    return PabResult(
        summary=_summary(curves, table.shape[-1]),
        warnings=_warnings(table),
        truncated=table.shape[-1] < request.replications,
        curves=curves,
    )


def _point(level: float, fields: Floats, per_replication: bool) -> PabPoint:
    values = dict(zip(Outcome._fields, fields, strict=True))
    low, high = wilson_interval(int(values["broken"].sum()), fields.shape[1])
    error_low, error_high = mean_interval(values["test_error"])
    each = {name: values[name].tolist() for name in PabReplications.model_fields}
    return PabPoint(
        level=level,
        pab=values["broken"].mean(),
        pab_low=low,
        pab_high=high,
        test_error=values["test_error"].mean(),
        test_error_low=error_low,
        test_error_high=error_high,
        norm=values["norm"].mean(),
        angle_degrees=values["angle_degrees"].mean(),
        replications=PabReplications(**each) if per_replication else None,
    )


def _warnings(table: Floats) -> list[Notice]:
    warnings, fits = [], table[:, :, 0].size
    unconverged = np.count_nonzero(table[:, :, Outcome._fields.index("converged")] == 0)
    if unconverged:
        warnings.append(not_converged(f"{unconverged:,} of {fits:,} fits"))
    constant = np.count_nonzero(table[:, :, Outcome._fields.index("norm")] == 0)
    if constant:
        message = (
            f"{constant:,} of {fits:,} fits were the constant classifier, which counts as broken."
        )
        warnings.append(Notice(code="constant_fits", message=message))
    return warnings


def _summary(curves: list[PabCurve], replications: int) -> str:
    worst = [max(curve.points, key=lambda point: point.level) for curve in curves]
    shares = ", ".join(
        f"{curve.model.name or model_name(curve.model)} {point.pab:.0%}"
        for curve, point in zip(curves, worst, strict=True)
    )
    return (
        f"At the highest level ({worst[0].level:g}), the share of {replications:,} refits that "
        f"turned by 90° or more was: {shares}."
    )
