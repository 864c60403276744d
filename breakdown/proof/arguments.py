"""What an argument is, and every argument that there is.

Each turns untrusted hints into limits on every minimiser. `grounds.py` lists them all.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, cast

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.steps import Part
from breakdown.proof import enclosure
from breakdown.proof.balls import inequality
from breakdown.proof.balls.inequality import applies_to
from breakdown.proof.balls.limits import checked_balls
from breakdown.proof.binary import BinaryQuestion, SparseQuestion
from breakdown.proof.boxes import check as tree
from breakdown.proof.boxes import claim
from breakdown.proof.cells import plane, terms
from breakdown.proof.cells.cover import checked_cover
from breakdown.proof.cells.variance import WaldBoundary
from breakdown.proof.classes import region as softmax_region
from breakdown.proof.classes.gap import PairGaps, has_gap
from breakdown.proof.classes.question import ClassQuestion, SideLimits
from breakdown.proof.hints import in_range, unpacked
from breakdown.proof.limits import Limits, Loosest, Probes
from breakdown.proof.question import Question, QuestionT
from breakdown.proof.refits import Refitter, checked_refits
from breakdown.proof.region import box
from breakdown.proof.region.certificate import RegionCertificate
from breakdown.proof.region.region import checked_region
from breakdown.proof.regression.errors import limits_of
from breakdown.proof.regression.hat import Hat
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.regression.sorting import Cells, SortedLimits, sorting_obstacle
from breakdown.proof.regret.count import checked_regret
from breakdown.proof.regret.mixes import checked_mixes
from breakdown.proof.rigour import InvalidProof, effect_of, require_every_class
from breakdown.proof.steps.allowance import ALLOWED, allowance_obstacle
from breakdown.proof.steps.drift import centred_levels_obstacle, step_obstacle
from breakdown.proof.steps.shares import has_opposite_weights
from breakdown.proof.stopping import takes_a_tolerance

Hints = dict[str, Any]
"""As they are stored in a certificate. A wrong hint gives looser limits, or `InvalidProof`."""

_MOST_DIMENSIONS, _MOST_PRODUCTS = 2500, 1e10
_ABOUT_A_FIXED_ORIGIN = frozenset({Part.WEIGHTS, Part.SCALES, Part.FILLS, Part.LEVELS})
_NO_PENALTY = "Without a penalty nothing is proved for this model. Set `regularization` above 0."
_UNBOUNDED = (
    "With an unbounded loss, one row that may lie anywhere can outweigh all the others. Use the "
    "`bounded` contamination"
)


class Argument(ABC, Generic[QuestionT]):
    """A subclass states `takes`, `_obstacle` and `_limits`. Callers use `obstacle` and `check`."""

    name: ClassVar[str]
    """The `method` in a certificate, and the name of its search."""
    criterion_only: ClassVar[bool] = False
    """It shows that the question's criterion holds, and gives a guarantee no limits."""
    counts_only: ClassVar[bool] = False
    """It bounds only how many of some rows are lost, so a user is still told of obstacles."""
    exhaustive: ClassVar[bool] = False
    """It tries every set of bad rows, so its limits are exact but only a few rows are in reach."""
    exact: ClassVar[bool] = False
    """Some bad rows reach its limits, so a search for the most safe rows goes to the last one."""
    allows_for: ClassVar[frozenset[Part]] = frozenset()
    """What steps may change. An argument proves nothing where they can change anything else."""

    def obstacle(self, question: Question) -> str | None:
        """Why it can prove nothing about this question, with the cure if there is one."""
        if not self.takes(question):
            return f"The argument `{self.name}` is not about this kind of model."
        if question.contamination.effect is None:
            name = question.contamination.name
            return f"Nothing is proved under `{name}`. Use another contamination."
        return self._obstacle(cast(QuestionT, question)) or step_obstacle(question, self.allows_for)

    def check(self, question: Question, rows: int, hints: Hints, refit: Refitter) -> Limits:
        """Limits that hold after any number of bad rows up to `rows`. Raises `InvalidProof`."""
        if reason := self.obstacle(question):
            raise InvalidProof(reason)
        require_every_class(question, rows)
        try:
            return self._limits(cast(QuestionT, question), rows, hints, refit)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InvalidProof(f"The hints are malformed: {error}") from error

    @abstractmethod
    def takes(self, question: Question) -> bool:
        """Whether it is about this type of question at all."""

    @abstractmethod
    def _obstacle(self, question: QuestionT) -> str | None:
        """For a question that it takes, under a contamination that states its effect."""

    @abstractmethod
    def _limits(self, question: QuestionT, rows: int, hints: Hints, refit: Refitter) -> Limits:
        """For a question with no obstacle."""


