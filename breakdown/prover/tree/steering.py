"""A rival for each box, where bad rows bring no new points.

Moving the rival uphill makes the relaxation obey every equation of ∇L = 0, not just one.
"""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.proof.tree.claim import Claim
from breakdown.prover.tree.basis import Basis
from breakdown.prover.tree.relaxation import Relaxation, relax

_ASCENTS, _FIRST_STEPS, _LATER_STEPS = 3, 35, 22


@dataclass(frozen=True)
class Aim:
    rival: Floats
    """In the basis's coordinates."""
    stride: float = 1.0


@dataclass(frozen=True)
class Steering:
    basis: Basis
    claim: Claim
    base: Relaxation

    def steer(self, aim: Aim, box: Floats, moments: Floats, gradient: Floats) -> tuple[Aim, float]:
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
        return Aim(rival, min(max(stride, 0.02), 100.0)), value

    def relaxed(
        self, aim: Aim | None, box: Floats, moments: Floats, gradient: Floats, steps: int
    ) -> float:
        """The relaxation's value after so many steps in place, with the rival held still."""
        if aim is None:
            return relax(self.base, box, moments, gradient, steps) + self.claim.g0
        return self.solve(aim.rival, box, moments, gradient, steps)[0]

    def within_knots(self, rival: Floats) -> Floats:
        rival = np.nan_to_num(rival)
        farthest = float(np.abs(self.basis.rows @ rival.astype(np.float32)).max())
        return rival * min(1.0, 0.95 * self.claim.knots[-1] / max(farthest, 1e-300))

    def solve(
        self, rival: Floats, box: Floats, moments: Floats, gradient: Floats, steps: int
    ) -> tuple[float, Floats]:
        """The relaxation's value, and the direction in which the rival raises it."""
        basis, knots = self.basis, self.claim.knots
        theta = basis.to_theta @ rival
        claim = self.claim.aimed_at(theta)
        p = -claim.q * basis.penalised(rival)
        value = relax(self.base._replace(members=claim.members, p=p), box, moments, gradient, steps)

        spacings = np.append(np.diff(knots), np.inf)[claim.members.astype(int) % len(knots)]
        uphill = ((self.base.rises / spacings).astype(np.float32) @ basis.rows).astype(float)
        uphill -= claim.q * basis.penalised(moments[:, 0])
        uphill -= claim.lasso * np.sign(theta[1:]) @ basis.to_theta[1:]
        return value + claim.g0, uphill / basis.metric(self.base.q)
