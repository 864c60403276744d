"""A question about two classes, whose θ is one intercept and one vector of coefficients.

A `SparseQuestion` is about sparse rows, and its probes are sparse too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.hessian import covariance
from breakdown.model.kernels import KernelFactor
from breakdown.model.problem import BinaryProblem, Solution, degrees_of
from breakdown.model.sparse import (
    SparseProblem,
    SparseSpace,
    centred_where_full,
    squared,
    squared_lengths,
    with_entries,
)
from breakdown.model.spec import ClassWeights, row_weights
from breakdown.model.wald import Estimate
from breakdown.proof.limits import Probes
from breakdown.proof.question import AngleMetric, Boundary, Question, Trained

_ARCCOSINE_ROUNDING = 3e-6
"""In degrees. A cosine near 1 holds only half of an angle's digits."""


def direction_of(problem: BinaryProblem, reference: Floats, metric: AngleMetric) -> Floats:
    """The unit vector w, so that a turn by 90° is β·w ≤ 0. Zero if there is none."""
    image = _metric_times(problem, reference, metric)
    length = np.linalg.norm(image)
    return image / length if length else image


def _metric_times(problem: BinaryProblem, beta: Floats, metric: AngleMetric) -> Floats:
    if metric == "euclidean":
        return beta
    scores = problem.features @ beta
    return (
        (problem.row_copies * (scores - problem.mean_of(scores)))
        @ problem.features
        / problem.n_rows
    )


