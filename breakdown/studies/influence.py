"""How the fit responds to one row, or to a group of like rows: to first order, and by refitting.

The first-order arithmetic takes θ with a row for each class, and two classes have one such row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.budget import Budget
from breakdown.model import classes
from breakdown.model.classes import ClassProblem, pair_angles, pair_at, pairs_of
from breakdown.model.hessian import SparseHessian, balanced_inverse, weighted_gram
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem, angle_degrees
from breakdown.model.sparse import SparseProblem, spliced
from breakdown.proof.question import Pair, Question
from breakdown.solvers import solve
from breakdown.solvers.minima import descent
from breakdown.solvers.softmax import inverse_hessian

_REFIT_CELLS = 3e7
_ITERATIVE_KINK_COST = 15
"""So many times longer a refit of sparse rows takes under the hinge than under a smooth loss."""
_IMMOVABLE = 1e100
_MOST_PARAMETERS = 1500
"""Of several classes, for which every row's influence function is worked out in full."""
_FEWEST_AXES, _MOST_AXES, _MOST_SOLVES, _MOST_VALUES = 4, 48, 480, 10_000_000
_ACCURACY, _ROUGH_ACCURACY, _MOST_PRODUCTS = 1e-9, 1e-3, 500
_VALUES_AT_ONCE = 4_000_000
_ALIKE, _SET_APART = 0.3, 2.0
_LARGEST_SHARE = 0.25
_LEAST_DEGREES, _LEAST_RATIO = 5.0, 3.0
_MOST_SEEDS, _MOST_GROUPS = 100, 5


def has_influence_function(problem: TrainingProblem) -> bool:
    return problem.loss.twice_differentiable and problem.lasso == 0


def across(changes: Floats, beta: Floats) -> Floats:
    """For changes of β, the length of their part orthogonal to β, over ‖β‖.

    Both have a row for each class. Of several, it is the most for any pair's βⱼ − βₖ.
    """
    if len(beta) > 1:
        j, k = pairs_of(len(beta))
        changes, beta = changes[..., j, :] - changes[..., k, :], beta[j] - beta[k]
    lengths = np.linalg.norm(beta, axis=-1) + 1e-300
    units = beta / lengths[:, None]
    turned = changes - np.sum(changes * units, axis=-1, keepdims=True) * units
    return (np.linalg.norm(turned, axis=-1) / lengths).max(axis=-1)


def _sides(problem: TrainingProblem, fit: Solution) -> list[tuple[BinaryProblem, Solution]]:
    """The problems of two classes that it is made of. A multinomial problem has none."""
    if isinstance(problem, BinaryProblem):
        return [(problem, fit)]
    assert isinstance(problem, ClassProblem)
    return [] if problem.multinomial else [*zip(problem.sides(), fit.sides, strict=True)]


def _score_slopes(problem: TrainingProblem, fit: Solution) -> Floats:
    """The objective's derivative in each row's scores: rows × classes."""
    if isinstance(problem, ClassProblem) and problem.multinomial:
        chances = classes.probabilities(problem, fit.theta)
        return classes.score_slopes(problem, chances) / problem.n_rows
    columns = []
    for side, own in _sides(problem, fit):
        # At a kink the margin does not tell the slope, and the solver does.
        slopes = None if has_influence_function(side) else solve(side, own).slopes
        slopes = side.loss.slope(side.margins(own.theta)) if slopes is None else slopes
        columns.append(side.weights * side.signs * slopes)
    return np.column_stack(columns)


@dataclass(frozen=True)
class _Inverse:
    """Of the objective's Hessian."""

    times: Callable[[Floats, float], Floats]
    """Takes a stack of gradients, and the relative accuracy that is wanted."""
    is_matrix: bool
    """Otherwise each product costs an iterative solve."""


def _inverse_at(problem: TrainingProblem, fit: Solution) -> _Inverse:
    if isinstance(problem, ClassProblem) and problem.multinomial:
        return _softmax_inverse(problem, fit.theta)
    each = [_binary_inverse(side, own.theta) for side, own in _sides(problem, fit)]

    def times(gradients: Floats, accuracy: float) -> Floats:
        return np.stack([one.times(gradients[:, at], accuracy) for at, one in enumerate(each)], 1)

    return _Inverse(times, each[0].is_matrix)


