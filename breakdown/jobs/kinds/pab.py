"""The `pab` job. A replication's rows depend on the seed and its number alone."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_breast_cancer

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import AngleCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import NamedEstimator, Vote
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.pab import (
    SCENARIO_CLASSES,
    PabCurve,
    PabPoint,
    PabReplications,
    PabRequest,
    PabResult,
)
from breakdown.api_schemas.models import Model, pinned
from breakdown.api_schemas.scenarios import OutlierPerturbation
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.data.suspects import most_bad
from breakdown.data.table import Draw, Table, held_out, part_of, under_own_indices
from breakdown.findings.refits import Refit
from breakdown.jobs.context import Context, budget_for, shards_of
from breakdown.jobs.refitting import worst_found
from breakdown.model.columns import Scaling
from breakdown.model.spec import ModelSpec
from breakdown.overtime import ALLOWANCE_SECONDS, OutOfTime, descents_until
from breakdown.proof.question import Criterion, Question
from breakdown.results.asked_metrics import check_test_rows
from breakdown.results.caveats import not_converged
from breakdown.results.models import spec_of
from breakdown.results.posing import contamination_of, criterion_of, on_any_row
from breakdown.results.retraining.draws import with_failures
from breakdown.results.retraining.named import named_procedure
from breakdown.results.retraining.procedure import OnSample, Procedure, Retrained
from breakdown.results.retraining.readings import Readings, Replay
from breakdown.results.retraining.specs import SpecProcedure
from breakdown.results.steps import OwnSteps
from breakdown.results.study_sentences import onsets, what_was_fitted
from breakdown.results.witnesses import bad_rows_of
from breakdown.studies.pab import (
    CriterionFor,
    Flips,
    Perturbation,
    Replicate,
    corruptions,
    mean_interval,
    replicate,
    wilson_interval,
)
from breakdown.studies.scenarios import SIMULATIONS, Rows, Split, splits_of, whole

_OF_A_SPEC = ("norm", "angle_degrees", "regularization")
_IF_FAILED = "Each counts as broken, with every test row wrong."
_UNTUNED = Notice(
    code="tuning_cut_short",
    message="The time limit left no time to tune λ, so the one replication uses the middle value "
    "of each grid. Raise `time_limit_s`.",
)


class Subject(NamedTuple):
    model: Model
    """A spec, a procedure's stand-in, or the name of a model that can only be refitted."""
    procedure: Procedure | None
    """None for a spec that has no transform."""
    context: Context
    """It has the tables in the columns that this model sees."""

    @classmethod
    def of(cls, model: Model, request: PabRequest, context: Context) -> "Subject":
        """One that the request alone describes."""
        if isinstance(model, Model) and model.transform:
            asked = request.model_dump(include={"effort", "seed"})
            own = BreakdownRequest.model_construct(
                model=model, criterion=request.criterion, **asked
            )
            return cls(
                model, SpecProcedure(own, context.table, context.test_table, OwnSteps()), context
            )
        if not isinstance(model, NamedEstimator | Vote):
            return cls(model, None, context)
        procedure = named_procedure(model, request, context.table, context.test_table)
        return cls(model, procedure, context)


def suits_threads(request: PabRequest) -> bool:
    return _has_plain_specs(request)


def _has_plain_specs(request: PabRequest) -> bool:
    return all(isinstance(model, Model) and not model.transform for model in request.models or ())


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
    tunes = any(getattr(model, "regularization_grid", None) for model in request.models)
    with suppress(OutOfTime) if tunes else nullcontext():
        cutoff = max(context.deadline, time.monotonic()) + ALLOWANCE_SECONDS * (1 if tunes else 2)
        with descents_until(cutoff, 0):
            return replication(request, 0, context)
    untuned = request.model_copy(update={"models": [*map(_untuned, request.models)]})
    with descents_until(time.monotonic() + ALLOWANCE_SECONDS, 0):
        return {"untuned": replication(untuned, 0, context)}


def _untuned(model: Model) -> Model:
    grid = getattr(model, "regularization_grid", None)
    return pinned(model, statistics.median_high(grid)) if grid else model


