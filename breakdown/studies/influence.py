"""How the fit responds to one row: to first order, and by refitting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.budget import Budget
from breakdown.model.kernels import squared_lengths
from breakdown.model.problem import Solution, TrainingProblem, angle_degrees
from breakdown.proof.binary import Question
from breakdown.solvers import solve
from breakdown.solvers.multistart import descend

_REFIT_CELLS = 3e7
_IMMOVABLE = 1e100
_ALIKE, _SET_APART = 0.3, 2.0
_LARGEST_SHARE = 0.25
_LEAST_DEGREES, _LEAST_RATIO = 5.0, 3.0
_MOST_SEEDS, _MOST_GROUPS = 100, 5


def has_influence_function(problem: TrainingProblem) -> bool:
    return problem.loss.twice_differentiable and problem.lasso == 0


def across(changes: Floats, beta: Floats) -> Floats:
    """For changes of θ, the length of their part orthogonal to β, over ‖β‖."""
    turned = changes[..., 1:] - np.multiply.outer(changes[..., 1:] @ beta, beta) / (beta @ beta)
    return np.linalg.norm(turned, axis=-1) / np.linalg.norm(beta)


class Linearisation:
    """IF(z) = −H⁻¹·(weight·ℓ′(u)·z − Σ weightᵢ·ℓ′(uᵢ)·zᵢ), with z = y·(1, x).

    Where the theorem does not hold, a smooth loss lends its curvature, and this only ranks rows.
    """

    def __init__(self, problem: TrainingProblem, fit: Solution, shares: Floats) -> None:
        """`shares` are as in `Question`."""
        self.problem, self.fit, self.shares = problem, fit, shares
        margins, exact = problem.margins(fit.theta), has_influence_function(problem)
        smooth = problem.loss if exact else problem.loss.convex_surrogate()
        curvatures = problem.weights * smooth.curvature(margins)
        settled = solve(problem, fit).slopes
        self.slopes = problem.loss.slope(margins) if exact or settled is None else settled
        # Under an ℓ1 penalty, a small change leaves the zeros where they are.
        self.free = np.flatnonzero(fit.beta) if problem.lasso else np.arange(problem.dimension)
        held = not (problem.free_intercept or fit.theta[0]) and (
            problem.lasso or not problem.has_intercept
        )
        on_intercept = _IMMOVABLE if held else 2 * problem.intercept_weights[0]
        hessian = np.diag(np.append(on_intercept, np.full(len(self.free), 2 * problem.ridge)))
        self.mean_pull = np.zeros(len(hessian))
        for block in row_blocks(problem.n_rows):
            rows = self._signed(problem.features[block], problem.signs[block])
            hessian += (rows.T * curvatures[block]) @ rows
            self.mean_pull += (problem.weights * self.slopes)[block] @ rows
        scales = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
        balanced = np.linalg.pinv(hessian * scales * scales[:, None], rcond=1e-13, hermitian=True)
        self.inverse = balanced * scales * scales[:, None]

    def _signed(self, features: Floats, signs: Floats) -> Floats:
        return np.column_stack([signs, features[:, self.free] * signs[:, None]])

    def _changes(self, features: Floats, signs: Floats, pulls: Floats) -> Floats:
        changes = np.zeros((len(signs), len(self.fit.theta)))
        gradients = pulls[:, None] * self._signed(features, signs) - self.mean_pull
        changes[:, np.append(0, self.free + 1)] = -gradients @ self.inverse
        return changes

    def at(self, features: Floats, signs: Floats, class_weights: Floats) -> Floats:
        margins = signs * (self.fit.theta[0] + features @ self.fit.beta)
        pulls = class_weights * self.shares.mean() * self.problem.loss.slope(margins)
        return self._changes(features, signs, pulls)

    @cached_property
    def angular_influence_of_rows(self) -> Floats:
        problem = self.problem
        pulls = problem.weights * self.shares.sum() / self.shares * self.slopes
        changes = (
            self._changes(problem.features[block], problem.signs[block], pulls[block])
            for block in row_blocks(problem.n_rows)
        )
        return np.concatenate([across(change, self.fit.beta) for change in changes])

    def turn_without(self, rows: Ints) -> float:
        """By a refit at the same λ."""
        problem, total = self.problem, self.shares.sum()
        weights = problem.weights * total / max(total - self.shares[rows].sum(), 1e-12)
        weights[rows] = 0
        return angle_degrees(
            self.fit.beta, descend(replace(problem, weights=weights), self.fit).beta
        )

    def with_point(self, features: Floats, sign: float, weight: float) -> Solution:
        """The fit of the n + 1 rows, at the same λ."""
        problem, total = self.problem, self.shares.sum()
        larger = replace(
            problem,
            features=np.vstack([problem.features, features]),
            signs=np.append(problem.signs, sign),
            weights=np.append(problem.weights, weight / problem.n_rows) * total / (total + 1),
        )
        # For a bounded loss, a fresh search might beat the clean one's minimum and blame the point.
        return descend(larger, self.fit)


@dataclass(frozen=True)
class RowEffect:
    row: int
    angle_degrees: float
    angular_influence: float


def affordable_refits(problem: TrainingProblem, budget: Budget) -> int:
    return int(budget.pick(0.2, 1, 5) * _REFIT_CELLS / problem.features.size)


def most_influential(
    linearisation: Linearisation, top: int, budget: Budget, among: Ints
) -> list[RowEffect]:
    """Refits without each of the likeliest rows, and ranks them by the true turn."""
    angular, affordable = (
        linearisation.angular_influence_of_rows,
        affordable_refits(linearisation.problem, budget),
    )
    ranked = among[np.argsort(-(angular * linearisation.shares)[among], kind="stable")]
    candidates = ranked[: max(top + 5, min(affordable, 1000))]
    effects: list[RowEffect] = []
    for row in candidates.tolist():
        if effects and budget.expired():
            break
        budget.progress(len(effects) / len(candidates), "refitting without each row")
        turn = linearisation.turn_without(np.array([row]))
        effects.append(RowEffect(row, turn, float(angular[row])))
    return sorted(effects, key=lambda effect: -effect.angle_degrees)[:top]


@dataclass(frozen=True)
class GroupEffect:
    rows: Ints
    angle_degrees: float
    alone_degrees: float


def groups_that_matter(
    question: Question, linearisation: Linearisation, among: Ints, budget: Budget
) -> list[GroupEffect]:
    """They share no rows, and the largest turn comes first. `among` are the rows to start from."""
    angular, effects = linearisation.angular_influence_of_rows, []
    count = int(np.clip(affordable_refits(question.problem, budget) // 2, 4, _MOST_SEEDS))
    for rows in _groups(question, _seeds(among, angular, question.distances), count):
        if budget.expired():
            break
        if (together := linearisation.turn_without(rows)) >= _LEAST_DEGREES:
            alone = linearisation.turn_without(rows[[np.argmax(angular[rows])]])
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
    rows, scale, signs = question.space.rows, question.space.scaling.scale, question.problem.signs
    peers = np.flatnonzero(signs == signs[seed])
    blocks = ((rows[peers[block]] - rows[seed]) / scale for block in row_blocks(len(peers)))
    distances = np.sqrt(np.concatenate([squared_lengths(block) for block in blocks]))
    nearest = np.argsort(distances)[: int(_LARGEST_SHARE * len(signs)) + 1]
    last, following = distances[nearest[:-1]], distances[nearest[1:]]
    fits = (last <= _ALIKE * question.distances[seed]) & (following > _SET_APART * last)
    size = np.flatnonzero(fits).max(initial=0) + 1
    return np.sort(peers[nearest[: size * (size > 1)]])
