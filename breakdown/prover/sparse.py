"""Where the proof by balls is tried, and how much work it may do."""

import time

from breakdown.budget import Budget
from breakdown.model.sparse import SparseProblem
from breakdown.proof.arguments import hessian_work, wants_balls
from breakdown.proof.question import Question

_PASSES_OVER_THE_PROBES = 3


def affords_a_tree(question: Question, budget: Budget) -> bool:
    """Each of its boxes forms a Hessian several times."""
    return not wants_balls(question) or hessian_work(question) <= budget.pick(0, 2e9, 2e10)


def products_for(budget: Budget) -> float:
    return budget.pick(1e8, 1e9, 4e9)


def rivals_for(question: Question, budget: Budget) -> tuple[int, int]:
    """As many as the effort buys, and as the time limit leaves: nothing can stop a checker."""
    problem = question.problem
    each = (1.5e-8 if isinstance(problem, SparseProblem) else 1e-9) * problem.features.size
    each += 2e-4 + 1.2e-7 * (problem.n_rows + problem.dimension)
    # The rest of a large table's job is slow in any case.
    seconds = budget.pick(3.0, 20.0, 200.0) * min(max(1, problem.features.size / 1e6), 5)
    left = min(seconds, (budget.deadline - time.monotonic()) / _PASSES_OVER_THE_PROBES)
    return max(1, int(seconds / each)), max(1, int(left / each))
