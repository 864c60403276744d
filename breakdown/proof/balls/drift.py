"""What steps that are trained again add to the inequality behind the balls.

The lines take the middle of each weight's range and of each penalty's. The rest becomes a constant,
and a change of the normal whose length is bounded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.sparse import SparseProblem
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.steps.drift import drift_of, moved_cells, penalty_scales
from breakdown.proof.steps.statistics import beyond_radius


class Allowance(NamedTuple):
    """Each rival's left side falls by at most room + length·‖d_β‖ + intercept_slope·|d_b|."""

    room: Floats
    length: Floats
    intercept_slope: Floats


class BallDrift:
    """After up to m bad rows. With no steps, every factor is 1 and nothing moves."""

    def __init__(self, question: BinaryQuestion, problem: SparseProblem, m: int) -> None:
        drift, self._problem = drift_of(question, m), problem
        lightest, heaviest = drift.weights
        least, most = np.square(penalty_scales(question, drift))
        self.least_penalty = float(least.min(initial=1))
        """As a share of the ridge, in any column."""
        if not (self.least_penalty > 0 and np.isfinite(most).all()):
            raise InvalidProof("So many bad rows can take a scale to 0 or to infinity.")
        self.factors = (heaviest + lightest) / 2
        self.spreads = (heaviest - lightest) / (heaviest + lightest) * (1 + ROUNDING)
        """Each class's weight is its factor times the frozen one, give or take this share."""
        self.heaviest = float((heaviest * question.class_weights).max())
        penalty = problem.n_rows * problem.stiffness
        self.stiffness = penalty * np.append(1, (most + least) / 2)
        self._scaled = np.flatnonzero(most > least) + 1
        self._stiffness_spreads = (penalty * np.append(0, (most - least) / 2))[self._scaled]
        self._stiffness_spreads += ROUNDING * self.stiffness[self._scaled]
        self.point_move = beyond_radius(drift.fills)
        self.moved, columns, self._moves = moved_cells(question, drift)
        self._filled = columns + 1

    def moved_lines(
        self, lines: Callable[[Floats], tuple[Floats, Floats]], fit: Floats, rivals: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For the `moved` rows: a slope, a height, and how far the true slope is from that one.

        `lines` takes the moves of their aims. g is linear in the aim, so it lies above a blend of
        the lines at both ends.
        """
        reaches = self._moves @ np.abs(rivals[self._filled])
        (one, first), (other, second) = lines(reaches), lines(-reaches)
        slopes, doubts = (one + other) / 2, np.abs(one - other) / 2
        at_fit = self._moves @ np.abs(fit[self._filled, None])
        return slopes, np.minimum(first, second) - (np.abs(slopes) + doubts) * at_fit, doubts

    def allowance(
        self, slopes: Floats, heights: Floats, doubts: Floats, fit: Floats, shifts: Floats
    ) -> Allowance:
        """The rows' lines and the moved rows' `doubts` come weighted."""
        problem, spreads = self._problem, self._stiffness_spreads[:, None]
        own, steps = fit[self._scaled, None], shifts[self._scaled]
        room = (spreads * np.abs(own * steps)).sum(axis=0)
        length, intercept_slope = np.linalg.norm(spreads * (own + steps), axis=0), 0 * room
        for label in np.flatnonzero(self.spreads):
            shares = (problem.labels == label) * self.spreads[label]
            normals = problem.weighted_sum(shares[:, None] * slopes)
            room += np.abs(shares @ heights)
            length += np.linalg.norm(normals[1:], axis=0)
            intercept_slope += np.abs(normals[0])
        if len(self.moved):
            most = 1 + self.spreads[problem.labels[self.moved], None]
            steepest = most * (np.abs(slopes[self.moved]) + doubts)
            length += problem.lengths[self.moved] @ (most * doubts)
            length += np.linalg.norm(self._moves.T @ steepest, axis=0)
            intercept_slope += (most * doubts).sum(axis=0)
        return Allowance(*(part * (1 + ROUNDING) for part in (room, length, intercept_slope)))
