"""A whole bracket with its verdict: what a job, a recommendation and `harden` each ask for.

The search is on the stand-in. If its witness does not break the real procedure, `strengthened`
adds rows until one does.
"""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane
from breakdown.api_schemas.models import pinned
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.attack.choices import Choices
from breakdown.budget import Budget
from breakdown.data.suspects import group_of_each, most_bad, suspect_copies, with_groups_listed
from breakdown.data.table import Table
from breakdown.findings.bracket import Bracket
from breakdown.findings.coefficients import Coefficient, ranges_within
from breakdown.findings.refits import Refit, confirm, referee
from breakdown.jobs.plane import plane_of_refit, redrawn
from breakdown.model.classes import runners_up
from breakdown.proof.question import Question
from breakdown.prover.drivers import Proposed
from breakdown.results.brackets import (
    attacks_metrics,
    concluded,
    gate_metrics,
    result_of,
    rows_tolerated,
)
from breakdown.results.certificates import CertificateFile, CurveProof, StoredRefit, certificate_of
from breakdown.results.coefficients import watched_coefficient
from breakdown.results.curves import counts_up_to
from breakdown.results.posing import fit_asked, on_levels, pose
from breakdown.results.retraining.bad_sets import distances
from breakdown.results.retraining.readings import Readings, Replay, leads
from breakdown.results.retraining.restating import restated_bracket
from breakdown.results.retraining.specs import may_prove, readings_for
from breakdown.studies.bracket import find_bracket, with_possible_rows
from breakdown.studies.curve import CoefficientProof, proofs_along, witnesses_along
from breakdown.studies.exhaustion import retrained_witnesses
from breakdown.studies.guarantee import harm_to


def bracketed(
    request: BreakdownRequest, table: Table, test: Table, budget: Budget, curve: bool = False
) -> tuple[BreakdownResult, CertificateFile, Plane | None]:
    proving, search = may_prove(request, table, 1), budget.part(0.0, 0.9)
    result, certificate, plane = find(request, table, test, proving, search, curve=curve)
    result = concluded(request, result, table)
    rows = max(result.rows_upper or result.rows_lower, result.rows_tolerated or 0)
    if readings := readings_for(request, table, test, rows):
        attacks, rest = certificate.attacks, budget.part(0.9, 1.0)
        real = restated_bracket(request, result, attacks, readings, rest, strengthened)
        certificate.stand_in, result = result, real
        plane = redrawn(result, table, readings.clean)
    result.truncated = result.truncated or budget.truncated
    return result, certificate, plane if result.witness else None


