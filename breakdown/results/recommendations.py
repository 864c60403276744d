"""What to try next: the ideas that a result gets, and what is kept of one that was tried."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.api_schemas.contamination import SuspectRows
from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    Recommendation,
    TriedGate,
)
from breakdown.api_schemas.metrics import needing_probabilities
from breakdown.api_schemas.models import pinned
from breakdown.api_schemas.routing import is_regression
from breakdown.api_schemas.steps import Steps
from breakdown.api_schemas.witnesses import Insertion, Replacement
from breakdown.arrays import Floats
from breakdown.data.encoding import own_row
from breakdown.data.table import Table
from breakdown.results.admission import model_obstacle
from breakdown.results.brackets import Verdict
from breakdown.results.caveats import NO_BETTER_THAN_MAJORITY
from breakdown.results.certificates import GateEvidence
from breakdown.results.models import balanced_weights, with_fixed_steps
from breakdown.results.phrases import percent
from breakdown.results.retraining.specs import may_prove
from breakdown.results.steps import names_steps, steps_of_spec
from breakdown.wording import counted

_ROUNDING = 1e-12
"""Standardising a row and undoing that changes each entry by less, beside its column's largest."""
_FREEZE = "Freeze the steps that retraining works out again, so that no proof need allow for them."
_FREEZE_TOO = "Also freeze the steps that retraining works out again."


def untried_ideas(
    request: BreakdownRequest, table: Table, result: BreakdownResult
) -> list[list[Recommendation]]:
    """The forms of each idea: with the user's own steps, and then with those frozen."""
    if is_regression(request, table.dataset):
        return []  # Another loss or penalty would estimate another coefficient.
    if result.verdict is not None and table.dataset.has_several_classes:
        return []  # Each would be many fits, and `harden` searches more of them.
    strength, weights = result.fit.regularization or 0.0, balanced_weights(table)
    steady = _frozen(request, table, strength) if result.verdict not in (None, "pass") else None
    own = ideas(request, strength, result.rows_upper, result.verdict, weights)
    forms = {one.message: [one] for one in own if not steady or may_prove(one.request, table, 1)}
    if steady is not None:
        for idea in ideas(steady, strength, result.rows_upper, result.verdict, weights):
            each = forms.setdefault(idea.message, [])
            if not each or _has_steps(each[0].request, table):
                each.append(idea.model_copy(update={"message": f"{idea.message} {_FREEZE_TOO}"}))
        # Freezing leaves a witness as it is, so it cannot help a gate that one has failed.
        if result.verdict == "inconclusive" or not may_prove(request, table, 1):
            forms = {_FREEZE: [Recommendation(message=_FREEZE, request=steady)]} | forms
    if needing_probabilities(request, table.dataset.has_several_classes):
        forms = {key: each for key, each in forms.items() if each[0].request.model.is_multinomial()}
    is_dense = table.dataset.stored_entries is None
    return [
        each for each in forms.values() if is_dense or not model_obstacle(each[0].request.model)
    ]


def only_freezes(idea: Recommendation) -> bool:
    return idea.message == _FREEZE


def improves(frozen: TriedGate, retrained: TriedGate | BreakdownResult) -> bool:
    """Whether freezing the steps has gained anything."""
    proves_more = frozen.verdict != "fail" and frozen.rows_lower > retrained.rows_lower
    return frozen.verdict == "pass" or proves_more


def quickly(request: BreakdownRequest) -> BreakdownRequest:
    """The request with which an idea is tried."""
    return request.model_copy(update={"effort": "quick"})


def outcome_in(result: BreakdownResult) -> TriedGate | None:
    """None if the model is no better than the majority class, and so is not to be offered."""
    if result.verdict is None or NO_BETTER_THAN_MAJORITY in result.warnings:
        return None
    return TriedGate(
        verdict=result.verdict,
        rows_lower=result.rows_lower,
        rows_upper=result.rows_upper,
        training_error=result.fit.training_error,
    )


def as_tried(idea: Recommendation, gate: TriedGate, cost: float | None) -> Recommendation:
    message = f"{idea.message} {outcome_of(gate)}"
    return Recommendation(message=message, request=quickly(idea.request), result=gate, cost=cost)


def outcome_of(gate: TriedGate) -> str:
    if gate.verdict == "pass":
        return f"It was run, and passes, with a training error of {percent(gate.training_error)}."
    if gate.verdict == "fail":
        return "It was run, and fails."
    return f"It was run, and a quick search proves only {counted(gate.rows_lower - 1, 'row')} safe."


def _frozen(request: BreakdownRequest, table: Table, strength: float) -> BreakdownRequest | None:
    assert request.contamination is not None
    model = request.model
    model = pinned(model, strength) if model.regularization_grid else model
    changes = {"model": with_fixed_steps(model, request.contamination, table), "steps": None}
    steady = request.model_copy(update=changes)
    return steady if _has_steps(request, table) and may_prove(steady, table, 1) else None


def _has_steps(request: BreakdownRequest, table: Table) -> bool:
    return bool(steps_of_spec(request, table, table).changed_by(1)) or names_steps(request, table)


def _needs_wald_test(request: BreakdownRequest) -> bool:
    """No other model has one."""
    return request.criterion is not None and request.criterion.type == "significance"