def replication(request: PabRequest, number: int, context: Context) -> Sequence[Any]:
    assert request.models
    if not _has_plain_specs(request):
        subjects = [Subject.of(model, request, context) for model in request.models]
        # A search that the time limit cut short would pass for a whole replication.
        return _one_by_one(request, number, subjects, Budget(seed=request.seed))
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
    return split, specs, _perturbation(request, context, split), criterion_for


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
    check_test_rows(request, test.dataset)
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


def _perturbation(request: PabRequest, context: Context, split: Split) -> Perturbation:
    asked = request.perturbation
    assert asked is not None
    if isinstance(asked, OutlierPerturbation):
        return Perturbation("outlier", asked.levels, asked.count)
    threat, units = asked.threat, len(split.train.targets)
    contamination, most = on_any_row(threat), units
    if asked.is_restricted:
        assert split.positions is not None
        table = part_of(context.table, split.positions[0])
        contamination = contamination_of(threat, table)
        units, most = asked.units_in(table.dataset), most_bad(asked, table)
    counts = [min(asked.rows_at(level, units), most) for level in asked.levels]
    return Perturbation(asked.type, counts, contamination=contamination)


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
                _point(level, fields, request.per_replication, dataset, isinstance(model, Model))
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
    level: float, fields: Floats, per_replication: bool, dataset: Dataset | None, has_spec: bool
) -> PabPoint:
    values, pair = dict(zip(Replicate._fields, fields, strict=True)), None
    codes = values["weakest_pair"][(values["broken"] > 0) & (values["weakest_pair"] >= 0)]
    if dataset is not None and len(codes):
        commonest = divmod(int(np.bincount(codes.astype(int)).argmax()), len(dataset.classes))
        pair = [dataset.class_values[place] for place in commonest]
    low, high = wilson_interval(int(values["broken"].sum()), fields.shape[1])
    error_low, error_high = mean_interval(values["test_error"])
    each = {name: values[name].tolist() for name in PabReplications.model_fields}
    each |= {} if has_spec else {name: [] for name in _OF_A_SPEC}
    return PabPoint(
        level=level,
        pab=values["broken"].mean(),
        pab_low=low,
        pab_high=high,
        test_error=values["test_error"].mean(),
        test_error_low=error_low,
        test_error_high=error_high,
        norm=values["norm"].mean() if has_spec else None,
        angle_degrees=values["angle_degrees"].mean() if has_spec else None,
        replications=PabReplications(**each) if per_replication else None,
        weakest_pair=pair,
    )


def _warnings(request: PabRequest, table: Floats) -> list[Notice]:
    warnings, fits = [], table[:, :, 0].size
    unconverged = np.count_nonzero(table[:, :, Replicate._fields.index("converged")] == 0)
    if unconverged:
        warnings.append(not_converged(f"{unconverged:,} of {fits:,} fits"))
    if failed := np.count_nonzero(table[:, :, Replicate._fields.index("failed")]):
        message = f"{failed:,} of {fits:,} trainings gave no model. {_IF_FAILED}"
        warnings.append(Notice(code="training_failed", message=message))
    with_spec = [isinstance(model, Model) for model in request.models or ()]
    constant = np.count_nonzero(table[with_spec, :, Replicate._fields.index("norm")] == 0)
    if constant:
        by_angle = isinstance(request.criterion, AngleCriterion | None)
        message = f"{constant:,} of {fits:,} fits were the constant classifier"
        message += ", which counts as broken." if by_angle else "."
        warnings.append(Notice(code="constant_fits", message=message))
    return warnings


def retrained_study(request: PabRequest, subjects: list[Subject], context: Context) -> PabResult:
    """A study whose refits are a procedure's own. A stand-in only chooses the bad rows."""
    budget, outcomes, count = budget_for(request, context), list[Any](), request.replications
    for number in range(count):
        if number and budget.expired():
            break
        part = budget.part(number / count, (number + 1) / count)
        outcomes.append(_one_by_one(request, number, subjects, part))
    result = merge(request, [outcomes], context)
    failures = [one for each in subjects if each.procedure for one in each.procedure.failures]
    result.truncated = result.truncated or budget.truncated
    return with_failures(result, failures, _IF_FAILED)


def _one_by_one(
    request: PabRequest, number: int, subjects: list[Subject], budget: Budget
) -> list[Any]:
    """One replication. Its sample and its flips are the same for every model."""
    outcomes = []
    for at, (model, procedure, context) in enumerate(subjects):
        alone = request.model_copy(update={"models": [model]})
        part = budget.part(at / len(subjects), (at + 1) / len(subjects))
        outcomes.append(
            replication(alone, number, context)[0]
            if procedure is None
            else _retrained_replication(alone, number, context, procedure, part)
        )
    return outcomes