def find(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    proving: bool,
    budget: Budget,
    frozen: bool = False,
    curve: bool = False,
) -> tuple[BreakdownResult, CertificateFile, Plane | None]:
    budget.progress(0.0, "fitting")
    fitted = fit_asked(request, table, budget, frozen=frozen)
    budget.progress(0.05, "searching the broken half-space")
    posed = pose(request, fitted, table, test, budget, frozen)
    fitted, question, turn = posed.fitted, posed.question, posed.turn
    tolerated = rows_tolerated(request, table)
    bracket = find_bracket(question, turn, budget.part(0.1, 0.85), tolerated, proving)
    question = on_levels(question, table, is_gate=tolerated is not None)
    turn = turn and turn.under(question.contamination)
    bracket = with_possible_rows(bracket, question, turn, budget.part(0.85, 0.95))
    refits: list[Refit] = []
    if tolerated and attacks_metrics(request, bracket, table):
        budget.progress(0.95, "attacking the metrics")
        metrics = [*gate_metrics(request, question, table, test).values()]
        refits = harm_to(question, metrics, tolerated, budget.part(0.95, 1.0))
    proofs: dict[int, CoefficientProof] = {}
    if curve and bracket.rows_lower and (watched := watched_coefficient(request, table.dataset)):
        budget.progress(0.95, "tracing the coefficient")
        rest = budget.part(0.95, 1.0)
        bracket, refits, proofs = _traced(bracket, question, watched, tolerated, proving, rest)
    with budget.dispensable():
        refits += retrained_witnesses(bracket, tolerated, budget)

    bound, witness, gap = bracket.bound, bracket.witness, bracket.gap
    certificate = certificate_of(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(request.model, fitted.problem.regularization),
        contamination=request.contamination,
        criterion=request.criterion,
        angle_metric=request.angle_metric,
        reference_direction=request.reference_direction,
        rows_lower=bound.rows_lower,
        grounds=bound.grounds,
        witness_fit=witness and witness.solution.theta.ravel().tolist(),
        relaxed_fit=bracket.relaxed and bracket.relaxed.solution.theta.ravel().tolist(),
        minus_fit=gap and gap.minus.theta.tolist(),
        shots=[StoredRefit.of(refit, table) for refit in refits],
        curve=[
            CurveProof(rows=rows, grounds=None if rows == bound.rows_lower - 1 else each.grounds)
            for rows, each in proofs.items()
        ],
    )
    drawn = question.problem.n_classes == 2 and not question.fit.constant
    plane = plane_of_refit(question.fit, witness) if witness and drawn else None
    ranges = {rows: each.ranges for rows, each in proofs.items()}
    result = result_of(request, table, test, fitted, bracket, refits, ranges, budget.truncated)
    return result, certificate, plane


def _traced(
    bracket: Bracket,
    attacked: Question,
    watched: Coefficient,
    tolerated: int | None,
    proving: bool,
    budget: Budget,
) -> tuple[Bracket, list[Refit], dict[int, CoefficientProof]]:
    """The refits and proofs of its curve. `attacked` keeps new points to the table's levels.

    The table's own rows become the witness if they break the model sooner.
    """
    question, bound, witness = bracket.question, bracket.bound, bracket.witness
    safe, refits = bound.rows_lower - 1, list[Refit]()
    last = bracket.rows_upper or max(safe, tolerated or 1)
    counts = counts_up_to(last, [m for m in (safe, tolerated) if m and m < last])
    fewer = counts[:-1] if witness and not witness.undefined else counts
    with budget.dispensable():
        found = witnesses_along(attacked, [question.criterion], fewer, budget)
        refits = [each for each in found if not each.broken]
        for one in (each for each in found if each.broken and not each.corruption.points):
            sooner = confirm(question, one.corruption, [one.solution], referee(budget))
            if sooner.broken and bracket.relaxed is None:
                bracket, last = replace(bracket, witness=sooner), len(sooner.corruption)
                break
    if bracket.witness is not None and last <= safe:
        raise AssertionError("A witness is smaller than the proved bound.")
    counts, known = [*(m for m in counts if m < last), last], {}
    if safe:
        limits = bound.limits or Proposed(bound.grounds).checked(question, safe)
        known[safe] = CoefficientProof(bound.grounds, ranges_within(question, [watched], limits))
    proofs = dict.fromkeys(counts, CoefficientProof([], {}))
    if proving:
        proofs |= proofs_along(question, [watched], counts, known, budget)
    return bracket, [each for each in refits if len(each.corruption) <= last], proofs


_GROWTH = 2


def strengthened(
    start: Replay, readings: Readings, radius: float | None, trainings: int, budget: Budget
) -> Replay | None:
    """Adds ever more rows or groups until the model is broken, then halves its way back."""
    threat = readings.request.contamination
    if not threat.traits.takes_any_row:
        return None
    intact, broken = start, None
    step, most = 1 + start.size // 50, most_bad(threat, readings.table)
    for _ in range(trainings):
        step = step if broken is None else (broken.size - intact.size) // 2
        step = min(step, most - intact.size)
        if step < 1 or budget.expired():
            break
        more = _with_more_rows(intact, step, readings, radius)
        model = None if more is None else readings.procedure.train(more)
        if more is None or model is None:
            if broken is not None or step == 1:
                break
            step //= 2
        elif readings.broken(model):
            broken = Replay(more, model)
        else:
            intact, step = Replay(more, model), step * _GROWTH
    return broken


