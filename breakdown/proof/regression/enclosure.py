"""How far a regression's computed fit may lie from a true minimiser."""

from dataclasses import dataclass, field

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.projection import Projection
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.proof.limits import Doubt, Probes


@dataclass(frozen=True, kw_only=True)
class RegressionDoubt(Doubt):
    """An ellipsoid. It is infinite for a probe that the rows do not identify."""

    projection: Projection = field(repr=False)
    radius: float
    """In the Hessian's norm."""

    def of(self, probes: Probes) -> Floats:
        return self.projection.lengths(probes.linear.vectors) * (self.radius + 1e-300)


def regression_doubt(problem: RegressionProblem, fit: RegressionFit) -> RegressionDoubt | None:
    """None unless a minimiser is known to exist."""
    if not (problem.loss.quadratic and fit.converged):
        return None
    projection = fit.projection
    slopes = problem.weights * problem.loss.slope(fit.scores, problem.outcomes)
    residuals = np.divide(slopes, projection.roots, out=0 * slopes, where=projection.roots > 0)
    rounding = 1e-14 * np.linalg.norm(projection.roots * fit.scores)
    rounding += projection.rounding * np.linalg.norm(residuals)
    return RegressionDoubt(projection=projection, radius=float(2 * fit.decrement + rounding))
