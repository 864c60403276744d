"""Bounds Σ hᵢtᵢ⁴ for every d at once, so that few rows can be far out in their intervals."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from breakdown.arrays import Floats, row_blocks
from breakdown.proof.region.ellipsoid import Ellipsoid, Inequality
from breakdown.proof.rigour import ROUNDING, InvalidProof

MOST_DIMENSIONS = 45
"""The work is n·p⁴/4."""


@dataclass(frozen=True)
class Kurtosis:
    """Σ hᵢ(zᵢ·d)⁴ ≤ bound·‖d‖⁴, where ‖d‖ = ‖root·d‖ is nearly the Hessian's norm at the fit."""

    curvatures: Floats
    root: Floats
    bound: float

    @classmethod
    def of(cls, features: Floats, curvatures: Floats, hessian: Floats) -> "Kurtosis":
        unit = Inequality(hessian, np.zeros(len(hessian)), 1.0).ellipsoid()
        if unit is None or features.shape[1] > MOST_DIMENSIONS:
            raise InvalidProof("The rows' fourth moments cannot be bounded.")
        first, second = np.triu_indices(len(hessian))
        moments = np.zeros((len(first), len(first)), order="F")
        for block in row_blocks(len(features), 1000):
            whitened = (unit.axes[0] + features[block] @ unit.axes[1:]).T * curvatures[
                block
            ] ** 0.25
            products = (whitened[first] * whitened[second]).T
            moments = blas.dsyrk(1.0, products, 1.0, moments, trans=1, overwrite_c=1)
        # The sum is a quadratic form in Y = yyᵀ, for which (tr Y)² and ‖Y‖² are both ‖y‖⁴.
        trace, doubled = 1.0 * (first == second), np.where(first == second, 1, math.sqrt(2))
        moments = (moments + np.triu(moments, 1).T) * np.outer(doubled, doubled)
        vanishing = np.outer(trace, trace) - np.eye(len(trace))
        share = trace @ moments @ trace / len(hessian) ** 2
        top = np.linalg.eigvalsh(moments - share * vanishing)[-1]
        return cls(
            curvatures,
            np.linalg.inv(unit.axes).astype(float),
            float(top + 1e3 * ROUNDING * moments.trace()),
        )

    def farthest(self, ellipsoid: Ellipsoid) -> float:
        """The most that ‖d‖ is."""
        across = ellipsoid.radius * np.linalg.norm(self.root @ ellipsoid.axes, 2)
        return float(np.linalg.norm(self.root @ ellipsoid.middle) + across) * (1 + 1e3 * ROUNDING)
