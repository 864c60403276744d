"""What a job does about a spec whose steps our own `fit` works out again."""

from collections.abc import Sequence

import numpy as np

from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult, Scores
from breakdown.api_schemas.witnesses import BadRows, Replacement
from breakdown.arrays import Floats, Ints
from breakdown.budget import Budget
from breakdown.data.table import Table, sides_of
from breakdown.jobs.context import Context
from breakdown.model.classes import runners_up
from breakdown.model.sparse import squared
from breakdown.results.certificates import CertificateFile
from breakdown.results.retraining import brackets, guarantees
from breakdown.results.retraining.readings import Readings, Replay, leads
from breakdown.results.retraining.specs import readings_for


def retrained_bracket(
    request: BreakdownRequest,
    table: Table,
    test: Table,
    result: BreakdownResult,
    attacks: Sequence[BadRows],
    budget: Budget,
) -> BreakdownResult | None:
    """None if the stand-in's `result` is true as it is."""
    rows = max(result.rows_upper or result.rows_lower, result.rows_tolerated or 0)
    readings = readings_for(request, table, test, rows)
    return (
        brackets.restated(request, result, attacks, readings, budget, strengthened)
        if readings
        else None
    )


def retrained_guarantee(
    request: GuaranteeRequest,
    table: Table,
    test: Table,
    found: tuple[GuaranteeResult, Scores],
    attacks: Sequence[BadRows],
    budget: Budget,
) -> tuple[GuaranteeResult, Scores] | None:
    """None if what was `found` of the stand-in is true as it is."""
    readings = readings_for(request, table, test, found[0].rows)
    return guarantees.restated(request, *found, attacks, readings, budget) if readings else None


def finished_guarantee(
    request: GuaranteeRequest,
    context: Context,
    found: tuple[GuaranteeResult, Scores],
    certificate: CertificateFile,
    budget: Budget,
) -> GuaranteeResult:
    """Restates what was `found` of the stand-in if need be, and attaches the job's files."""
    attacks = [shot.bad_rows for shot in certificate.shots]
    real = retrained_guarantee(request, context.table, context.test_table, found, attacks, budget)
    result, scores = real or found
    certificate.stand_in = found[0] if real else None
    context.attach("certificate", certificate.model_dump_json().encode())
    context.attach("scores", scores.model_dump_json().encode())
    return result


_GROWTH = 2


def strengthened(
    start: Replay, readings: Readings, radius: float | None, trainings: int, budget: Budget
) -> Replay | None:
    """Adds ever more rows until the model is broken, then halves its way back to the fewest."""
    intact, broken = start, None
    step, most = 1 + start.size // 50, readings.table.dataset.n_rows
    for _ in range(trainings):
        step = step if broken is None else (broken.size - intact.size) // 2
        if not step or intact.size + step > most or budget.expired():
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
        sides_of(table),
        (readings.clean.scores("training"), replay.model.scores("training")),
    )
    before, after = (leads(each, sides) for each in scores)
    points = [one for one in bad.replacements if one.features is not None]
    flips = bool(bad.replacements) and not points
    gains = before - after if flips else np.logaddexp(0, -after) - np.logaddexp(0, -before)
    left = _copies_left(bad, table)
    if flips and radius is not None:
        left[_distances(table, readings.clean.scale) > radius * (1 + 1e-9)] = 0
    order = np.argsort(-gains * table.row_weights() / table.copy_counts(), kind="stable")
    taken = np.zeros(len(left), int)
    taken[order] = np.diff(np.minimum(np.cumsum(left[order]), count), prepend=0)
    if taken.sum() < count:
        return None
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
    return bad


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


def _distances(table: Table, scale: Floats) -> Floats:
    """From each row to the mean row, where the model is fitted."""
    rows = table.features[table.first_copies()]
    mean = table.copy_counts() @ rows / table.dataset.n_rows
    if isinstance(rows, np.ndarray):
        return np.linalg.norm((rows - mean) / scale, axis=1)
    squares = (
        squared(rows) @ scale**-2.0 - 2 * rows @ (mean / scale**2) + np.sum((mean / scale) ** 2)
    )
    return np.sqrt(np.maximum(squares, 0))
