"""The `pab` job. A replication's rows depend on the seed and its number alone."""

import statistics
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import AngleCriterion, MetricCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.pab import (
    SCENARIO_CLASSES,
    PabCurve,
    PabPoint,
    PabReplications,
    PabRequest,
    PabResult,
)
from breakdown.api_schemas.models import Model, pinned
from breakdown.api_schemas.scenarios import AdversarialPerturbation, OutlierPerturbation
from breakdown.arrays import Floats
from breakdown.data.table import Draw, Table, held_out, part_of, under_own_indices
from breakdown.findings.refits import Refit
from breakdown.jobs.context import Context, budget_for, shards_of
from breakdown.model.columns import Scaling
from breakdown.model.spec import ModelSpec
from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, descents_until
from breakdown.proof.contamination import CONTAMINATIONS
from breakdown.proof.question import Criterion, Question
from breakdown.results.admission import check_classes
from breakdown.results.caveats import not_converged
from breakdown.results.models import spec_of
from breakdown.results.posing import criterion_of
from breakdown.results.retraining.draws import failure_warnings
from breakdown.results.retraining.procedure import OnSample, Procedure, Retrained
from breakdown.results.retraining.readings import Readings
from breakdown.results.study_sentences import onsets, what_was_fitted
from breakdown.results.witnesses import bad_rows_of
from breakdown.studies.pab import (
    CriterionFor,
    Perturbation,
    Replicate,
    corruptions,
    mean_interval,
    replicate,
    wilson_interval,
)
from breakdown.studies.scenarios import SIMULATIONS, Rows, Split, splits_of, whole

_UNTUNED = Notice(
    code="tuning_cut_short",
    message="The time limit left no time to tune λ, so the one replication uses the middle value "
    "of each grid. Raise `time_limit_s`.",
)


def run_shard(request: PabRequest, index: int, context: Context) -> list[Any]:
    budget, outcomes = budget_for(request, context), list[Any]()
    numbers = np.array_split(np.arange(request.replications), shards_of(request, context))[index]
    for number in numbers.tolist():
        if number and budget.expired():
            break
        budget.progress(len(outcomes) / len(numbers), "replicating")
        if number == 0:
            outcomes.append(_first_replication(request, context))
            continue
        with budget.dispensable(), descents_until(budget.deadline, 0):
            outcomes.append(replication(request, number, context))
    return outcomes


def _first_replication(request: PabRequest, context: Context) -> Any:
    """There is no answer without one. If tuning takes too long, it is wrapped in a dictionary."""
    assert request.models
    tunes = any(model.regularization_grid for model in request.models)
    with suppress(OutOfTime) if tunes else nullcontext():
        cutoff = max(context.deadline, time.monotonic()) + ALLOWANCE_SECONDS * (1 if tunes else 2)
        with descents_until(cutoff, 0):
            return replication(request, 0, context)
    untuned = request.model_copy(update={"models": [*map(_untuned, request.models)]})
    with descents_until(time.monotonic() + ALLOWANCE_SECONDS, 0):
        return {"untuned": replication(untuned, 0, context)}


def _untuned(model: Model) -> Model:
    grid = model.regularization_grid
    return pinned(model, statistics.median_high(grid)) if grid else model


def replication(request: PabRequest, number: int, context: Context) -> Sequence[Any]:
    rng = np.random.default_rng([request.seed, number])
    split, specs, perturbation, criterion_for = _drawn(request, context, rng)
    return replicate(split, specs, perturbation, rng, criterion_for)


def bad_rows_drawn(request: PabRequest, number: int, context: Context) -> Draw:
    """What that replication would train the request's one model on."""
    rng = np.random.default_rng([request.seed, number])
    split, (spec,), perturbation, criterion_for = _drawn(request, context, rng)
    question, found = corruptions(split, spec, perturbation, rng, criterion_for)
    assert split.positions is not None
    table = under_own_indices(context.table, split.positions[0])
    refits = (Refit(question, each, question.fit, False) for each in found)
    return Draw(*split.positions, [bad_rows_of(refit, table) for refit in refits])