def _binary_inverse(problem: BinaryProblem, theta: Floats) -> _Inverse:
    smooth = problem.loss if has_influence_function(problem) else problem.loss.convex_surrogate()
    curvatures = smooth.curvature(problem.margins(theta))
    if isinstance(problem, SparseProblem):
        solved = SparseHessian(problem, curvatures).solve

        def times(gradients: Floats, accuracy: float) -> Floats:
            # One at a time, since the solver keeps several arrays as long as θ for each.
            return np.array([solved(g[:, None], accuracy, _MOST_PRODUCTS)[:, 0] for g in gradients])

        return _Inverse(times, False)
    # Under an ℓ1 penalty, a small change leaves the zeros where they are.
    free = np.append(0, 1 + np.flatnonzero((theta[1:] != 0) | (problem.lasso == 0)))
    features = problem.features[:, free[1:] - 1] if problem.lasso else problem.features
    held = not (problem.free_intercept or theta[0]) and (problem.lasso or not problem.has_intercept)
    on_intercept = _IMMOVABLE if held else 2 * problem.intercept_weights[0]
    hessian = weighted_gram(features, problem.weights * curvatures)
    hessian += np.diag(np.append(on_intercept, np.full(len(free) - 1, 2 * problem.ridge)))
    inverse = np.zeros((len(theta), len(theta)))
    inverse[np.ix_(free, free)] = balanced_inverse(hessian)
    return _Inverse(lambda gradients, _: gradients @ inverse, True)


def _softmax_inverse(problem: ClassProblem, theta: Floats) -> _Inverse:
    chances, n = classes.probabilities(problem, theta), problem.n_rows
    if theta.size <= _MOST_PARAMETERS:
        inverse = n * balanced_inverse(classes.hessian(problem, chances))
        return _Inverse(lambda g, _: (g.reshape(len(g), -1) @ inverse).reshape(g.shape), True)

    def times(gradients: Floats, accuracy: float) -> Floats:
        return n * np.array([*map(inverse_hessian(problem, chances, accuracy), gradients)])

    return _Inverse(times, False)


