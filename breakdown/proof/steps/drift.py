"""How far the objective can be from the one with every step frozen, after up to m bad rows.

θ keeps its meaning: it scores the clean standardised inputs. In those terms training minimises

    Σ wᵧ·cᵢ·ℓ(yᵢ(b + β·x̃ᵢ)) + Σⱼ (λ₂·sⱼ²·βⱼ² + λ₁·sⱼ·|βⱼ|)

where x̃ᵢ is xᵢ with its missing cells moved. Every range holds the frozen value too, so a proof also
covers the frozen problem, on which the witnesses are found.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.steps import Part
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.fills import lacking_rows
from breakdown.proof.steps.statistics import Range, column_ranges
from breakdown.sparse_rows import as_array


@dataclass(frozen=True)
class Drift:
    weights: Range
    """w, for each class."""
    scales: Range
    """s, for each input."""
    centres: Range
    """The inputs that the retrained scalers take to 0.

    A free intercept absorbs them. A penalised one is b + β·centres, and none is b = −β·centres.
    """
    fills: Range
    """How far each input's missing cells move."""


def changed_parts(question: Question) -> set[Part]:
    """What the question's steps can change under its contamination."""
    steps, problem, effect = question.steps, question.problem, question.contamination.effect
    if steps is None or effect is None:
        return set()
    moves_inputs = not effect.flips
    changes = {
        Part.WEIGHTS: steps.balanced or (steps.penalty_per_row and effect.changes_row_count),
        Part.SCALES: moves_inputs
        and (problem.regularization or question.space.collinearity is not None)
        and any(each.scales for each in steps.scalers),
        Part.CENTRES: moves_inputs
        and (not problem.free_intercept or question.space.kernel.type == "polynomial")
        and any(each.centres for each in steps.scalers),
        Part.FILLS: moves_inputs and steps.imputers,
        Part.LEVELS: effect.adds_point and steps.categories,
        Part.BASELINES: effect.adds_point and any(each.drops_one for each in steps.categories),
        Part.PENALTY: steps.penalties,
    }
    return {part for part, changed in changes.items() if changed}


def step_obstacle(question: Question, allowed: Collection[Part]) -> str | None:
    """Why an argument that allows for these parts does not cover the question's steps."""
    if question.steps is None:
        return None
    space = question.space
    if space.lift is not None or space.rotation is not None:
        # A change to one column is then a change to every coordinate.
        allowed = {*allowed} & {Part.WEIGHTS, Part.PENALTY}
    problem, changed = question.problem, changed_parts(question)
    if not problem.regularization:
        # Nothing then holds a new level's coefficient.
        allowed = {*allowed} - {Part.LEVELS}
    if question.several_classes and not problem.has_intercept:
        # Its probes do not tell a row's score from a sum of coefficients.
        allowed = {*allowed} - {Part.FILLS, Part.LEVELS, Part.CENTRES}
    if not (problem.free_intercept and problem.loss.lipschitz and problem.ridge):
        allowed = {*allowed} - {Part.BASELINES}
    left = " and ".join(part.value for part in Part if part in changed and part not in allowed)
    return f"For this model, no proof covers working out {left} again." if left else None


def centred_levels_obstacle(question: Question) -> str | None:
    """Centred, a new level's column is not 0 in the clean rows, so it is a second intercept."""
    steps = question.steps
    if steps is None or not {Part.LEVELS, Part.CENTRES} <= changed_parts(question):
        return None
    centred = np.concatenate([one.columns for one in steps.scalers if one.centres])
    if not any(np.isin(one.columns, centred).any() for one in steps.categories):
        return None
    return step_obstacle(question, {*Part} - {Part.LEVELS})


def drift_of(question: Question, m: int) -> Drift:
    """Raises `InvalidProof` if so many bad rows can leave a step nothing to work on."""
    return Drift(_class_factors(question, m), *column_ranges(question, m))


def row_shifts(question: Question, drift: Drift) -> Floats:
    """How far each input of every row may move: with no intercept, nothing absorbs a centre."""
    # A product with 0 would make NaN of an unbounded centre, and NaN passes for no move.
    return np.where(question.problem.has_intercept, 0.0, drift.centres.farthest)


def penalty_scales(question: Question, drift: Drift) -> Range:
    """s for each of the space's coordinates, which are the inputs wherever it matters."""
    if Part.SCALES in changed_parts(question):
        return drift.scales
    return Range(*np.ones((2, question.problem.dimension)))


class MovedCells(NamedTuple):
    rows: Ints
    columns: Ints
    moves: Floats
    """How far each of those clean rows may go in each of those inputs."""


def moved_cells(question: Question, drift: Drift) -> MovedCells:
    """Raises `InvalidProof` if a fill can go anywhere."""
    imputers, farthest = question.steps.imputers if question.steps else (), drift.fills.farthest
    imputers = tuple(one for one in imputers if farthest[one.column])
    columns = np.array([one.column for one in imputers], np.int64)
    if not np.isfinite(farthest[columns]).all():
        raise InvalidProof("So many bad rows leave an imputed value unbounded.")
    moves = np.zeros((question.problem.n_distinct, len(columns)))
    for place, one in enumerate(imputers):
        moves[lacking_rows(question, one), place] = farthest[one.column]
    rows = np.flatnonzero(moves.any(axis=1))
    return MovedCells(rows, columns, moves[rows])


def balanced_masses(question: Question) -> Floats:
    """What one copy of each row adds to its class's total. An inserted row adds 1."""
    by_rows = question.steps is not None and question.steps.balanced == "rows"
    return np.ones(question.problem.n_distinct) if by_rows else question.shares


