"""How far a regression's computed fit may lie from a true minimiser."""

from dataclasses import dataclass, field

import numpy as np

from breakdown.arrays import Floats, quotients
from breakdown.model.projection import Projection
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.proof.limits import Doubt, Probes

_MOST_BEND = 0.4
"""Below a half, the objective rises outward at twice the length of a Newton step."""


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
    if not fit.converged or problem.is_swamped(fit.projection):
        return None
    projection, roots = fit.projection, fit.projection.roots
    residuals = np.abs(problem.residuals(fit.scores))
    # A score is rounded as its terms are, and those may be far larger than their sum.
    terms = np.linalg.norm(roots * (np.abs(fit.scores) + np.abs(problem.offsets)))
    terms += np.abs(fit.beta) @ projection.sizes
    radius = 2 * fit.decrement + 1e-14 * terms
    if problem.loss.quadratic:
        radius += projection.rounding * np.linalg.norm(residuals)
        return RegressionDoubt(projection=projection, radius=float(radius))
    lengths = np.sqrt(projection.leverages)
    radius += projection.rounding * np.minimum(np.linalg.norm(residuals), lengths @ residuals)
    radius += 1e-14 * np.linalg.norm(roots)
    reaches = radius * quotients(lengths, roots)
    if (
        not problem.loss.bend(fit.scores, problem.outcomes, -reaches, reaches).most.max()
        < _MOST_BEND
    ):
        return None
    return RegressionDoubt(projection=projection, radius=float(radius))
