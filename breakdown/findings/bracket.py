"""The two ends of a bracket: the rows that are proved safe, and a witness that breaks the model."""

from dataclasses import dataclass, field

from breakdown.arrays import Floats
from breakdown.findings.gap import Gap
from breakdown.findings.refits import Refit
from breakdown.model.problem import Solution
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.corruption import Corruption
from breakdown.proof.duality import dual_floor
from breakdown.proof.grounds import Grounds
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.solvers import solve


@dataclass(frozen=True)
class LowerBound:
    rows_lower: int = 1
    grounds: list[Grounds] = field(default_factory=list)
    """For `rows_lower` − 1 rows."""
    floor: float | None = None
    """From a tree of boxes. For a bounded loss, it is a lower bound on the objective over Δ⁻."""
    suspect: Floats | None = None
    """Where that floor was lowest: a good start for a search of Δ⁻."""
    culprit: Corruption | None = None
    """Rows that a proof by exhaustion found to break the model."""
    limits: Limits | None = field(default=None, compare=False)
    """What the checker made of the grounds, if that is at hand."""


@dataclass(frozen=True)
class Bracket:
    question: Question
    bound: LowerBound
    witness: Refit | None
    gap: Gap | None = None
    """Only at 90°, as is the certified gap."""
    certified_gap: float | None = None
    relaxed: Refit | None = None
    """A smaller witness, whose points could not be rows."""

    @property
    def rows_lower(self) -> int:
        return self.bound.rows_lower

    @property
    def rows_upper(self) -> int | None:
        return None if self.witness is None else len(self.witness.corruption)


def certified_gap(question: BinaryQuestion, fit: Solution, floor: float | None) -> float | None:
    """From a tree's floor if the loss is bounded, and by duality if it is convex."""
    problem = question.problem
    if problem.loss.convex:
        slopes = solve(problem, fit, question.normal).slopes
        assert slopes is not None
        floor = dual_floor(problem, slopes, question.normal, question.residual)
    if floor is None or problem.regularization == 0:
        return None
    # The loss is never negative, so 0 is a floor too.
    return max(floor, 0.0) - problem.objective(fit.theta)
