"""Bad rows that separate the classes, and so leave an unpenalised model with no fit at all."""

from dataclasses import replace

import numpy as np

from breakdown.budget import Budget
from breakdown.findings.refits import Refit, confirm_separation
from breakdown.proof.binary import Question
from breakdown.proof.changes import Point
from breakdown.proof.corruption import Corruption
from breakdown.proof.question import AnyQuestion
from breakdown.solvers.fitting import exact_columns

_MOST_CELLS = 400_000


def separating_witness(question: AnyQuestion, most: int, budget: Budget) -> Refit | None:
    """The rows on the wrong side of the best hyperplane found, if they are at most `most`."""
    problem = question.problem
    if not isinstance(question, Question) or problem.regularization or not problem.loss.never_zero:
        return None
    if question.contamination.inserts or problem.features.size > _MOST_CELLS:
        return None
    # Imported late: most fits are penalised and never ask.
    from breakdown.separation.design import Design
    from breakdown.separation.upper_bounds import approximate_counts

    space, signs = question.space, question.problem.signs
    design = Design.of(exact_columns(space, space.rows), signs)
    copies, clean = question.problem.row_copies, Corruption.on(question)
    design = replace(design, weights=np.bincount(design.places, copies).astype(np.int64))
    reached = approximate_counts(design, Budget("quick", budget.seed, budget.deadline)).values()
    removed = min((each.overlap for each in reached), key=lambda removal: removal.count).removed
    wrong = np.flatnonzero(removed[design.places])
    if not 0 < copies[wrong].sum() <= most or question.contamination.edit is None:
        return None
    corruption = clean.adding(wrong, question.contamination.edit, copies[wrong])
    if not corruption.permitted(question):
        # A copy of a row that is on its right side does as well as a flip.
        row = int(np.argmin(np.where(removed[design.places], np.inf, question.distances)))
        inputs = space.scaling.apply(space.rows[row])
        corruption = clean.adding(
            wrong, Point(inputs, space.embed(inputs), int(signs[row] > 0)), copies[wrong]
        )
    found = confirm_separation(question, corruption)
    return found if found.broken and corruption.permitted(question) else None
