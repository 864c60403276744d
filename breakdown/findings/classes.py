"""The refit that a witness stands on. It owes the attack only a start."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from breakdown.arrays import Bools, Floats
from breakdown.budget import Budget
from breakdown.findings.refits import referee, usual_doubt
from breakdown.model.classes import ClassFit, ClassProblem, pair_normals, runners_up
from breakdown.proof import grounds as binary
from breakdown.proof.classes import region
from breakdown.proof.classes.corruption import ClassCorruption
from breakdown.proof.classes.criteria import EXACT, ClassCriterion, Kept, Turn
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.classes.grounds import ClassGrounds, checked_limits
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.classes.refits import Refitter
from breakdown.proof.limits import Doubt
from breakdown.solvers.classes import class_descent, class_minimum
from breakdown.solvers.softmax import CLOSE


@dataclass(frozen=True)
class ClassRefit:
    corruption: ClassCorruption
    problem: ClassProblem
    fit: ClassFit
    doubt: Doubt = EXACT
    proved: bool = True
    """Every minimiser is within the doubt. Otherwise that is the solver's word."""

    @classmethod
    def unchanged(cls, question: ClassQuestion) -> "ClassRefit":
        fit, convex = question.fit, question.problem.loss.convex
        return cls(ClassCorruption.of(), question.problem, fit, proved=convex)

    def breaks(self, criterion: ClassCriterion) -> bool:
        return criterion.broken(self.fit.theta, self.doubt)


def settle(
    question: ClassQuestion, corruption: ClassCorruption, start: Floats, budget: Budget
) -> ClassRefit | None:
    """None if the rows are not permitted, or leave no fit to be sure of."""
    if not corruption.permitted(question):
        return None
    problem = corruption.applied(question)
    # Under a bounded loss, the clean fit's basin may still be the best.
    fit = class_minimum(problem, referee(budget), start, question.fit.theta)
    if (doubt := class_doubt(problem, fit)) is not None:
        has_directions = bool(pair_normals(fit.theta[:, 1:]).any(axis=1).all())
        return ClassRefit(corruption, problem, fit, doubt, has_directions)
    if not _trusted(problem, fit):
        return None
    doubt = usual_doubt(fit.theta, question.geometry.column_sizes)
    return ClassRefit(corruption, problem, fit, doubt, False)


def _trusted(problem: ClassProblem, fit: ClassFit) -> bool:
    """Whether to take the solver's word, where duality gives none."""
    if not problem.regularization and problem.loss.never_zero:
        return False
    has_ridge = problem.regularization > 0 and problem.l1_ratio < 1
    return not problem.loss.convex or (fit.converged and not has_ridge)


@dataclass(frozen=True)
class ClassBracket:
    rows_lower: int = 1
    witness: ClassRefit | None = None
    grounds: list[ClassGrounds] = field(default_factory=list)
    """For `rows_lower` − 1 rows."""
    relaxed: ClassRefit | None = None
    """A smaller witness, whose points could not be rows."""

    @property
    def rows_upper(self) -> int | None:
        return None if self.witness is None else len(self.witness.corruption)


def worst_of(metric: Kept, refits: Sequence[ClassRefit]) -> tuple[float, ClassRefit]:
    """The lowest value that a refit surely has, and the first such refit."""
    values = [metric.value(refit.fit.theta, refit.doubt) for refit in refits]
    return min(values), refits[int(np.argmin(values))]


@dataclass(frozen=True)
class Ranges:
    """Shown or proved. The coefficients are classes × standardised columns."""

    angle_degrees: float
    coefficients: tuple[Floats, Floats]
    metrics: dict[str, float]
    predictions: Bools
    """Those that are shown to change, or proved not to."""


def shown_by(
    question: ClassQuestion, metrics: dict[str, Kept], refits: Sequence[ClassRefit]
) -> Ranges:
    """The first refit is the clean fit."""
    turn, thetas = Turn(question.fit.theta), [refit.fit.theta for refit in refits]
    values = [question.space.coefficients(theta[:, 1:]) for theta in thetas]
    lost = [metrics["agreement"].lost(refit.fit.theta, refit.doubt) for refit in refits]
    return Ranges(
        max(map(turn.reading, thetas[1:]), default=0.0),
        (np.min(values, axis=0), np.max(values, axis=0)),
        {name: worst_of(metric, refits)[0] for name, metric in metrics.items()},
        np.any(lost, axis=0),
    )


def proved_by(
    question: ClassQuestion, metrics: dict[str, Kept], limits: ClassLimits
) -> tuple[Ranges, tuple[Floats, Floats]]:
    """With the limits on each prediction's lead."""
    theta, vectors, rows = question.fit.theta, question.coefficient_vectors, metrics["agreement"]
    lows, highs = (
        side
        * np.array(
            [limits.least(side * vectors, np.full(len(vectors), k)) for k in range(len(theta))]
        )
        for side in (1, -1)
    )
    least = limits.leads(rows.vectors, rows.classes)
    rivals = runners_up(rows.vectors @ theta.T, rows.classes)
    floors = {name: metric.floor(limits) for name, metric in metrics.items()}
    proved = Ranges(float(limits.turns().max()), (lows, highs), floors, least > 0)
    return proved, (least, -limits.least(rows.vectors, rivals, rows.classes))


def refitter(question: ClassQuestion) -> Refitter:
    return partial(class_descent, before=question.problem, start=question.fit, tolerance=CLOSE)


def limits_of(question: ClassQuestion, rows: int, grounds: list[ClassGrounds]) -> ClassLimits:
    return checked_limits(question, rows, grounds, refitter(question))


def obstacle(question: ClassQuestion) -> str | None:
    """Why nothing but refitting every set can prove anything here, with the cure."""
    if question.problem.multinomial:
        return region.obstacle(question)
    return binary.obstacle(question.geometry)
