"""The models that `harden` tries as specs, and what is proved of each.

A proof comes from the calls that the model's own `breakdown` or `guarantee` job makes.
"""

import math

import numpy as np

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import (
    Floors,
    HardenRequest,
    Judged,
)
from breakdown.api_schemas.models import BOUNDED_LOSSES, LossName, Model, TransformName, pinned
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.guarantee import Watched
from breakdown.jobs.bracketing import bracketed
from breakdown.proof.question import Question
from breakdown.prover.drivers import Proposed
from breakdown.results.certificates import GateEvidence, Judging, StoredRefit, certificate_of
from breakdown.results.choices import (
    as_gate,
    gate_request,
    guarantee_request,
    judged,
    judged_by_floors,
)
from breakdown.results.models import balanced_weights, frozen, spec_on
from breakdown.results.posing import fit_asked, metrics_of, pose
from breakdown.results.retraining.specs import may_prove
from breakdown.results.steps import own_steps
from breakdown.studies.guarantee import grounds_for, harm_to

_HALF_DECADES = 9


def class_totals(table: Table) -> list[float]:
    """Each class's weight, as a model sees the classes."""
    return np.bincount(table.labels(), table.weights).tolist()


def at_strength(model: Model, regularization: float, total_weight: float) -> Model:
    """To two digits, and in C if the model is."""
    if model.C is None:
        return pinned(model, _tidy(regularization))
    inverse = _tidy(1 / (total_weight * regularization * (2 - model.l1_ratio)))
    return model.model_copy(update={"C": inverse})


def _tidy(value: float) -> float:
    return min(max(float(f"{value:.2g}"), 1e-12), 1e12)


def ladders(
    request: HardenRequest,
    table: Table,
    loss: LossName,
    rho: float | None,
    transform: TransformName | None,
) -> list[list[Model]]:
    """For each choice of weights and intercept, the models from the strongest penalty down."""
    n = table.total_weight
    # Far more is proved without an ℓ1 penalty.
    base = request.model.with_loss(loss, rho).model_copy(update={"l1_ratio": 0.0, "name": None})
    if transform is not None:
        # Any constants of the user's are in other units.
        scaling = "fixed" if base.has_frozen_scaling() else True
        base = base.model_copy(update={"transform": transform, "standardize": scaling})
    base = at_strength(base, 1.0, n)
    base = frozen(base, request.contamination, table)
    # λ competes with the features' variance, which a kernel or raw units can make anything.
    space = spec_on(base, table).space(table.features)
    variance = float(space.features.var(axis=0).sum()) or 1.0
    top = round(2 * math.log10(variance))
    strengths = [10 ** (at // 2) * (1, 3)[at % 2] for at in range(top, top - _HALF_DECADES, -1)]
    variants = [{"class_weight": weights} for weights in _class_weights(request, table)]
    # Under a strong penalty, a free intercept is what bad rows move most.
    free = base.fit_intercept and base.intercept_scaling is None
    linear = base.kernel is None or base.kernel.type == "linear"
    if free and linear and loss not in BOUNDED_LOSSES and rho is None:
        variants.append({"class_weight": None, "fit_intercept": False})
    return [
        [at_strength(base.model_copy(update=variant), strength, n) for strength in strengths]
        for variant in variants
    ]


def _class_weights(request: HardenRequest, table: Table) -> list[object]:
    dataset, criterion, sizes = table.dataset, request.criterion, class_totals(table)
    own, balanced = request.model.class_weight or None, balanced_weights(table)
    choices: list[object] = [balanced if own == "balanced" else own, None]
    choices += [balanced] * (min(sizes) != max(sizes))
    whose = None
    if isinstance(criterion, MetricCriterion) and criterion.traits.of_one_class:
        whose = criterion.watched_class(dataset)
    if whose and dataset.has_several_classes:
        choices.append({whose: 2.0})
    elif whose:
        share = sizes[1] / sum(sizes)
        favour = 2 if whose == dataset.positive else 0.5
        weight = min(max(_tidy(favour * (1 - share) / share), 1e-6), 1e6)
        choices.append({dataset.positive: weight})
    return [choice for at, choice in enumerate(choices) if choice not in choices[:at]]


def tuned_strength(request: HardenRequest, table: Table, budget: Budget) -> float:
    """Of the user's own model."""
    return fit_asked(gate_request(request, request.model), table, budget).problem.regularization


def question_about(
    request: HardenRequest, model: Model, tables: tuple[Table, Table], budget: Budget
) -> Question:
    asked = guarantee_request(request, model)
    return pose(asked, fit_asked(asked, tables[0], budget), *tables, budget).question


def is_frozen(request: HardenRequest, model: Model, table: Table) -> bool:
    """Whether the tolerated rows change none of its steps."""
    rows = max(request.bad_rows(table.dataset), 1)
    return not own_steps(model, request.contamination, table).changed_by(rows)


def gated(
    request: HardenRequest,
    model: Model,
    tables: tuple[Table, Table],
    budget: Budget,
    whole: bool = False,
) -> tuple[Judged, Judging]:
    """It stops at the verdict, unless the `whole` bracket is wanted."""
    found, certificate, _ = bracketed(gate_request(request, model, whole), *tables, budget)
    gate = GateEvidence(result=found, certificate=certificate)
    found = as_gate(request, model, found, tables[0]) if whole else found
    evidence = Judging(model=model, effort=budget.effort, fully=whole, gate=gate)
    return judged(found, budget.effort), evidence


def guaranteed(
    request: HardenRequest,
    model: Model,
    tables: tuple[Table, Table],
    budget: Budget,
    attacked: bool = False,
) -> tuple[Judged, Judging]:
    table, asked = tables[0], guarantee_request(request, model)
    rows = request.bad_rows(table.dataset)
    covered = may_prove(asked, table, rows)
    attacked = attacked and covered
    posed = pose(asked, fit_asked(asked, table, budget), *tables, budget)
    question, fitted = posed.question, posed.fitted
    metrics = metrics_of(Floors.model_fields, question, tables[1])
    found = Proposed()
    if covered:
        # Refitting every pair of rows takes seconds, which only a finalist is worth.
        exhaustive = attacked or rows <= 1
        found = grounds_for(question, Watched(metrics), rows, None, budget, exhaustive=exhaustive)
    limits = found.checked(question, rows)
    refits = harm_to(question, [*metrics.values()], rows, budget) if rows and attacked else []
    certificate = certificate_of(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(model, fitted.problem.regularization),
        contamination=request.contamination,
        angle_metric=request.angle_metric,
        rows_lower=rows + 1 if found.grounds else 1,
        grounds=found.grounds,
        shots=[StoredRefit.of(refit, table) for refit in refits],
    )
    floors = judged_by_floors(
        asked, question, tables, limits, refits if attacked else None, budget.effort
    )
    return floors, Judging(model=model, effort=budget.effort, fully=attacked, floors=certificate)
