"""The refit that a witness stands on. It owes the attack only a start."""

from dataclasses import dataclass

from breakdown.arrays import Floats
from breakdown.attack.witness import referee
from breakdown.budget import Budget
from breakdown.findings.refits import usual_doubt
from breakdown.model.classes import ClassFit, ClassProblem, pair_normals
from breakdown.proof.classes.corruption import ClassCorruption
from breakdown.proof.classes.criteria import EXACT, ClassCriterion
from breakdown.proof.classes.enclosure import class_doubt
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.limits import Doubt
from breakdown.solvers.classes import class_minimum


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
