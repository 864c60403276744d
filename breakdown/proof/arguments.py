"""What stops the arguments from applying to a question."""

import math

import numpy as np

from breakdown.model.sparse import SparseProblem
from breakdown.proof.balls.inequality import applies_to
from breakdown.proof.cells import plane
from breakdown.proof.question import Question
from breakdown.proof.region import box as centre

MOST_DIMENSIONS = 2500
_FEWEST_COLUMNS, _LEAST_HESSIAN_WORK = 200, 5e8
_UNBOUNDED = (
    "With an unbounded loss, one row that may lie anywhere can outweigh all the others. Use the "
    "`bounded` contamination"
)


def obstacle(question: Question) -> str | None:
    """Why no argument can prove anything about this model and contamination, with the cure."""
    if wants_balls(question):
        return f"{_UNBOUNDED}." if question.reaches_anywhere else None
    by_region = centre.obstacle(question)
    if by_region is None and question.problem.dimension <= MOST_DIMENSIONS:
        return None
    return tree_obstacle(question)


def tree_obstacle(question: Question) -> str | None:
    """Why no tree can prove anything about this model and contamination, with the cure."""
    problem, effect = question.problem, question.contamination.effect
    if effect is None:
        return (
            f"Nothing is proved under `{question.contamination.name}`. Use another contamination."
        )
    if problem.regularization == 0 and not plane.applies(question):
        return "Without a penalty nothing is proved for this model. Set `regularization` above 0."
    if problem.dimension > MOST_DIMENSIONS:
        return (
            f"The model has {problem.dimension:,} dimensions, and proofs stop at "
            f"{MOST_DIMENSIONS:,}. Use fewer columns."
        )
    unbounded_scores = math.isinf(question.score_range(np.ones(problem.dimension + 1))[1])
    if problem.loss.convex and unbounded_scores and effect.adds_point:
        return f"{_UNBOUNDED}, or a bounded loss such as `sigmoid`."
    return None


def hessian_work(question: Question) -> float:
    return question.problem.n_distinct * question.problem.dimension**2


def wants_balls(question: Question) -> bool:
    """Sparse rows have no other proof, and dense ones such as embeddings no other quick one."""
    problem = question.problem
    wide = problem.dimension > _FEWEST_COLUMNS and hessian_work(question) > _LEAST_HESSIAN_WORK
    return (wide or isinstance(problem, SparseProblem)) and applies_to(question)
