"""The answer to a breakdown question: a proved lower bound and a witness."""

from collections.abc import Iterator
from dataclasses import dataclass

from breakdown.attack.confirm import Refit
from breakdown.attack.corruption import Corruption
from breakdown.attack.witness import witnesses
from breakdown.budget import Budget
from breakdown.duality import dual_floor
from breakdown.gap import Gap
from breakdown.problem import Solution
from breakdown.prover.search import Proof, prove
from breakdown.question import Question
from breakdown.solvers import solve


@dataclass(frozen=True)
class Bracket:
    gap: Gap
    proof: Proof
    witness: Refit
    certified_gap: float | None

    @property
    def rows_lower(self) -> int:
        return self.proof.rows_lower

    @property
    def rows_upper(self) -> int:
        return len(self.witness.corruption)


def find_bracket(gap: Gap, budget: Budget, tolerated: int | None = None) -> Bracket:
    """With a number of rows to tolerate, it stops once that is known to be safe or not."""
    question = gap.question
    if gap.already_broken:
        return Bracket(gap, Proof(0), Refit(question, Corruption(), gap.fit, True), None)

    search = witnesses(gap, budget.part(0.0, 0.4))
    witness = next(search)
    if tolerated is None:
        witness = _smallest(search, witness, 1)
    proof, upper = Proof(), len(witness.corruption)
    if tolerated is None or upper > tolerated:
        goal = upper if tolerated is None else tolerated + 1
        proof = prove(question, gap.fit, gap.minus, goal, budget.part(0.4, 1.0))
    if tolerated is not None and proof.rows_lower <= tolerated:
        witness = _smallest(search, witness, tolerated)

    if proof.rows_lower > len(witness.corruption):
        raise AssertionError("A witness is smaller than the proved bound.")
    if not question.problem.loss.convex:
        for theta in (proof.suspect, witness.solution.theta):
            gap = gap if theta is None else gap.improved_by(theta)
    return Bracket(gap, proof, witness, certified_gap(question, gap.fit, proof.floor))


def _smallest(search: Iterator[Refit], witness: Refit, enough: int) -> Refit:
    while len(witness.corruption) > enough and (found := next(search, None)) is not None:
        witness = found
    return witness


def certified_gap(question: Question, fit: Solution, floor: float | None) -> float | None:
    """From a tree's floor if the loss is bounded, and by duality if it is convex."""
    problem = question.problem
    if problem.loss.convex:
        slopes = solve(problem, fit, question.direction).slopes
        assert slopes is not None
        floor = dual_floor(problem, slopes, question.direction, question.residual)
    if floor is None or problem.regularization == 0:
        return None
    # The loss is never negative, so 0 is a floor too.
    return max(floor, 0.0) - problem.objective(fit.theta)
