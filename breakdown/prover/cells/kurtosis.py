"""Steps with fourth powers in more dimensions than a sum of squares can afford.

The powers' weights are fixed but for one factor, and one eigenvalue bounds their sum.
"""

import numpy as np

from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.cells.cell import Cell, Step
from breakdown.proof.region.moments import MOST_DIMENSIONS
from breakdown.prover.cells.cover import step_seconds
from breakdown.prover.cells.interior import best_step

_FEWEST_DIMENSIONS = 12
_ROWS_PER_SQUARE = 2
"""With fewer rows than this times the dimension squared, the eigenvalue says little."""


def kurtosis_pays(question: BinaryQuestion) -> bool:
    n, rank = question.problem.n_distinct, question.problem.dimension
    fits = _FEWEST_DIMENSIONS <= rank <= MOST_DIMENSIONS and n >= _ROWS_PER_SQUARE * rank**2
    return fits and question.boundary is not None


def affordable_kurtosis_steps(question: BinaryQuestion, work: float) -> int:
    """`work` is about in seconds, but depends on the table's size alone."""
    n, pairs = question.problem.n_distinct, question.problem.dimension**2 / 2
    return int(work / (step_seconds(question) + pairs**2 * (1e-10 * n + 4e-10 * pairs)))


def best_kurtosis_step(cell: Cell) -> Step | None:
    copies = cell.setting.question.problem.row_copies
    return best_step(cell, np.pad(1.0 * copies, (0, len(cell.low) - len(copies))))
