"""What is asked: how many bad rows of which kind break this problem's minimiser?

Jobs, searches and the checker know a model through `Question` alone. `binary.py` answers its
abstract methods for two classes, with dense or sparse rows, and `classes/question.py` for more.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.model.columns import Levels
from breakdown.model.kernels import KernelFactor, squared_lengths
from breakdown.model.problem import Solution, TrainingProblem
from breakdown.model.ranges import Ranges
from breakdown.model.space import Space
from breakdown.model.steps import Steps
from breakdown.model.wald import Estimate
from breakdown.proof.contamination import Arbitrary, Contamination
from breakdown.proof.limits import Doubt, Limits, Probes
from breakdown.proof.worst_rows import Suspects

AngleMetric = Literal["euclidean", "covariance"]
Pair = tuple[int, int]


class Boundary(NamedTuple):
    """Of the half-space normal·θ ≤ level."""

    normal: Floats
    """A unit vector."""
    level: float = 0.0
    """Only a threshold or a sign's value moves it from 0."""


@dataclass(frozen=True)
class Trained:
    """A model, with the rows that it was fitted on."""

    problem: TrainingProblem
    theta: Floats
    doubt: Doubt = Doubt()  # noqa: RUF009  It is frozen.
    fit: Solution | None = None
    """The solver's, if θ is its own. A regression's test then need not find its scores again."""


class Criterion(ABC):
    """What broken means: a quantity of the model, and the limit at which it breaks.

    It holds no coordinates, so it keeps its meaning when the question's space grows.
    """

    @property
    def is_right_angle(self) -> bool:
        return False

    @abstractmethod
    def probes(self, question: "Question") -> Probes:
        """The functions of θ that it looks at. `question.probes` keeps them."""

    @abstractmethod
    def slack(self, question: "Question", model: Trained) -> float:
        """Positive while the model is intact: the most that it can be within the model's doubt."""

    @abstractmethod
    def reading(self, question: "Question", model: Trained) -> tuple[float, float]:
        """The quantity in users' units, and its limit."""

    def broken(self, question: "Question", model: Trained) -> bool:
        return self.slack(question, model) <= 0

    def holds_within(self, question: "Question", limits: Limits) -> bool:
        """Whether every model within the limits is intact. By default, nothing is proved."""
        return False

    def boundary(self, question: "Question") -> Boundary | None:
        """If the broken models Δ⁻ of two classes are those on one side of a plane."""
        return None

    def points_to_span(self, question: "Question") -> Floats | None:
        """Standardised rows that the space should hold, so that the half-space lies in it."""
        return None

    def weakest_pair(self, question: "Question", theta: Floats) -> Pair | None:
        """Of several classes, the two whose boundary has given way most."""
        return None

    def gradient(self, question: "Question", model: Trained, softness: float) -> Floats:
        """For attacks: where a smoothed slack rises. `softness` is a distance between scores."""
        return question.probes.gradient(np.ones(1), model.theta)

    def soft_slack(self, question: "Question", model: Trained, softness: float) -> float:
        """For attacks: like the slack, but it changes with every small step."""
        return self.slack(question, model)


