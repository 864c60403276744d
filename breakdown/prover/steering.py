"""A rival for each box, under label flips.

Moving the rival uphill makes the relaxation obey every equation of ∇L = 0, not just one.
"""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.claim import Claim
from breakdown.prover.frame import Frame
from breakdown.prover.relaxation import Relaxation, relax
from breakdown.question import Question

_ASCENTS, _FIRST_STEPS, _LATER_STEPS = 3, 35, 22
_TYPICAL_CURVATURE = 0.03


def steerable(question: Question) -> bool:
    return question.problem.loss.convex and question.contamination == "label_flip"


@dataclass(frozen=True)
class Aim:
    rival: Floats
    """In the frame's coordinates."""
    stride: float = 1.0


@dataclass(frozen=True)
class Steering:
    frame: Frame
    claim: Claim
    base: Relaxation

    def steer(self, aim: Aim, box: Floats, moments: Floats, gradient: Floats) -> Aim:
        """Solves the relaxation in place, with a few steps of ascent on the rival between."""
        rival, stride = aim.rival, aim.stride
        value, uphill = self.solve(rival, box, moments, gradient, _FIRST_STEPS)
        for _ in range(_ASCENTS):
            moved = self.within_knots(rival + stride * uphill)
            trial, trial_gradient = moments.copy(), np.empty_like(gradient)
            trial_value, trial_uphill = self.solve(moved, box, trial, trial_gradient, _LATER_STEPS)
            if trial_value > value:
                rival, value, uphill, stride = moved, trial_value, trial_uphill, 1.6 * stride
                moments[:], gradient[:] = trial, trial_gradient
            else:
                stride *= 0.35
        return Aim(rival, min(max(stride, 0.02), 100.0))

    def within_knots(self, rival: Floats) -> Floats:
        rival = np.nan_to_num(rival)
        farthest = float(np.abs(self.frame.rows @ rival.astype(np.float32)).max())
        return rival * min(1.0, 0.95 * self.claim.knots[-1] / max(farthest, 1e-300))

    def solve(
        self, rival: Floats, box: Floats, moments: Floats, gradient: Floats, steps: int
    ) -> tuple[float, Floats]:
        """The relaxation's value, and the direction in which the rival raises it."""
        frame, knots = self.frame, self.claim.knots
        theta = frame.to_theta @ rival
        claim = self.claim.aimed_at(theta)
        linear = np.append(0, -claim.ridge * rival[1:])
        value = relax(
            self.base._replace(members=claim.members, linear=linear), box, moments, gradient, steps
        )

        spacings = np.append(np.diff(knots), np.inf)[claim.members.astype(int) % len(knots)]
        uphill = ((self.base.rises / spacings).astype(np.float32) @ frame.rows).astype(float)
        uphill[1:] -= claim.ridge * moments[1:, 0]
        uphill -= claim.lasso * np.sign(theta[1:]) @ frame.to_theta[1:]
        penalised = np.arange(len(rival)) > 0
        metric = self.base.ridge * penalised + _TYPICAL_CURVATURE * frame.variances
        return value + claim.constant, uphill / metric