def _drawn(
    request: PabRequest, context: Context, rng: np.random.Generator
) -> tuple[Split, list[ModelSpec], Perturbation, CriterionFor | None]:
    assert request.models
    dataset = context.table.dataset if request.dataset_id else None
    classes = (dataset.positive, dataset.class_values) if dataset else ("1", [])
    split = _split(request, context, rng)
    if request.test_dataset_id is not None:
        split = replace(split, test=_rows(context.test_table))
    specs = [spec_of(model, split.train.features.shape[1], *classes) for model in request.models]
    criterion_for = partial(_criterion, request, context, split) if request.criterion else None
    return split, specs, _perturbation(request, len(split.train.targets)), criterion_for


def _criterion(
    request: PabRequest, context: Context, split: Split, question: Question
) -> Criterion:
    if request.scenario is not None:
        table = test = held_out(
            SCENARIO_CLASSES, split.test.features, (split.test.targets > 0).astype(np.int32)
        )
    else:
        assert split.positions is not None
        table, test = (part_of(context.table, positions) for positions in split.positions)
        test = test if request.test_dataset_id is None else context.test_table
    if isinstance(request.criterion, MetricCriterion):
        check_classes(request.criterion, test.dataset)
    return criterion_of(request.criterion, question, table, test)


def _split(request: PabRequest, context: Context, rng: np.random.Generator) -> Split:
    if request.scenario is not None:
        name = request.scenario
        source = splits_of(_wdbc()) if name == "wdbc" else SIMULATIONS[name]
    else:
        table = _rows(context.table)
        if request.whole_table:
            return whole(table, rng)
        source = splits_of(table)
    assert request.train_per_class and request.tune_per_class is not None
    return source(request.train_per_class, request.tune_per_class, rng)


def _rows(table: Table) -> Rows:
    return Rows(table.features, table.targets(), table.weights)


@cache
def _wdbc() -> Rows:
    """Standardised as a whole; malignant is positive."""
    features, benign = load_breast_cancer(return_X_y=True)
    return Rows(Scaling.of(features, True).apply(features), np.where(benign, -1.0, 1.0))


def _perturbation(request: PabRequest, n_train: int) -> Perturbation:
    asked = request.perturbation
    assert asked is not None
    if isinstance(asked, OutlierPerturbation):
        return Perturbation("outlier", asked.levels, asked.count)
    rows = [asked.rows_at(level, n_train) for level in asked.levels]
    if isinstance(asked, AdversarialPerturbation):
        return Perturbation(
            "adversarial", rows, contamination=CONTAMINATIONS[asked.contamination]()
        )
    return Perturbation("label_flip", rows)


def merge(request: PabRequest, shards: list[Any], context: Context) -> PabResult:
    assert request.models and request.perturbation
    every = [one for shard in shards for one in shard]
    complete = [one for one in every if not isinstance(one, dict)]
    # models × levels × the fields of an outcome × replications
    table = np.stack([*map(_with_every_field, complete or [every[0]["untuned"]])], axis=-1)
    dataset = context.table.dataset if request.dataset_id else None
    curves = [
        PabCurve(
            model=model,
            points=[
                _point(level, fields, request.per_replication, dataset)
                for level, fields in zip(request.perturbation.levels, levels, strict=True)
            ],
        )
        for model, levels in zip(request.models, table, strict=True)
    ]
    fitted = what_was_fitted(request, dataset)
    return PabResult(
        summary=f"{onsets(request, curves, table.shape[-1])} {fitted}",
        warnings=_warnings(request, table) + ([] if complete else [_UNTUNED]),
        truncated=len(complete) < request.replications,
        curves=curves,
    )


def _with_every_field(replication: Any) -> Floats:
    """A shard that an earlier release stored has no `weakest_pair` for two classes."""
    return np.array([[Replicate(*fields) for fields in levels] for levels in replication], float)