@dataclass(frozen=True)
class Question(ABC):
    space: Space
    problem: TrainingProblem
    fit: Solution
    """On the clean rows."""
    criterion: Criterion = field(kw_only=True)
    contamination: Contamination = field(default_factory=Arbitrary, kw_only=True)
    levels: Levels | None = field(default=None, kw_only=True)
    """Standardised. Attacks keep new points to them; proofs cover every point all the same."""
    tolerance: float = field(default=0.0, kw_only=True)
    """Limits must hold wherever no entry of the mean objective's gradient is larger than this."""
    steps: Steps | None = field(default=None, kw_only=True)
    """Limits must hold however these come out on the bad rows. Witnesses leave them frozen."""
    provable_units: float = field(default=math.inf, kw_only=True)
    """More bad rows or groups may change a step of training in a way that no proof covers."""
    absorbed: tuple[int, ...] = field(default=(), kw_only=True)
    """Rising: the table's features that fixed effects stand for. The problem leaves them out."""
    chosen: "Question | None" = field(default=None, kw_only=True)
    """For a search's other candidates: the clean choice, from whose fit every turn is taken."""

    @abstractmethod
    def scores_at(self, inputs: Floats) -> Probes:
        """Of standardised rows. With several classes, a score is the predicted class's lead."""

    @abstractmethod
    def leads_at(self, inputs: Floats, classes: Ints) -> Probes:
        """For each standardised row, the score of that class less the best of the others.

        Of two classes, it is how far the score lies on that class's side of the `cut`.
        """

    @abstractmethod
    def predicted(self, leads: Probes, classes: Ints, model: Trained) -> Ints:
        """The class of each row. One that may get its own within the model's doubt does."""

    @abstractmethod
    def coefficients_at(self, columns: Sequence[int]) -> Probes:
        """Of a linear model, for the standardised columns; of several classes, each in turn."""

    @property
    @abstractmethod
    def directions(self) -> Probes:
        """The model has turned by 90° once one of these is no longer positive."""

    @abstractmethod
    def turns(self, model: Trained) -> tuple[Floats, Floats]:
        """The least and the most that each of `directions` has turned, within the model's doubt."""

    @abstractmethod
    def angle_to(self, theta: Floats) -> float:
        """In degrees, with no allowance for doubt or rounding."""

    @property
    @abstractmethod
    def shares(self) -> Floats:
        """Of its class's weight, for one copy of each row: at most 1. A bad row keeps its share."""

    @abstractmethod
    def problem_on(
        self, rows: Floats, labels: Ints, shares: Floats, copies: Ints
    ) -> TrainingProblem:
        """What training solves on other rows of this space. C stays as it was, so λ moves."""

    def estimate(self, probe: Floats, model: Trained) -> Estimate:
        """For the Wald test of a·θ. By default there is no test."""
        return Estimate(math.nan, math.nan)

    def with_mean_weight(self, mean_weight: float) -> Self:
        """Of the user's rows, for a test that does not know their weights."""
        return self

    @property
    def uses_t(self) -> bool:
        """Whether that test takes Student's t, and not the normal distribution."""
        return False

    def column_of(self, place: int) -> int:
        """The problem's, for a place among the table's features."""
        return place - bisect_left(self.absorbed, place)

    def spanning(self, inputs: Floats) -> Self:
        """The same question, in a space that holds these new points too."""
        return self

    def with_true_angles(self) -> Self:
        """For a question whose space has grown."""
        return self

    def can_train_on(self, labels: Ints) -> bool:
        return len(labels) > 0

    def about(self, criterion: Criterion) -> Self:
        """With this criterion, in a space that holds its half-space."""
        points = criterion.points_to_span(self) if self.problem.regularization else None
        return replace(self if points is None else self.spanning(points), criterion=criterion)

    def watching(self, criterion: Criterion) -> Self:
        """With this criterion in this space, and without working out the rest again."""
        other = replace(self, criterion=criterion)
        of_criterion = ("criterion", "probes", "boundary")
        vars(other).update({k: v for k, v in vars(self).items() if k not in of_criterion})
        return other

    @property
    def several_classes(self) -> bool:
        return self.problem.n_classes > 2

    @property
    def cut(self) -> float:
        return self.problem.cut

    @property
    def right_angle(self) -> bool:
        return self.criterion.is_right_angle

    @cached_property
    def probes(self) -> Probes:
        return self.criterion.probes(self)

    @cached_property
    def boundary(self) -> Boundary | None:
        return None if self.several_classes else self.criterion.boundary(self)

    @property
    def half_space(self) -> Floats | None:
        """The boundary's normal if it passes through 0, as duality and targeted attacks need."""
        return None if self.boundary is None or self.boundary.level else self.boundary.normal

    def broken(self, problem: TrainingProblem, theta: Floats) -> bool:
        return self.criterion.broken(self, Trained(problem, theta))

    @property
    def clean(self) -> Trained:
        return Trained(self.problem, self.fit.theta, fit=self.fit)

    @property
    def already_broken(self) -> bool:
        return self.criterion.broken(self, self.clean)

    def clean_predictions(self, inputs: Floats) -> Ints:
        first = np.zeros(inputs.shape[0], np.int64)
        return self.predicted(self.leads_at(inputs, first), first, self.clean)

    def error(self, theta: Floats) -> float:
        """On the clean rows."""
        weights = self.shares * self.problem.row_copies
        return float(np.average(self.problem.mistakes(theta), weights=weights))

    @property
    def minority(self) -> int:
        return int(self.problem.counts.min())

    @cached_property
    def most_provable(self) -> int:
        """The largest `rows_lower`: the proofs need every class to remain.

        If every class does, it is one more than all the units that can go bad.
        """
        suspects, effect = self.suspects, self.contamination.effect
        if self.contamination.inserts:
            return self.problem.n_rows + 1
        swaps = effect is not None and effect.flips and not self.several_classes
        fewest: list[float] = [suspects.n_units + 1, self.provable_units + 1]
        for label in range(self.problem.n_classes):
            own = self.problem.labels == label
            if swaps and suspects.groups is not None and suspects.whole_groups:
                # The groups that take its rows away give it those of the other class.
                others = suspects.groups[~own & suspects.exposed]
                if np.isin(suspects.groups[own], others).any():
                    continue
            fewest.append(suspects.units_holding(own))
        return int(min(fewest))

    @property
    def most_safe_rows(self) -> int:
        """As the checkers count: the most that any proof can allow for."""
        return self.suspects.most_rows(self.most_provable - 1)

    @cached_property
    def suspects(self) -> Suspects:
        every_row = Suspects(self.problem.row_copies, self.problem.copies is not None)
        # An inserted point takes no row's place, so trusting rows cannot limit their number.
        return every_row if self.contamination.inserts else self.contamination.suspects(every_row)

    @property
    def has_outside(self) -> bool:
        """Whether a model can have a part f⊥ that the space does not hold."""
        rotation = self.space.rotation
        narrowed = rotation is not None and rotation.shape[1] < rotation.shape[0]
        # Under collinearity the model is defined within the space.
        narrowed = narrowed and self.space.collinearity is None
        return narrowed or isinstance(self.space.lift, KernelFactor)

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

    def input_within(self, distance: float) -> Floats:
        """A standardised row that is at most so far from the mean row."""
        return self.mean_input

    @cached_property
    def column_sizes(self) -> Floats | None:
        """Of each coordinate over the clean rows. None unless those are a dense table's."""
        if self.has_outside:
            return None
        features, shares = self.problem.features, self.problem.row_copies / self.problem.n_rows
        return np.sqrt(np.einsum("i,ij,ij->j", shares, features, features))

    @cached_property
    def ranges(self) -> Ranges | None:
        """Of the standardised inputs, if new points must keep within them."""
        space = self.space
        if self.contamination.keeps_ranges:
            return Ranges(*map(space.scaling.apply, Ranges.of(space.rows)))
        if self.contamination.places and space.transform is not None:
            # Wherever a row lies, the transform brings it between these.
            return Ranges(*space.scaling.apply(space.transform.ends))
        return None

    @cached_property
    def asked_radius(self) -> float:
        """The threat's own. It is infinite if only the `ranges` limit a new point."""
        return self.contamination.radius(self.distances)

    @cached_property
    def radius(self) -> float:
        """No bad row lies farther from the mean row."""
        if self.ranges is None:
            return self.asked_radius
        return min(self.asked_radius, self.ranges.farthest_from(self.mean_input) * (1 + 1e-9))

    @property
    def reaches_anywhere(self) -> bool:
        return self.contamination.places and self.radius == math.inf

    @cached_property
    def point_ball(self) -> tuple[Floats, float]:
        """The middle and the radius, in the space, of a ball that holds every new point."""
        space, kernel = self.space, self.space.kernel
        if kernel.type == "linear":
            ranges = self.ranges
            # A space that only spans the rows holds their mean, but not the middle of their box.
            if ranges is not None and not self.has_outside:
                radius = float(np.linalg.norm(ranges.half_widths)) * (1 + 1e-9)
                if radius < self.radius:
                    return space.embed(ranges.middle), radius
            return space.embed(self.mean_input), self.radius
        farthest = np.float64(np.linalg.norm(self.mean_input) + self.radius)
        with np.errstate(over="ignore"):
            length = float((farthest**2 + kernel.coef0) ** (kernel.degree / 2))
        return space.direction(-space.origin), 1.0 if kernel.type == "gaussian" else length


QuestionT = TypeVar("QuestionT", bound=Question)
