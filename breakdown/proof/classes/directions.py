"""Bounds one linear function of a multinomial refit: its influence function plus a remainder."""

from typing import TYPE_CHECKING

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.softmax import centred, pair_matrix, stiffened
from breakdown.proof.classes.curvature import most_weights
from breakdown.proof.rigour import ROUNDING

if TYPE_CHECKING:
    from breakdown.proof.classes.region import SoftmaxRegion


class Directions:
    def __init__(self, region: "SoftmaxRegion") -> None:
        self.region, problem, box = region, region.question.problem, region.box
        low, high = np.sqrt(region.lent), np.sqrt(most_weights(region.log_chances, box))
        self.hessian = stiffened(problem, pair_matrix(problem, lambda j, k: (low * high)[:, j, k]))
        self.inverse = np.linalg.inv(self.hessian)
        self.mismatch = pair_matrix(problem, lambda j, k: (high[:, j, k] - low[:, j, k]) ** 2)
        self.mismatch[np.diag_indices_from(self.mismatch)] *= 1 + ROUNDING
        pushes = float(region.question.suspects.worst_sum(region.pushes(box), region.rows))
        self.energy = pushes + region.rows * region.point_push + region.slip * region.radius
        widest = box.max(axis=2)
        self.chances = [
            np.exp(np.minimum(region.log_chances + side * widest, 0)).T for side in (-1, 1)
        ]
        self.stretches = np.linalg.norm(region.axes, axis=1)

    def highest(self, probes: Floats) -> Floats:
        """The most that a·d is, for each a (classes × features)."""
        region, flat = self.region, probes.reshape(len(probes), -1)
        steps = centred((flat @ self.inverse).reshape(probes.shape))
        v = steps.reshape(flat.shape)
        remainder = np.sqrt(np.abs(np.einsum("ij,ij->i", v @ self.mismatch, v)) * self.energy)
        # What the solve and the rounding in the Hessian leave of a, and the fit's own error.
        sizes = np.sqrt(self.hessian.diagonal())
        left = np.abs(flat - v @ self.hessian) + 1e-13 * np.outer(np.abs(v) @ sizes, sizes)
        errors = region.radius * left @ self.stretches
        errors += np.abs(v) @ region.residual
        return self._of_rows(steps) + region.rows * self._of_point(steps) + remainder + errors

    def _of_rows(self, steps: Floats) -> Floats:
        """The m largest of the rows' v·f."""
        region, problem = self.region, self.region.question.problem
        if region.effect.keeps:
            return np.zeros(len(steps))
        moves = (steps.reshape(-1, problem.shape[1]) @ problem.design.T).reshape(
            len(steps), problem.n_classes, -1
        )
        moves -= moves[:, problem.labels, np.arange(problem.n_distinct)][:, None]
        new = problem.class_weights[:, 1:] * problem.copy_shares * region.effect.flips
        gains, lost = new * moves, problem.row_weights / problem.row_copies - new
        if lost.any():
            most, least = self._most_mean(moves), -self._most_mean(-moves)
            gains += np.maximum(lost * most[:, None], lost * least[:, None])
        return region.question.suspects.worst_sum(gains.max(axis=1), region.rows)

    def _most_mean(self, moves: Floats) -> Floats:
        """Under any probabilities that a row has within the box."""
        low, high = self.chances
        return np.minimum(np.maximum(low * moves, high * moves).sum(axis=1), moves.max(axis=1))

    def _of_point(self, steps: Floats) -> Floats:
        """A new point's v·f is at most its weight times the range of its v·z over the classes."""
        question = self.region.question
        if not self.region.effect.adds_point:
            return np.zeros(len(steps))
        middle, radius = question.point_ball
        middle = np.append(question.problem.intercept_scaling > 0, middle)
        gaps = steps[:, :, None] - steps[:, None]
        ranges = gaps @ middle + radius * np.linalg.norm(gaps[..., 1:], axis=3)
        return (ranges * question.problem.class_weights[:, 1:]).max(axis=(1, 2))
