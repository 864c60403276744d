"""The range of what each scaler and imputer estimates, after up to m bad rows."""

from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof


class Range(NamedTuple):
    low: Floats
    high: Floats

    @property
    def farthest(self) -> Floats:
        """From 0."""
        return np.maximum(np.abs(self.low), np.abs(self.high))


def column_ranges(question: Question, m: int) -> tuple[Range, Range, Range]:
    """The scales, the centres and the fills, as in `Drift`."""
    steps, zeros = question.steps, np.zeros(question.space.rows.shape[1])
    if steps is not None and (steps.scalers or steps.imputers):
        raise InvalidProof("Nothing bounds what these steps estimate.")
    return Range(zeros + 1, zeros + 1), Range(zeros, zeros), Range(zeros, zeros)