class Linearisation:
    """IF(z) = −H⁻¹·(the gradient of z's loss − the mean gradient of the rows' losses).

    Where the theorem does not hold, a smooth loss lends its curvature, and this only ranks rows.
    """

    def __init__(self, question: Question) -> None:
        self.question, self.problem, self.fit = question, question.problem, question.fit
        self.shares, self._beta = question.shares, np.atleast_2d(question.fit.beta)
        self._inverse = _inverse_at(self.problem, self.fit)
        slopes = _score_slopes(self.problem, self.fit)
        self._mean_gradient = self._gradient(self.problem.features, slopes)
        self._slopes = slopes * (self.shares.sum() / self.shares)[:, None]
        """Of each row, were all the weight its own."""

    def _gradient(self, features: Any, slopes: Floats) -> Floats:
        """Σ slopesᵢ ⊗ (1, xᵢ)."""
        of_intercepts = slopes.sum(axis=0) * self.problem.has_intercept
        return np.column_stack([of_intercepts, (features.T @ slopes).T])

    def _influence(self, row: Any, slopes: Floats) -> Floats:
        gradient = self._gradient(row, slopes) - self._mean_gradient
        return -self._inverse.times(gradient[None], _ACCURACY)[0]

    def at(self, features: Floats, label: int) -> Floats:
        """The influence function at a point of the rows' mean weight."""
        row, share = features[None], np.array([self.shares.mean()])
        alone = self.question.problem_on(row, np.array([label]), share, np.ones(1, np.int64))
        return self._influence(row, _score_slopes(alone, self.fit))

    def angular_influence(self, row: int) -> float:
        change = self._influence(self.problem.features[[row]], self._slopes[[row]])
        return float(across(change[:, 1:], self._beta))

    def _axes(self) -> Floats:
        """Every axis of β, or for a large model a few random ones.

        Those roughly keep lengths and angles, and take a solve each in place of one for each row.
        """
        count, width = self._beta.shape
        if self._inverse.is_matrix and (count == 1 or self._beta.size <= _MOST_PARAMETERS):
            return np.eye(width)
        affordable = min(_MOST_SOLVES, _MOST_VALUES // self._beta.size) // count
        if width <= (size := int(np.clip(affordable, _FEWEST_AXES, _MOST_AXES))):
            return np.eye(width)
        return np.random.default_rng(0).standard_normal((size, width))

    @cached_property
    def angular_influence_of_rows(self) -> Floats:
        """As the changes of β along its `_axes` show it. It only ranks rows."""
        (count, width), axes = self._beta.shape, self._axes()
        probes = np.zeros((count, len(axes), count, width + 1))
        probes[range(count), :, range(count), 1:] = axes
        # H is symmetric, so a probe's value at H⁻¹g is g's at H⁻¹ times the probe.
        responses = self._inverse.times(probes.reshape(-1, count, width + 1), _ROUGH_ACCURACY)
        of_mean = np.tensordot(responses, self._mean_gradient)
        flat, beta, found = responses.reshape(-1, width + 1), self._beta @ axes.T, []
        intercepts = flat[:, 0] * self.problem.has_intercept
        coefficients = np.ascontiguousarray(flat[:, 1:].T)
        for block in row_blocks(self.problem.n_rows, _VALUES_AT_ONCE // len(flat) + 1):
            scores = intercepts + self.problem.features[block] @ coefficients
            moves = np.einsum(
                "ipk,ik->ip", scores.reshape(len(scores), -1, count), self._slopes[block]
            )
            found.append(across((of_mean - moves).reshape(-1, *beta.shape), beta))
        return np.concatenate(found)

    def affordable_refits(self, budget: Budget) -> int:
        cells = self.problem.features.size * len(self._beta)
        if self.problem.loss.has_corner and not self._inverse.is_matrix:
            cells *= _ITERATIVE_KINK_COST
        return int(budget.pick(0.2, 1, 5) * _REFIT_CELLS / max(cells, 1))

    def turn_to(self, refit: Solution) -> tuple[float, Pair | None]:
        """In degrees. Of several classes it is the widest turn, and that pair comes with it."""
        if not self.question.several_classes:
            return angle_degrees(self.fit.beta, refit.beta), None
        angles = pair_angles(self.fit.beta, refit.beta)
        return float(angles.max()), pair_at(int(angles.argmax()), self.problem.n_classes)

    def turn_without(self, rows: Ints) -> tuple[float, Pair | None]:
        """By a refit at the same λ."""
        total = self.shares.sum()
        kept = np.full(len(self.shares), total / max(total - self.shares[rows].sum(), 1e-12))
        kept[rows] = 0
        return self.turn_to(descent(self.problem.with_shares(kept), self.fit))

    def with_point(self, features: Floats, label: int) -> Solution:
        """The fit of the n + 1 rows, at the same λ. The point is as heavy as the heaviest row."""
        problem, total, size = self.problem, self.shares.sum(), self.problem.n_rows + 1
        larger = self.question.problem_on(
            spliced(problem.features, np.arange(size), features[None]),
            np.append(problem.labels, label),
            np.append(self.shares, 1.0) * total / (total + 1),
            np.ones(size, np.int64),
        )
        # For a bounded loss, a fresh search might beat the clean one's minimum and blame the point.
        return descent(larger, self.fit)


@dataclass(frozen=True)
class RowEffect:
    row: int
    angle_degrees: float
    pair: Pair | None


def most_influential(
    linearisation: Linearisation, top: int, budget: Budget, among: Ints
) -> list[RowEffect]:
    """Refits without each of the likeliest rows, and ranks them by the true turn."""
    angular = linearisation.angular_influence_of_rows
    affordable = linearisation.affordable_refits(budget)
    ranked = among[np.argsort(-(angular * linearisation.shares)[among], kind="stable")]
    candidates = ranked[: max(top + 5, min(affordable, 1000))]
    effects: list[RowEffect] = []
    for row in candidates.tolist():
        if effects and budget.expired():
            break
        budget.progress(len(effects) / len(candidates), "refitting without each row")
        effects.append(RowEffect(row, *linearisation.turn_without(np.array([row]))))
    return sorted(effects, key=lambda effect: -effect.angle_degrees)[:top]


@dataclass(frozen=True)
class GroupEffect:
    """Like rows that hide one another: without one of them, the rest hold the fit there."""

    rows: Ints
    angle_degrees: float
    alone_degrees: float


def groups_that_matter(
    linearisation: Linearisation, among: Ints, budget: Budget
) -> list[GroupEffect]:
    """They share no rows, and the largest turn comes first. `among` are the rows to start from."""
    question, angular, effects = linearisation.question, linearisation.angular_influence_of_rows, []
    count = int(np.clip(linearisation.affordable_refits(budget) // 2, 4, _MOST_SEEDS))
    for rows in _groups(question, _seeds(among, angular, question.distances), count):
        if budget.expired():
            break
        if (together := linearisation.turn_without(rows)[0]) >= _LEAST_DEGREES:
            alone = linearisation.turn_without(rows[[np.argmax(angular[rows])]])[0]
            if together >= _LEAST_RATIO * alone:
                effects.append(GroupEffect(rows, together, alone))
    return sorted(effects, key=lambda effect: -effect.angle_degrees)[:_MOST_GROUPS]


def _seeds(among: Ints, angular: Floats, distances: Floats) -> Ints:
    """By turns the most influential and the farthest, since a large group hides its influence."""
    ranks = [among[np.argsort(-values[among], kind="stable")] for values in (angular, distances)]
    return np.column_stack(ranks).ravel()


def _groups(question: Question, seeds: Ints, count: int) -> Iterator[Ints]:
    taken, tried = np.zeros(question.problem.n_rows, bool), set[int]()
    for seed in seeds:
        if len(tried) == count:
            return
        if not taken[seed] and seed not in tried:
            tried.add(seed)
            if len(rows := _like(question, seed)) and not taken[rows].any():
                taken[rows] = True
                yield rows


def _like(question: Question, seed: int) -> Ints:
    """The most rows of its label that lie close to it, and well apart from the next."""
    labels = question.problem.labels
    peers = np.flatnonzero(labels == labels[seed])
    distances = question.space.distances_from(seed, peers)
    nearest = np.argsort(distances)[: int(_LARGEST_SHARE * len(labels)) + 1]
    last, following = distances[nearest[:-1]], distances[nearest[1:]]
    fits = (last <= _ALIKE * question.distances[seed]) & (following > _SET_APART * last)
    size = np.flatnonzero(fits).max(initial=0) + 1
    return np.sort(peers[nearest[: size * (size > 1)]])