def _retrained_replication(
    request: PabRequest, number: int, context: Context, whole: Procedure, budget: Budget
) -> list[Replicate]:
    assert request.models and request.perturbation
    model, attacks = request.models[0], request.perturbation.type == "adversarial"
    # A transform would clip an outlier before training had seen it.
    by_stand_in = isinstance(model, Model) and (attacks or not model.transform)
    drawing = bad_rows_drawn if by_stand_in else _drawn_without_spec
    draw = drawing(request, number, context)
    sample = OnSample(
        whole, context.table, draw.train, None if request.test_dataset_id else draw.held
    )
    test = sample.tables.get("test", context.test_table)
    check_test_rows(request, test.dataset)
    readings = Readings(request, sample.tables["training"], test, sample)
    replays = _replays(readings, draw) if draw.bad_rows else _attacked(readings, budget)
    outcomes = []
    for replay in replays:
        outcomes.append(_retrained_outcome(replay.model if replay else None, readings))
        budget.progress(len(outcomes) / len(request.perturbation.levels), "replicating")
    return outcomes


def _replays(readings: Readings, draw: Draw) -> Iterator[Replay | None]:
    refitted = readings.replayed_each([each for each in draw.bad_rows if each.size], None)
    return (next(refitted) if e.size else readings.replayed(e, None) for e in draw.bad_rows)


def _attacked(readings: Readings, budget: Budget) -> Iterator[Replay]:
    """By a search at each level, which costs as many refits as a quick `guarantee`'s does."""
    asked = readings.request.perturbation
    for level in asked.levels:
        rows = asked.rows_at(level, asked.units_in(readings.table.dataset))
        yield worst_found(readings, asked.threat, rows, budget.aside("quick"))


def _drawn_without_spec(request: PabRequest, number: int, context: Context) -> Draw:
    """The sample, the flips and the outliers that a spec gets. An attack's rows are left out."""
    rng, table = np.random.default_rng([request.seed, number]), context.table
    split = _split(request, context, rng)
    assert split.positions is not None
    train, labels = split.positions[0], table.labels()
    asked = _perturbation(request, context, split)
    flips = Flips.drawn(split, table.n_classes, asked.contamination, rng)

    def changed(positions: Ints, label: int, features: list[float] | None) -> Replacement:
        indices, ids, counts = table.named(positions)
        name = table.class_name(label)
        return Replacement(
            row_indices=indices, row_ids=ids, counts=counts, label=name, features=features
        )

    def flipped(count: float) -> list[Replacement]:
        places, steps = flips.first(count)
        rows = train[places]
        new = (labels[rows] + steps) % table.n_classes
        return [changed(rows[new == label], label, None) for label in np.unique(new).tolist()]

    def moved(severity: float) -> list[Replacement]:
        points = split.with_outliers(severity, asked.count)[: asked.count * bool(severity)].tolist()
        return [changed(train[[at]], labels[train[at]], each) for at, each in enumerate(points)]

    change = {"label_flip": flipped, "outlier": moved}.get(asked.type)
    sets = [BadRows(replacements=change(level)) for level in asked.levels] if change else []
    return Draw(*split.positions, sets)


def _retrained_outcome(model: Retrained | None, readings: Readings) -> Replicate:
    """What a model lacks is 0 here, and `merge` leaves it out."""
    fit = (model or readings.clean).described()
    norm, strength = fit.norm or 0.0, fit.regularization or 0.0
    if model is None:
        return Replicate(True, 1.0, norm, 90.0, strength, True, failed=True)
    classes, test = readings.table.dataset.class_values, readings.test
    pair = readings.weakest_pair(model, readings.criterion.type == "metric")
    wrong = model.predicted("test") != test.row_labels()
    return Replicate(
        broken=readings.broken(model),
        test_error=float(np.average(wrong, weights=test.row_weights())),
        norm=norm,
        angle_degrees=readings.angle(model) if readings.has_direction else 0.0,
        regularization=strength,
        converged=model.converged,
        weakest_pair=classes.index(pair[0]) * len(classes) + classes.index(pair[1]) if pair else -1,
    )
