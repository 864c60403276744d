"""What the balls need of a question, whatever the number of bad rows."""

from dataclasses import dataclass, fields

from breakdown.model.losses import SQUARE
from breakdown.model.sparse import SparseProblem
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.sparse.lines import LEAST_MARGIN
from breakdown.proof.sparse.overlaps import Overlaps
from breakdown.proof.sparse.question import signed_rows

MOST_PRODUCTS = 1e10


def applies_to(question: Question) -> bool:
    """The rows may be dense, but the space must hold every model."""
    problem = question.problem
    whole = question.space.lift is None and not question.has_outside
    return whole and problem.loss.convex and problem.ridge > 0 and not problem.lasso


@dataclass(frozen=True)
class Setting:
    question: Question
    problem: SparseProblem
    overlaps: Overlaps
    """Of the rows times their labels: only the square loss can pull a row either way."""
    products: float
    """How many products of two entries any overlaps may take."""

    @classmethod
    def of(cls, question: Question, products: float) -> "Setting":
        given = question.problem
        if not applies_to(question):
            raise InvalidProof("Balls need a linear model, a convex loss and a ridge alone.")
        if not 0 <= products <= MOST_PRODUCTS:
            raise InvalidProof("The work is out of range.")
        if not given.loss.lipschitz and given.margins(question.fit.theta).min() < LEAST_MARGIN:
            raise InvalidProof("A row is too far on the wrong side.")
        problem = SparseProblem(**{each.name: getattr(given, each.name) for each in fields(given)})
        rows = problem.features
        signed = abs(rows) if problem.loss.shape == SQUARE else signed_rows(rows, problem.signs)
        return cls(question, problem, Overlaps(signed, products), products)