def per_row_factor(question: Question, m: int) -> float:
    """The farthest from 1 that a penalty for each row can take every row's weight, together."""
    steps, effect = question.steps, effect_of(question)
    if not (steps and steps.penalty_per_row and effect.changes_row_count):
        return 1.0
    whole = float(question.shares @ question.problem.row_copies)
    lost = float(question.suspects.worst_sum(question.shares, m))
    if not (after := whole + m if effect.keeps else whole - lost) > 0:
        raise InvalidProof("So many bad rows can leave none.")
    return whole / after


def _class_factors(question: Question, m: int) -> Range:
    """A balanced weight is the total over its class's. A penalty for each row divides that out."""
    problem, steps, effect = question.problem, question.steps, effect_of(question)
    ones = np.ones(problem.n_classes)
    if steps is None or Part.WEIGHTS not in changed_parts(question):
        return Range(ones, ones)
    masses, suspects = balanced_masses(question), question.suspects
    members = np.equal.outer(np.arange(problem.n_classes), problem.labels)
    own = members @ (masses * problem.row_copies)
    total = own.sum()
    of_own, of_rest = (suspects.worst_sum(masses * each, m) for each in (members, ~members))
    if effect.keeps:
        rising, falling = (own + m, total + m), (own, total + m)
    elif effect.flips:
        # In a whole group, the rows that leave a class offset those that join it.
        joining = masses * np.where(members, -1, 1)
        leaving = -joining if problem.n_classes == 2 else masses * members
        gained, lost = (suspects.worst_sum(each, m) for each in (joining, leaving))
        rising, falling = (own + gained, total), (own - lost, total)
    elif effect.adds_point:
        rising, falling = (own + of_rest, total), (own - of_own, total)
    else:
        rising, falling = (own, total - of_rest), (own - of_own, total - of_own)
    low = high = ones
    if steps.balanced:
        if not np.all(falling[0] > 0):
            raise InvalidProof("So many bad rows can leave a class with none.")
        low, high = (own / total * whole / part for part, whole in (rising, falling))
    factor = per_row_factor(question, m)
    low, high = low * min(factor, 1), high * max(factor, 1)
    return Range(low * (1 - ROUNDING), high * (1 + ROUNDING))


def _flat(values: Any) -> Floats:
    return np.ravel(as_array(values))


def level_jumps(question: Question, columns: Ints) -> Floats:
    """How far each input of a category rises when a row has its level."""
    rows = question.space.rows[:, columns]
    jumps = _flat(rows.max(axis=0)) - _flat(rows.min(axis=0))
    if not np.all(jumps > 0):
        raise InvalidProof("A level has no rows, or all of them.")
    return jumps / question.space.scaling.scale[columns]


def _at_baseline(question: Question, columns: Ints) -> Bools:
    """The clean rows that have none of a category's inputs."""
    rows = question.space.rows[:, columns]
    units = 1 / (level_jumps(question, columns) * question.space.scaling.scale[columns])
    return np.asarray(rows @ units < _flat(rows.min(axis=0)) @ units + 0.5)


def require_baselines(question: Question, m: int) -> None:
    """If the level that an encoder leaves out loses its rows, the next one takes its place."""
    effect = question.contamination.effect
    if question.steps is None or effect is None or effect.keeps or effect.flips:
        return
    suspects = question.suspects
    units = suspects.units_within(m)
    for one in question.steps.categories:
        if one.drops_one and suspects.units_holding(_at_baseline(question, one.columns)) <= units:
            raise InvalidProof("So many bad rows can leave a category's first level with none.")


def baseline_shifts(
    question: Question, drift: Drift, m: int, sizes: Floats
) -> Iterator[tuple[Ints, float]]:
    """For each encoder that leaves a level out: its inputs, and the most that they all can shift.

    A new level can take that one's place, which then has a coefficient γ₀ of its own. Each other
    level's rises by γ₀, in units of a score. `sizes` bound the coefficients that θ has.
    """
    problem, steps = question.problem, question.steps
    if steps is None or Part.BASELINES not in changed_parts(question):
        return
    assert isinstance(question, BinaryQuestion)
    steepest = max(map(abs, problem.loss.slope_range)) * max(question.class_weights)
    points = m * steepest * drift.weights.high.max() / (2 * problem.n_rows * problem.ridge)
    for columns in (one.columns for one in steps.categories if one.drops_one):
        jumps = level_jumps(question, columns)
        least, most = ((each[columns] / jumps) ** 2 for each in drift.scales)
        total = least.sum() + _least_baseline_ridge(question, columns, jumps, m)
        shift = (most @ (jumps * sizes[columns]) + points) / total if total else math.inf
        yield columns, float(shift) * (1 + ROUNDING)


def _least_baseline_ridge(question: Question, columns: Ints, jumps: Floats, m: int) -> float:
    """The factor on γ₀²'s ridge: the square of the scale that its column of 0 and 1 would get."""
    assert question.steps is not None
    scalers = [one for one in question.steps.scalers if one.scales and columns[0] in one.columns]
    if not scalers:
        return float(jumps.max() ** -2)
    if scalers[0].by != "standard":
        return 0.0
    copies = question.problem.row_copies
    masses = copies * (question.shares if scalers[0].weighted else 1.0)
    own, total = float(masses @ _at_baseline(question, columns)), float(masses.sum())
    # The share of the rows at that level moves by at most m rows either way.
    share = max(min(own - m, total - own - m), 0) / (total + m)
    return share * (1 - share)