def _point(
    level: float, fields: Floats, per_replication: bool, dataset: Dataset | None
) -> PabPoint:
    values, pair = dict(zip(Replicate._fields, fields, strict=True)), None
    codes = values["weakest_pair"][(values["broken"] > 0) & (values["weakest_pair"] >= 0)]
    if dataset is not None and len(codes):
        commonest = divmod(int(np.bincount(codes.astype(int)).argmax()), len(dataset.classes))
        pair = [dataset.class_values[place] for place in commonest]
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
        weakest_pair=pair,
    )


def _warnings(request: PabRequest, table: Floats) -> list[Notice]:
    warnings, fits = [], table[:, :, 0].size
    unconverged = np.count_nonzero(table[:, :, Replicate._fields.index("converged")] == 0)
    if unconverged:
        warnings.append(not_converged(f"{unconverged:,} of {fits:,} fits"))
    constant = np.count_nonzero(table[:, :, Replicate._fields.index("norm")] == 0)
    if constant:
        by_angle = isinstance(request.criterion, AngleCriterion | None)
        message = f"{constant:,} of {fits:,} fits were the constant classifier"
        message += ", which counts as broken." if by_angle else "."
        warnings.append(Notice(code="constant_fits", message=message))
    return warnings


def retrained_study(
    request: PabRequest,
    stand_ins: Sequence[Model],
    context: Context,
    procedures: Sequence[Procedure | None],
) -> PabResult:
    """A study whose refits are a procedure's own. The stand-in only chooses the bad rows.

    Each of the request's models has a stand-in and a procedure, or None if it is a spec.
    """
    budget, outcomes = budget_for(request, context), list[Any]()
    alone = [request.model_copy(update={"models": [model]}) for model in stand_ins]
    for number in range(request.replications):
        if number and budget.expired():
            break
        budget.progress(number / request.replications, "replicating")
        outcomes.append(
            [
                replication(one, number, context)[0]
                if procedure is None
                else _retrained_replication(one, number, context, procedure)
                for one, procedure in zip(alone, procedures, strict=True)
            ]
        )
    result = merge(request, [outcomes], context)
    for procedure in filter(None, procedures):
        consequence = "Each counts as broken, with every test row wrong."
        result.warnings += failure_warnings(procedure.failures, consequence)
    return result


def _retrained_replication(
    request: PabRequest, number: int, context: Context, whole: Procedure
) -> list[tuple[float, ...]]:
    assert request.models
    draw = bad_rows_drawn(request, number, context)
    sample = OnSample(
        whole, context.table, draw.train, None if request.test_dataset_id else draw.held
    )
    test = sample.tables.get("test", context.test_table)
    readings = Readings(request, sample.tables["training"], test, sample)
    replays = [readings.replayed(bad_rows, None) for bad_rows in draw.bad_rows]
    return [_retrained_outcome(replay.model if replay else None, readings) for replay in replays]


def _retrained_outcome(model: Retrained | None, readings: Readings) -> Replicate:
    classes, pair = readings.table.dataset.class_values, None
    if model is None:
        clean = readings.clean.described()
        found = Replicate(True, 1.0, clean.norm or 0.0, 90.0, clean.regularization or 0.0, True)
    else:
        fit, wrong = model.described(), model.predicted("test") != readings.test.row_labels()
        pair = readings.weakest_pair(model, readings.criterion.type == "metric")
        found = Replicate(
            broken=readings.broken(model),
            test_error=float(np.average(wrong, weights=readings.test.row_weights())),
            norm=fit.norm or 0.0,
            angle_degrees=readings.angle(model),
            regularization=fit.regularization or 0.0,
            converged=model.converged,
        )
    if pair is None:
        return found
    return found._replace(
        weakest_pair=classes.index(pair[0]) * len(classes) + classes.index(pair[1])
    )