def _with_more_rows(
    replay: Replay, count: int, readings: Readings, radius: float | None
) -> BadRows | None:
    """The rows to change are those that the model has so far moved against the most."""
    bad, table = replay.bad_rows.model_copy(deep=True), readings.table
    if bad.inserted:
        max(bad.inserted, key=lambda point: point.count).count += count
        return bad
    sides, scores = (
        table.row_labels(),
        (readings.clean.scores("training"), replay.model.scores("training")),
    )
    before, after = (leads(each, sides) for each in scores)
    points = [one for one in bad.replacements if one.features is not None]
    flips = bool(bad.replacements) and not points
    gains = before - after if flips else np.logaddexp(0, -after) - np.logaddexp(0, -before)
    if flips and radius is not None:
        apart = distances(table, readings.clean.scale, None, readings.clean.transform)
        gains[apart > radius * (1 + 1e-9)] = -np.inf
    threat, first = readings.request.contamination, table.first_copies()
    left = _copies_left(bad, table) * (suspect_copies(threat, table)[first] > 0)
    groups = group_of_each(threat, table)
    gains = gains * table.row_weights() / table.copy_counts()
    choices = Choices.of(gains, left, None if groups is None else groups[first])
    chosen, taken = choices.where(choices.gains > -np.inf).best(count), np.zeros(len(left), int)
    if chosen.count < count:
        return None
    np.put(taken, *chosen.rows)
    if points:
        _extend(max(points, key=lambda one: one.count), taken, table)
    elif flips:
        for label, rows in _new_labels(table, sides, scores[1] - scores[0], taken).items():
            if not any(one.label == label for one in bad.replacements):
                bad.replacements.append(Replacement(row_indices=[], features=None, label=label))
            _extend(next(one for one in bad.replacements if one.label == label), rows, table)
    else:
        taken += _copies(bad.dropped_row_indices, bad.dropped_counts, table)
        bad.dropped_row_indices, bad.dropped_row_ids, bad.dropped_counts = _named(taken, table)
    return with_groups_listed(threat, table, bad)


def _new_labels(table: Table, sides: Ints, moved: Floats, taken: Ints) -> dict[str, Ints]:
    """Each row gets the class that the model has moved it towards."""
    if moved.ndim == 1:
        return {
            table.label_of(1 - 2 * side): taken * (sides == side) for side in {*sides[taken > 0]}
        }
    rivals, classes = runners_up(moved, sides), table.dataset.class_values
    return {classes[rival]: taken * (rivals == rival) for rival in sorted({*rivals[taken > 0]})}


def _copies(indices: list[int], counts: list[int] | None, table: Table) -> Ints:
    """How many of each row these are."""
    known = table.row_indices[table.first_copies()]
    copies = np.zeros(len(known), int)
    copies[np.searchsorted(known, indices)] = counts or 1
    return copies


def _copies_left(bad: BadRows, table: Table) -> Ints:
    changed = sum(_copies(one.row_indices, one.counts, table) for one in bad.replacements)
    dropped = _copies(bad.dropped_row_indices, bad.dropped_counts, table)
    return table.copy_counts() - changed - dropped


def _named(copies: Ints, table: Table) -> tuple[list[int], list[str] | None, list[int] | None]:
    indices, ids, counts = table.named(table.first_copies()[copies > 0])
    return indices, ids, None if counts is None else copies[copies > 0].tolist()


def _extend(change: Replacement, copies: Ints, table: Table) -> None:
    copies = copies + _copies(change.row_indices, change.counts, table)
    change.row_indices, change.row_ids, change.counts = _named(copies, table)
