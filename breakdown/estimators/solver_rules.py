"""What a scikit-learn solver's stopping rule promises of its fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.results.retraining.procedure import Obstacle

EXACT_MINIMUM = "The proof is about the exact minimum, which your solver only approaches."
_TIGHT, _LOOSEST = 1e-9, 1e-3
_LEAST_GAIN = 64 * np.finfo(float).eps
"""lbfgs also stops, and reports success, at a step that lowers the objective by less than this."""
_TIMES_LESS = 100
"""So much less than a plain gradient step must gain is allowed for one of its steps."""
_TOO_LARGE = Obstacle(
    "On columns this large, lbfgs can stop far from the minimum and still report success, so no "
    'proof covers it. Scale the columns, or use `solver="newton-cholesky"`.'
)


@dataclass(frozen=True)
class SolverRule:
    caveat: str = ""
    """For a proof that is about the exact minimum."""
    tol: float | None = None
    """The most that it leaves in any entry of the gradient, if it promises that."""
    obstacle: Obstacle | None = None

    @classmethod
    def of(cls, last: Any, features: Any) -> "SolverRule":
        """For a fitted classifier, and the rows that it sees."""
        solver, tol = (
            getattr(last, "solver_", getattr(last, "solver", None)),
            getattr(last, "tol", 0),
        )
        if solver in ("cholesky", "svd"):
            return cls()
        caveat = EXACT_MINIMUM * (tol > _TIGHT)
        if solver in ("newton-cg", "newton-cholesky") and caveat:
            return cls(caveat, min(tol, 1.0))
        if solver != "lbfgs":
            return cls(caveat)
        # A gradient g lets a step gain g²/2L, where L bounds the objective's curvature.
        entries = features.data if issparse(features) else np.asarray(features, float)
        curvature = (1 + float(np.square(entries).sum()) / features.shape[0]) / 4
        unnoticed = math.sqrt(2 * curvature * _TIMES_LESS * _LEAST_GAIN)
        obstacle = _TOO_LARGE if unnoticed > max(tol, _LOOSEST) else None
        return cls(caveat, min(max(tol, unnoticed), 1.0), obstacle)