class ByRefits(Argument[Question]):
    """Every set of flipped or dropped rows is refitted. Its one hint is whether to use batches."""

    name, exhaustive = "refits", True
    allows_for = frozenset({Part.WEIGHTS, Part.SCALES, Part.CENTRES, Part.FILLS})

    def takes(self, question: Question) -> bool:
        return True

    def _obstacle(self, question: Question) -> str | None:
        if not question.problem.loss.convex:
            return "With a loss that is not convex, a refit may be only a local minimum."
        if question.contamination.edit is None or question.contamination.places:
            return "New points and outcomes are too many to refit them all."
        if isinstance(question, RegressionQuestion):
            return None
        return enclosure.loss_obstacle(question.problem.loss)

    def _limits(self, question: Question, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return checked_refits(question, rows, refit, hints.get("in_batches") is True)


class ByBalls(Argument[BinaryQuestion]):
    """Balls about the fit. It forms no matrix of columns by columns, so rows may be sparse."""

    name, allows_for = "balls", _ABOUT_A_FIXED_ORIGIN

    def takes(self, question: Question) -> bool:
        return isinstance(question, BinaryQuestion)

    def _obstacle(self, question: BinaryQuestion) -> str | None:
        if question.problem.regularization == 0:
            return _NO_PENALTY
        if question.problem.loss.convex and (
            reason := inequality.loss_obstacle(question.problem.loss)
        ):
            return reason
        if not applies_to(question):
            return "Balls need a linear model, a convex loss and a ridge alone."
        if question.reaches_anywhere:
            return f"{_UNBOUNDED}."
        if question.problem.copies is not None:
            return "Balls need each copy as a row."
        return None

    def _limits(self, question: BinaryQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return checked_balls(question, rows, **hints)


class ByRegret(Argument[Question]):
    """A count of the training rows that are lost. It needs no box, so it never fails suddenly."""

    name, counts_only = "regret", True
    allows_for = frozenset(Part) - {Part.PENALTY}

    def takes(self, question: Question) -> bool:
        return isinstance(question, BinaryQuestion | ClassQuestion)

    def _obstacle(self, question: Question) -> str | None:
        problem = question.problem
        if problem.regularization == 0:
            return _NO_PENALTY
        if not problem.loss.convex:
            return "A count by regrets needs a convex loss."
        if question.contamination.places and question.point_ball[1] == math.inf:
            return f"{_UNBOUNDED}."
        if question.tolerance and not takes_a_tolerance(question):
            return "For this model, no proof covers a solver's tolerance."
        if not problem.has_intercept and (reason := step_obstacle(question, _ABOUT_A_FIXED_ORIGIN)):
            return reason
        return inequality.loss_obstacle(problem.loss)

    def _limits(self, question: Question, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return checked_regret(question, rows, **hints)


class ByMixes(ByRegret):
    """The same for any rows, each of which is taken as a mix of training rows."""

    name, allows_for = "mixes", _ABOUT_A_FIXED_ORIGIN

    def takes(self, question: Question) -> bool:
        is_multinomial = isinstance(question, ClassQuestion) and question.problem.multinomial
        return is_multinomial or isinstance(question, BinaryQuestion)

    def _obstacle(self, question: Question) -> str | None:
        if question.problem.l1_ratio == 1 or question.has_outside:
            return "Mixes need a ridge, and a space that holds every model."
        return super()._obstacle(question)

    def _limits(self, question: Question, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return checked_mixes(question, rows, **hints)


class _Dense(Argument[BinaryQuestion]):
    """It forms matrices of columns by columns."""

    def takes(self, question: Question) -> bool:
        return isinstance(question, BinaryQuestion) and not isinstance(question, SparseQuestion)


def _too_wide(question: BinaryQuestion) -> str | None:
    if question.problem.dimension <= _MOST_DIMENSIONS:
        return None
    return (
        f"The model has {question.problem.dimension:,} dimensions, and proofs stop at "
        f"{_MOST_DIMENSIONS:,}. Use fewer columns."
    )


def _unconfined(question: BinaryQuestion) -> str | None:
    """Why the penalty does not keep every minimiser in a ball, from which branching could start."""
    problem = question.problem
    if problem.regularization == 0:
        return _NO_PENALTY
    unbounded_scores = math.isinf(question.score_range(np.ones(problem.dimension + 1))[1])
    if problem.loss.convex and unbounded_scores and effect_of(question).adds_point:
        return f"{_UNBOUNDED}, or a bounded loss such as `sigmoid`."
    return None


class ByRegion(_Dense):
    """An interval for each row's margin, which implies narrower ones. The loss is convex."""

    name, allows_for = "region", frozenset(Part) - {Part.PENALTY}

    def _obstacle(self, question: BinaryQuestion) -> str | None:
        return box.obstacle(question) or _too_wide(question) or centred_levels_obstacle(question)

    def _limits(self, question: BinaryQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        if "by_rising_class" not in hints:
            return checked_region(question, rows, RegionCertificate.from_json(hints))
        if not has_opposite_weights(question):
            raise InvalidProof("Both classes' weights may rise, or neither.")
        cases = zip((0, 1), map(RegionCertificate.from_json, hints["by_rising_class"]), strict=True)
        return Loosest([checked_region(question, rows, each, rising) for rising, each in cases])


class ByCover(_Dense):
    """Ellipsoids that together hold every minimiser. It takes any loss and any penalty."""

    name, allows_for = "cover", ALLOWED

    def _obstacle(self, question: BinaryQuestion) -> str | None:
        of_loss = terms.loss_obstacle(question.problem.loss)
        reason = of_loss or _unconfined(question) or _too_wide(question)
        if reason is None and not question.problem.free_intercept:
            return (
                "With this loss and penalty, such a proof needs a free intercept. Set "
                "`fit_intercept` to true, and leave `intercept_scaling` out."
            )
        return reason or allowance_obstacle(question, by_slopes=True)

    def _limits(self, question: BinaryQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return checked_cover(question, rows, hints)


@dataclass(frozen=True)
class _OutsideHalfSpace(Limits):
    """All that is known is whether a minimiser can lie in the criterion's half-space, Δ⁻."""

    probe: Probes
    ruled_out: bool
    floor: float | None = None

    def stays_positive(self, probe: Probes) -> bool:
        parts = ((one.linear.vectors, one.offsets, one.outside) for one in (probe, self.probe))
        return self.ruled_out and all(map(np.array_equal, *parts))

    @property
    def broken_floor(self) -> float | None:
        return self.floor


@dataclass(frozen=True)
class _Significant(Limits):
    """All that is known is that every minimiser passes one Wald test."""

    test: WaldBoundary

    def least_with_error(self, probe: Floats, times: float) -> float:
        passes = np.array_equal(probe, self.test.vector) and times >= -self.test.critical
        return math.ulp(0) if passes else -math.inf


def _no_half_space(question: BinaryQuestion, or_test: bool = False) -> str | None:
    if not (tree.coverable(question) or (or_test and WaldBoundary.of(question))):
        return "This criterion's broken models are not a half-space."
    if question.tolerance:
        return "A half-space is ruled out for minimisers only, and not for fits near them."
    return None


class ByBoxes(_Dense):
    """A tree of boxes that covers Δ⁻, with a floor on each."""

    name, criterion_only, allows_for = "boxes", True, ALLOWED

    def _obstacle(self, question: BinaryQuestion) -> str | None:
        of_loss = claim.loss_obstacle(question.problem.loss)
        reason = of_loss or _no_half_space(question) or _unconfined(question) or _too_wide(question)
        return reason or allowance_obstacle(question, by_slopes=False)

    def _limits(self, question: BinaryQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        rows_lower, floor = tree.check(question, tree.Certificate.from_json(hints))
        # With a convex loss the floor is of a derivative, and says nothing of the objective.
        of_objective = None if question.problem.loss.convex else floor
        return _OutsideHalfSpace(question.probes, rows < rows_lower, of_objective)


class ByPlane(_Dense):
    """Ellipsoids on Δ⁻'s plane, or round a failed Wald test, for a convex loss with any penalty."""

    name, criterion_only, allows_for = "plane", True, ALLOWED

    def _obstacle(self, question: BinaryQuestion) -> str | None:
        of_loss = terms.loss_obstacle(question.problem.loss)
        if reason := of_loss or _no_half_space(question, or_test=True) or _too_wide(question):
            return reason
        if WaldBoundary.of(question) and (reason := step_obstacle(question, ())):
            return reason
        if not plane.applies(question):
            return (
                "A proof on the plane needs a convex loss, a free intercept, and bad rows that "
                "stay within a radius and within the space."
            )
        return allowance_obstacle(question, by_slopes=True)

    def _limits(self, question: BinaryQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        rows_lower = plane.check_plane(question, plane.PlaneCertificate.from_json(hints))
        if test := WaldBoundary.of(question):
            return _Significant(test) if rows < rows_lower else Limits()
        return _OutsideHalfSpace(question.probes, rows < rows_lower)


class ByHat(Argument[RegressionQuestion]):
    """For a regression: intervals on the bad rows' residuals, through the hat matrix."""

    name = "hat"

    def takes(self, question: Question) -> bool:
        return isinstance(question, RegressionQuestion)

    def _obstacle(self, question: RegressionQuestion) -> str | None:
        if question.contamination.places:
            return "For a regression nothing is proved about new points."
        return None

    def _limits(
        self, question: RegressionQuestion, rows: int, hints: Hints, refit: Refitter
    ) -> Limits:
        hat = Hat.of(question, in_range(hints["products"], _MOST_PRODUCTS), hints["layout"])
        return limits_of(hat, question.suspects.units_within(rows))


class BySorting(Argument[RegressionQuestion]):
    """For saturated least squares under drops: each cell loses its extremes. It needs no hints."""

    name, exact = "sorting", True

    def takes(self, question: Question) -> bool:
        return isinstance(question, RegressionQuestion)

    def _obstacle(self, question: RegressionQuestion) -> str | None:
        return sorting_obstacle(question)

    def _limits(
        self, question: RegressionQuestion, rows: int, hints: Hints, refit: Refitter
    ) -> Limits:
        return SortedLimits(Cells.of(question), min(rows, question.problem.n_rows))


def _numbers(hint: str) -> Floats:
    if not np.isfinite(values := unpacked(hint)).all():
        raise InvalidProof("A number in the certificate is out of range.")
    return values


class _Multinomial(Argument[ClassQuestion]):
    def takes(self, question: Question) -> bool:
        return isinstance(question, ClassQuestion) and question.problem.multinomial


class BySoftmaxRegion(_Multinomial):
    """As `region`, with an interval for each row and each pair of classes."""

    name, allows_for = "softmax_region", _ABOUT_A_FIXED_ORIGIN

    def _obstacle(self, question: ClassQuestion) -> str | None:
        return softmax_region.obstacle(question)

    def _limits(self, question: ClassQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        halves, counts_jointly = _numbers(hints["box"]), hints.get("counts_jointly") is True
        return softmax_region.checked_region(question, rows, halves, counts_jointly)


class ByPairGaps(_Multinomial):
    """By duality, no pair's βⱼ − βₖ can turn by 90°. It bounds nothing else."""

    name, criterion_only = "pair_gaps", True
    allows_for = frozenset({Part.WEIGHTS, Part.SCALES, Part.LEVELS})

    def _obstacle(self, question: ClassQuestion) -> str | None:
        if question.right_angle and has_gap(question):
            return None
        return "A pair's gap rules out a right angle only, under a ridge and within a radius."

    def _limits(self, question: ClassQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        return PairGaps(question, rows, _numbers(hints["splits"]))


class BySides(Argument[ClassQuestion]):
    """For one against the rest: each class has a proof of its own, as a model of two classes."""

    name, allows_for = "sides", _ABOUT_A_FIXED_ORIGIN | {Part.CENTRES}
    _OF_ONE: ClassVar = {argument.name: argument for argument in (ByCover(), ByRegion())}

    def takes(self, question: Question) -> bool:
        return isinstance(question, ClassQuestion) and not question.problem.multinomial

    def _obstacle(self, question: ClassQuestion) -> str | None:
        reasons = [argument.obstacle(question.side(0)) for argument in self._OF_ONE.values()]
        return reasons[0] if all(reasons) else None

    def _limits(self, question: ClassQuestion, rows: int, hints: Hints, refit: Refitter) -> Limits:
        sides = zip(range(question.problem.n_classes), hints["sides"], strict=True)
        limits = [
            self._OF_ONE[one["method"]].check(question.side(place), rows, one["hints"], refit)
            for place, one in sides
        ]
        return SideLimits(question, limits)
