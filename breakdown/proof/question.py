"""What is asked: how many bad rows of which kind break this problem's minimiser?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernel_factor import KernelFactor
from breakdown.model.kernels import squared_lengths
from breakdown.model.levels import Levels
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.space import Space
from breakdown.model.spec import ClassWeights, row_weights
from breakdown.proof.contamination import Arbitrary, Contamination
from breakdown.proof.criteria.angle import Angle
from breakdown.proof.criteria.base import Criterion, Trained
from breakdown.proof.limits import Probes

AngleMetric = Literal["euclidean", "covariance"]


def direction_of(problem: TrainingProblem, reference: Floats, metric: AngleMetric) -> Floats:
    """The unit vector w, so that a turn by 90° is β·w ≤ 0. Zero if there is none."""
    image = _metric_times(problem, reference, metric)
    length = np.linalg.norm(image)
    return image / length if length else image


def _metric_times(problem: TrainingProblem, beta: Floats, metric: AngleMetric) -> Floats:
    if metric == "euclidean":
        return beta
    scores = problem.features @ beta
    return (
        (problem.row_copies * (scores - problem.mean_of(scores)))
        @ problem.features
        / problem.n_rows
    )


@dataclass(frozen=True)
class Question:
    space: Space
    problem: TrainingProblem
    class_weights: ClassWeights
    fit: Solution
    """On the clean rows."""
    reference: Floats
    """The fit's coefficients, or the user's direction."""
    direction: Floats
    metric: AngleMetric = "euclidean"
    contamination: Contamination = field(default_factory=Arbitrary)
    criterion: Criterion = field(default_factory=Angle)
    levels: Levels | None = None
    """Standardised. Attacks keep new points to them; proofs cover every point all the same."""
    tolerance: float = 0.0
    """Limits must hold wherever no entry of the mean objective's gradient is larger than this."""

    def about(self, criterion: Criterion) -> "Question":
        """With this criterion, in a space that holds its half-space."""
        points = criterion.points_to_span(self) if self.problem.regularization else None
        return replace(self if points is None else self.spanning(points), criterion=criterion)

    def watching(self, criterion: Criterion) -> "Question":
        """With this criterion in this space, and without working out the rest again."""
        other = replace(self, criterion=criterion)
        of_criterion = ("criterion", "probes", "half_space")
        vars(other).update({k: v for k, v in vars(self).items() if k not in of_criterion})
        return other

    @cached_property
    def shares(self) -> Floats:
        """Of its class's weight, for one copy of each row: at most 1. A bad row keeps its share."""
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

    def error(self, theta: Floats) -> float:
        """On the clean rows."""
        weights = self.shares * self.problem.row_copies
        return float(np.average(self.problem.mistakes(theta), weights=weights))

    @property
    def right_angle(self) -> bool:
        return self.criterion == Angle()

    @cached_property
    def probes(self) -> Probes:
        return self.criterion.probes(self)

    @cached_property
    def half_space(self) -> Floats | None:
        return self.criterion.half_space(self)

    @property
    def normal(self) -> Floats:
        """Δ⁻ is normal·θ ≤ 0. Only for a criterion that is a half-space."""
        assert self.half_space is not None
        return self.half_space

    def broken(self, problem: TrainingProblem, theta: Floats) -> bool:
        return self.criterion.broken(self, Trained(problem, theta))

    @property
    def already_broken(self) -> bool:
        return self.broken(self.problem, self.fit.theta)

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

    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        """Of a linear model, for the standardised columns."""
        rotation = self.space.rotation
        if rotation is None:
            vectors = 1.0 * np.equal.outer(columns, np.arange(self.problem.dimension))
        else:
            vectors = rotation[list(columns)]
        outside = np.sqrt(np.abs(1 - squared_lengths(vectors)) + 1e-15) * self.has_outside
        return Probes(np.pad(vectors, ((0, 0), (1, 0))), outside)

    @property
    def has_outside(self) -> bool:
        """Whether a model can have a part f⊥ that the space does not hold."""
        rotation = self.space.rotation
        narrowed = rotation is not None and rotation.shape[1] < rotation.shape[0]
        # Under collinearity the model is defined within the space.
        narrowed = narrowed and self.space.collinearity is None
        return narrowed or isinstance(self.space.lift, KernelFactor)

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

    def spanning(self, inputs: Floats) -> "Question":
        """The same question, in a space that holds these new points too."""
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

    def with_true_angles(self) -> "Question":
        """A kernel's new coordinates vary over the clean rows, so a covariance feels them."""
        if self.metric == "euclidean":
            return self
        return replace(self, direction=direction_of(self.problem, self.reference, self.metric))

    def padded(self, solution: Solution) -> Solution:
        """A solution from the space that this one extends."""
        missing = self.problem.dimension - len(solution.beta)
        return replace(solution, theta=np.pad(solution.theta, (0, missing)))

    @cached_property
    def mean_input(self) -> Floats:
        scaling = self.space.scaling
        rows, problem = self.space.rows, self.problem
        return scaling.apply(rows.mean(axis=0) if problem.copies is None else problem.mean_of(rows))

    @cached_property
    def distances(self) -> Floats:
        """From each clean row to the mean row, among the standardised inputs."""
        squares = [squared_lengths(block - self.mean_input) for block in self.space.input_blocks()]
        return np.sqrt(np.concatenate(squares))

    @cached_property
    def column_sizes(self) -> Floats | None:
        """Of each coordinate over the clean rows. None unless those are a dense table's."""
        features = self.problem.features
        if self.has_outside or not isinstance(features, np.ndarray):
            return None
        return np.sqrt(
            np.einsum(
                "i,ij,ij->j", self.problem.row_copies / self.problem.n_rows, features, features
            )
        )

    @cached_property
    def radius(self) -> float:
        return self.contamination.radius(self.distances)

    @property
    def reaches_anywhere(self) -> bool:
        return self.contamination.places and self.radius == math.inf

    @cached_property
    def residual(self) -> float:
        return self.space.residual(self.problem.weights)

    @property
    def minority(self) -> int:
        positives = int(self.problem.row_copies @ (self.problem.signs > 0))
        return min(positives, self.problem.n_rows - positives)

    @property
    def most_provable(self) -> int:
        """The largest `rows_lower`: the proofs need both classes to remain."""
        return self.problem.n_rows + 1 if self.contamination.inserts else self.minority

    @cached_property
    def point_ball(self) -> tuple[Floats, float]:
        """The middle and the radius, in the space, of a ball that holds every new point."""
        space, kernel = self.space, self.space.kernel
        if kernel.type == "linear":
            return space.embed(self.mean_input), self.radius
        farthest = np.float64(np.linalg.norm(self.mean_input) + self.radius)
        with np.errstate(over="ignore"):
            length = float((farthest**2 + kernel.coef0) ** (kernel.degree / 2))
        return space.direction(-space.origin), 1.0 if kernel.type == "gaussian" else length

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
        return middle - reach, middle + reach