def ideas(
    request: BreakdownRequest,
    regularization: float,
    upper: int | None,
    verdict: Verdict | None,
    balanced: dict[str, float],
) -> list[Recommendation]:
    """Without a gate, only a model that one row breaks gets any."""
    if verdict == "pass" or upper == 0 or (verdict is None and upper != 1):
        return []
    changes = () if _needs_wald_test(request) else _changes(request, regularization, balanced)
    return [
        Recommendation(
            message=message, request=BreakdownRequest.model_validate(request.model_dump() | change)
        )
        for message, change in changes
    ]


def _changes(
    request: BreakdownRequest, regularization: float, balanced: dict[str, float]
) -> Iterator[tuple[str, dict[str, object]]]:
    """Each keeps the user's way of giving the penalty, so that it can be added to a command."""
    assert request.contamination is not None
    model, strength, steps = request.model, regularization or 0.01, request.steps or Steps()
    penalised = model.model_dump() | ({"regularization": 0.01} if model.regularization == 0 else {})
    unbounded = not model.has_bounded_loss()
    suspects = request.contamination.model_dump(include={*SuspectRows.model_fields})
    # Past λ = 0.1 a bounded loss tends to the constant classifier.
    stronger = 10 * strength if unbounded else min(10 * strength, 0.1)
    if unbounded:
        sigmoid = model.with_loss("sigmoid", None).model_dump(include={"loss", "rho", "threshold"})
        yield (
            "Try the sigmoid loss. It is bounded, so no single row can outweigh the rest.",
            {"model": penalised | sigmoid},
        )
    if unbounded and request.contamination.reaches_anywhere:
        yield (
            "If you reject rows outside the usual range, ask about rows within it.",
            {"contamination": {"type": "bounded", **suspects}},
        )
        yield (
            "If only labels can be wrong, ask about flipped labels.",
            {"contamination": {"type": "label_flip", **suspects}},
        )
    elif regularization < stronger <= 1e12 and not (model.regularization_grid or steps.penalties):
        name, field, value = "λ", "regularization", stronger
        if model.C is not None:
            name, field, value = "C", "C", max(model.C * regularization / stronger, 1e-12)
        yield (
            f"Try a stronger penalty, {name} = {value:.3g}. It leaves bad rows less room to turn "
            "the model, at some cost in accuracy.",
            {"model": penalised | {field: float(f"{value:.3g}")}},
        )
    elif model.class_weight is None and not (unbounded or steps.balanced):
        yield (
            "Try balanced class weights, which make the constant classifier a worse rival.",
            {"model": penalised | {"class_weight": balanced}},
        )


def without_table_rows(gate: GateEvidence, table: Table) -> GateEvidence:
    """A copy in which each new point that repeats a row of the table only names that row.

    An attack on a kernel model may use clean rows as its points, and a certificate outlives the
    deletion of its dataset.
    """
    gate = gate.model_copy(deep=True)
    points = _new_points(gate)
    for point, row in zip(points, _rows_repeated(points, table), strict=True):
        if row is not None:
            point.features, point.row = [], None if point.row is None else {}
            gate.table_rows.append(row)
    return gate


def with_table_rows(gate: GateEvidence, table: Table) -> GateEvidence:
    """The inverse, to within rounding. Raises a ValueError if the rows do not fit the points."""
    gate = gate.model_copy(deep=True)
    empty = [point for point in _new_points(gate) if not point.features]
    rows, gate.table_rows = gate.table_rows, []
    if len(rows) != len(empty) or not all(0 <= row < table.features.shape[0] for row in rows):
        raise ValueError("`table_rows` does not name a row of the table for each empty point.")
    for point, row in zip(empty, rows, strict=True):
        point.features = _dense(table.features[[row]])[0].tolist()
        if point.row == {}:
            point.row = own_row(table.encoding, point.features)
    return gate


def _new_points(gate: GateEvidence) -> list[Replacement | Insertion]:
    sets = gate.certificate.attacks
    for result in (gate.result, gate.certificate.stand_in):
        if isinstance(result, BreakdownResult):
            sets += filter(None, (result.witness, result.relaxed_witness))
            sets += (harm.bad_rows for harm in result.harm)
    changes: list[Replacement | Insertion] = []
    for bad_rows in sets:
        changes += [*bad_rows.replacements, *bad_rows.inserted]
    return [change for change in changes if change.features is not None]


def _rows_repeated(points: list[Replacement | Insertion], table: Table) -> list[int | None]:
    """Rows are first compared along one random direction, so that few are compared in full."""
    if not points:
        return []
    rows, peaks = table.features, _dense(abs(table.features).max(axis=0))
    direction = np.random.default_rng(0).uniform(1, 2, len(peaks)) / np.where(peaks, peaks, 1)
    along = rows @ direction

    def repeated(point: Floats) -> int | None:
        near = np.flatnonzero(np.abs(along - point @ direction) <= 2 * _ROUNDING * len(peaks))
        for row in near.tolist():
            if np.all(np.abs(_dense(rows[[row]])[0] - point) <= _ROUNDING * peaks):
                return int(row)
        return None

    return [repeated(np.array(point.features)) for point in points]


def _dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if issparse(values) else values)