@dataclass(frozen=True)
class BinaryQuestion(Question):
    problem: BinaryProblem
    class_weights: ClassWeights
    reference: Floats
    """The fit's coefficients, or the user's direction."""
    direction: Floats
    metric: AngleMetric = "euclidean"
    mean_weight: float = 1.0
    """Of the user's rows. The problem's weights average 1, and a Wald test takes the user's."""

    def estimate(self, probe: Floats, model: Trained) -> Estimate:
        """For unpenalised logistic regression."""
        problem, doubt = model.problem, model.doubt
        assert isinstance(problem, BinaryProblem)
        variance = float(probe @ covariance(problem, model.theta, self.divisor(model)) @ probe)
        error, move = math.sqrt(max(variance, 1e-300) / self.mean_weight), 0.0
        if doubt.intercept or doubt.beta:
            move = min(doubt.of_rows(problem.features).max(), 100)
        # A row's curvature changes by at most a factor of e^δ when its margin moves by δ.
        return Estimate(float(probe @ model.theta), error, error_doubt=error * math.expm1(move / 2))

    def with_mean_weight(self, mean_weight: float) -> Self:
        return self if mean_weight == self.mean_weight else replace(self, mean_weight=mean_weight)

    def divisor(self, model: Trained) -> int:
        """The count of rows that the model's class weights were divided by."""
        clean, problem = self.problem, model.problem
        if problem.n_rows <= clean.n_rows:
            return problem.n_rows
        # Rows were inserted, so the first is still clean.
        return round(clean.n_rows * clean.weights[0] / problem.weights[0])

    @cached_property
    def shares(self) -> Floats:
        problem = self.problem
        each = problem.per_copy(problem.weights)
        shares = problem.n_rows * each / row_weights(problem.signs, self.class_weights)
        return np.where(np.abs(shares - 1) < 1e-14, 1.0, shares)

    def weights_as(self, signs: Floats) -> Floats:
        """cᵢ for one copy of each row, were these the labels."""
        return row_weights(signs, self.class_weights) * self.shares

    def totals_as(self, signs: Floats) -> Floats:
        """Likewise for all of each row's copies."""
        return self.weights_as(signs) * self.problem.row_copies

    @property
    def lightest(self) -> float:
        return min(self.class_weights) * float(self.shares.min())

    @property
    def normal(self) -> Floats:
        """Δ⁻ is normal·θ ≤ 0. Only for a criterion that is a half-space through 0."""
        assert self.half_space is not None
        return self.half_space

    @property
    def edge(self) -> Boundary:
        """Of Δ⁻, for a criterion that is any half-space."""
        assert self.boundary is not None
        return self.boundary

    def scores_at(self, inputs: Floats) -> Probes:
        space, vectors = self.space, np.ones((len(inputs), self.problem.dimension + 1))
        outside = np.zeros(len(inputs))
        for block in row_blocks(len(inputs)):
            rows = inputs[block]
            vectors[block, 1:] = features = space.embed(rows)
            if isinstance(space.lift, KernelFactor):
                whole = space.kernel.diagonal(rows)
                outside[block] = np.sqrt(np.abs(whole - squared_lengths(features)) + 1e-13 * whole)
            elif self.has_outside:
                lifted = (rows if space.lift is None else space.lift(rows)) - space.origin
                outside[block] = np.linalg.norm(lifted - space.coefficients(features), axis=1)
        return Probes(vectors, outside)

    def leads_at(self, inputs: Floats, classes: Ints) -> Probes:
        return self.scores_at(inputs).shifted(-self.cut).signed(2.0 * classes - 1)

    def predicted(self, leads: Probes, classes: Ints, model: Trained) -> Ints:
        best = leads.at(model.theta) + model.doubt.of(leads)
        # A score at the cut is the negative class.
        return np.where(classes, best > 0, best < 0).astype(np.int64)

    def problem_on(self, rows: Floats, labels: Ints, shares: Floats, copies: Ints) -> BinaryProblem:
        clean, signs, n = self.problem, 2.0 * labels - 1, int(copies.sum())
        return replace(
            clean,
            features=rows,
            signs=signs,
            weights=row_weights(signs, self.class_weights) * shares * copies / n,
            regularization=clean.regularization * (clean.n_rows / n),
            copies=None if clean.copies is None else copies,
        )

    @property
    def directions(self) -> Probes:
        return Probes(np.append(0, self.direction)[None], np.zeros(1))

    def angle_to(self, theta: Floats) -> float:
        return degrees_of(self.cosine(theta[1:]))

    def turns(self, model: Trained) -> tuple[Floats, Floats]:
        beta, doubt, turned = model.theta[1:], model.doubt, self.angle_to(model.theta)
        rounding = _ARCCOSINE_ROUNDING * (turned < 1)
        least, most = np.array([max(turned - rounding, 0.0)]), np.array([turned + rounding])
        if not doubt.beta:
            return least, most
        length = math.sqrt(max(float(beta @ self.metric_times(beta)), 1e-300))
        sine = doubt.beta * self.metric_stretch / length
        if self.metric == "covariance" and (sizes := self.column_sizes) is not None:
            sine = min(sine, float(doubt.each(len(beta)) @ sizes) / length)
        spread = math.degrees(math.asin(sine)) if sine < 1 else 180
        return least - spread * bool(beta.any()), most + spread

    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        rotation = self.space.rotation
        if rotation is None:
            vectors = 1.0 * np.equal.outer(columns, np.arange(self.problem.dimension))
        else:
            vectors = rotation[list(columns)]
        outside = np.sqrt(np.abs(1 - squared_lengths(vectors)) + 1e-15) * self.has_outside
        return Probes(np.pad(vectors, ((0, 0), (1, 0))), outside)

    def metric_times(self, beta: Floats) -> Floats:
        return _metric_times(self.problem, beta, self.metric)

    @cached_property
    def metric_stretch(self) -> float:
        """At least the length, in the angle's metric, of any unit vector."""
        if self.metric == "euclidean":
            return 1.0
        unseen = self.residual / self.lightest
        return math.sqrt(
            float(np.sum(self.problem.deviations(self.problem.features) ** 2)) + unseen
        )

    def cosine(self, beta: Floats) -> float:
        """Of the angle to the reference; 0 if either is constant."""
        own, other = (
            max(0.0, float(vector @ self.metric_times(vector))) for vector in (self.reference, beta)
        )
        if not (own and other):
            return 0.0
        share = float(beta @ self.direction / (self.reference @ self.direction))
        return share * math.sqrt(own / other)

    def spanning(self, inputs: Floats) -> Self:
        space = self.space.spanning(inputs)
        padding = (0, space.features.shape[1] - self.problem.dimension)
        if not padding[1]:
            return self
        wider = replace(
            self,
            space=space,
            problem=replace(self.problem, features=space.features),
            fit=replace(self.fit, theta=np.pad(self.fit.theta, padding)),
            reference=np.pad(self.reference, padding),
            direction=np.pad(self.direction, padding),
        )
        # At 90°, Δ⁻ is the half-space of the clean space's w, which the proofs rule out.
        return wider if self.right_angle else wider.with_true_angles()

    def with_true_angles(self) -> Self:
        """A kernel's new coordinates vary over the clean rows, so a covariance feels them."""
        if self.metric == "euclidean":
            return self
        return replace(self, direction=direction_of(self.problem, self.reference, self.metric))

    def padded(self, solution: Solution) -> Solution:
        """A solution from the space that this one extends."""
        missing = self.problem.dimension - len(solution.beta)
        return replace(solution, theta=np.pad(solution.theta, (0, missing)))

    @cached_property
    def residual(self) -> float:
        return self.space.residual(self.problem.weights)

    @cached_property
    def point_middle_outside(self) -> float:
        """The length of that middle's part that the space does not hold."""
        space = self.space
        if space.lift is None or not self.has_outside:
            return 0.0
        return float(np.linalg.norm(space.origin - space.coefficients(-self.point_ball[0])))

    @property
    def point_outside(self) -> float:
        """At least the length of a new point's part that the space does not hold."""
        return self.point_ball[1] + self.point_middle_outside if self.has_outside else 0.0

    def score_range(self, theta: Floats) -> tuple[float, float]:
        """Holds θ's score at every point that a bad row may take."""
        (point, radius), norm = self.point_ball, float(np.linalg.norm(theta[1:]))
        middle, reach = float(theta[0] + point @ theta[1:]), norm * radius if norm else 0.0
        ranges, space = self.ranges, self.space
        if ranges is None or space.kernel.type != "linear":
            return middle - reach, middle + reach
        inner = float(theta[0] + space.embed(ranges.middle) @ theta[1:])
        spread = float(np.abs(space.coefficients(theta[1:])) @ ranges.half_widths) * (1 + 1e-9)
        return max(middle - reach, inner - spread), min(middle + reach, inner + spread)


