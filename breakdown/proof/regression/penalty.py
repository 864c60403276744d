"""A penalty that follows the rows, as one more bounded force on the fit."""

from dataclasses import dataclass

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.columns import Scaling
from breakdown.proof.changes import Edit
from breakdown.proof.regression.hat import Hat
from breakdown.proof.rigour import ROUNDING, InvalidProof
from breakdown.proof.worst_rows import largest_sum


@dataclass(frozen=True)
class PenaltyForce:
    """Its whitened length is at most `at_the_fit`, plus `rate` times that of the change in θ."""

    at_the_fit: float = 0.0
    rate: float = 0.0

    @classmethod
    def of(cls, hat: Hat, m: int) -> "PenaltyForce":
        problem = hat.question.problem
        follows = problem.penalty_on_mean or problem.scale_weights is not None
        if not (
            follows and problem.regularization and hat.question.contamination.edit is Edit.DROP
        ):
            return cls()
        low, high = _variance_ratios(hat, m)
        if problem.penalty_on_mean:
            low = low * (1 - _most_dropped(hat, problem.weights / problem.weights.sum(), m))
        roots = np.sqrt(problem.stiffness * (np.maximum(1 - low, high - 1) + ROUNDING))
        stretch = float(np.linalg.norm(roots[:, None] * hat.projection.axes, 2))
        stretch *= 1 + hat.projection.rounding
        if not stretch < 1:
            raise InvalidProof("The penalty may change too much.")
        return cls(stretch * float(np.linalg.norm(roots * hat.question.fit.beta)), stretch**2)

    def beside(self, others: float) -> float:
        """Its length, where all other forces together are no longer than this."""
        return (self.at_the_fit + self.rate * others) / (1 - self.rate)


def _most_dropped(hat: Hat, values: Floats, m: int) -> float:
    return float(largest_sum(hat.by_unit(values), m))


def _variance_ratios(hat: Hat, m: int) -> tuple[Floats, Floats]:
    """The ends of each column's squared scale on the kept rows, over the one in the problem."""
    problem = hat.question.problem
    ratios, weights = np.ones((2, problem.dimension)), problem.scale_weights
    if weights is None:
        return ratios[0], ratios[1]
    scaling, shares = (
        Scaling.weighted(problem.features[weights > 0], weights[weights > 0]),
        weights / weights.sum(),
    )
    kept = max(1 - _most_dropped(hat, shares, m), ROUNDING)
    for column in np.flatnonzero(np.broadcast_to(problem.rescaled, problem.dimension)):
        values = (problem.features[:, column] - scaling.center[column]) / scaling.scale[column]
        values -= shares @ values
        # A constant column stays so, and any other has a variance of 1.
        if (variance := shares @ values**2) > 0.5:
            shift = max(_most_dropped(hat, side * shares * values, m) for side in (-1, 1)) / kept
            least = variance - _most_dropped(hat, shares * (values**2 - variance), m) / kept
            most = variance + _most_dropped(hat, shares * (variance - values**2), m) / kept
            ratios[:, column] = least - shift**2, most
    if not ratios.min(initial=1) > ROUNDING:
        raise InvalidProof("A standardised column may become constant.")
    ratios *= np.where(problem.rescaled, scaling.scale / problem.scales, 1) ** 2
    return ratios[0], ratios[1]
