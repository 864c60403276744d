"""Where attacks look for new points when the columns are in unlike units.

A ball in dollars and years is a thin disc among the standardised rows, and a search of it sees only
the dollars. So attacks also search the ball that standardising would give.
"""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats, row_blocks
from breakdown.model.kernels import squared_lengths
from breakdown.proof.question import AnyQuestion

INSIDE = 1 - 1e-6
_UNLIKE = 3.0


@dataclass(frozen=True)
class Units:
    spreads: Floats
    """Of each column, as the model sees it."""
    farthest: float
    """The distance from the mean row to the farthest one, in spreads."""
    radius: float
    """How far out a bad row may lie, measured as the threat measures it."""

    def offsets(self, steps: Floats) -> Floats:
        """From the mean row, for steps in spreads. Those past the radius are drawn in."""
        offsets = steps * self.spreads
        lengths = np.sqrt(squared_lengths(offsets))[:, None] + 1e-100
        return offsets * np.minimum(1, self.radius * INSIDE / lengths)


def units_of(question: AnyQuestion) -> Units | None:
    """None if the columns are alike enough, or the model is not linear in all of them."""
    space, mean = question.space, question.mean_input
    if space.kernel.type != "linear" or question.column_sizes is None:
        return None
    shares = question.problem.row_copies / question.problem.n_rows
    blocks = zip(row_blocks(len(shares)), space.input_blocks(), strict=True)
    spreads = np.sqrt(sum(shares[at] @ (inputs - mean) ** 2 for at, inputs in blocks))
    varying = spreads[spreads > 1e-12 * np.abs(mean)]
    if not len(varying) or varying.max() < _UNLIKE * varying.min():
        return None
    spreads = np.maximum(spreads, varying.min())
    longest = max(squared_lengths((one - mean) / spreads).max() for one in space.input_blocks())
    return Units(spreads, float(np.sqrt(longest)), question.radius)


def reach_of(question: AnyQuestion, units: Units) -> float:
    """In spreads, what a finite radius is among the rows."""
    return units.farthest * question.radius / float(question.distances.max())