def signed_rows(rows: Any, signs: Floats) -> Any:
    if not sparse.issparse(rows):
        return rows * signs[:, None]
    return with_entries(rows, rows.data * np.repeat(signs, np.diff(rows.indptr)))


@dataclass(frozen=True)
class SparseProbes(Probes):
    vectors: Any

    def __len__(self) -> int:
        return len(self.outside)

    def __getitem__(self, places: Any) -> "SparseProbes":
        return SparseProbes(self.vectors[places], self.outside[places])

    def __neg__(self) -> "SparseProbes":
        return SparseProbes(-self.vectors, self.outside)

    def signed(self, signs: Floats) -> "SparseProbes":
        return SparseProbes(signed_rows(self.vectors, signs), self.outside)

    @cached_property
    def sizes(self) -> tuple[Floats, Floats]:
        intercept = 1.0 * (np.arange(self.vectors.shape[1]) == 0)
        return np.abs(self.vectors @ intercept), np.sqrt(squared(self.vectors) @ (1 - intercept))

    def dense(self) -> Floats:
        return self.vectors.toarray()


def _probes(vectors: Any) -> Probes:
    """A single one is as short as θ, and criteria take it for an array."""
    outside = np.zeros(vectors.shape[0])
    return (
        Probes(vectors.toarray(), outside) if len(outside) == 1 else SparseProbes(vectors, outside)
    )


@dataclass(frozen=True)
class SparseQuestion(BinaryQuestion):
    space: SparseSpace
    problem: SparseProblem

    def scores_at(self, inputs: Any) -> Probes:
        ones = sparse.csr_array(np.ones((inputs.shape[0], 1)))
        return _probes(sparse.hstack([ones, sparse.csr_array(inputs)], "csr"))

    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        size = self.problem.dimension
        return _probes(sparse.eye_array(size, size + 1, k=1, format="csr")[list(columns)])

    @cached_property
    def metric_stretch(self) -> float:
        if self.metric == "euclidean":
            return 1.0
        return float(np.sqrt(np.mean(self.problem.lengths**2)))

    @cached_property
    def distances(self) -> Floats:
        rows, centre = centred_where_full(self.problem.features)
        mean = self.mean_input - centre
        squares = squared_lengths(rows) - 2 * (rows @ mean) + mean @ mean
        return np.sqrt(np.maximum(squares, 0))

    def input_within(self, distance: float) -> Floats:
        """The nearest clean row, if that will do: the mean row has an entry in every column."""
        if self.distances.min() > distance:
            return self.mean_input
        return self.problem.features[[int(self.distances.argmin())]].toarray()[0]

    @cached_property
    def column_sizes(self) -> None:
        return None

    @property
    def longest_input(self) -> float:
        """Standardised rows would be centred."""
        centred = self.space.scaling.mean.any()
        return float((self.distances if centred else self.problem.lengths).max())
