"""A joint count over a ball, which needs no hints: one model cannot lose every probe at once."""

import numpy as np

from breakdown.arrays import Floats
from breakdown.model.kernels import squared_lengths
from breakdown.proof.geometry import Inequality
from breakdown.proof.rigour import ROUNDING


def most_lost_in_ball(levels: Floats, vectors: Floats, weights: Floats, rounds: int) -> float:
    """At least the weight of the probes with levelᵢ + wᵢ·y ≤ 0 at any one y with ‖y‖ ≤ 1.

    A probe's loss lies under a parabola that is 1 where the probe is 0,
    and whose vertex is 0 somewhere above that. Cantelli's inequality gives the best vertex for a
    mean and a variance of wᵢ·y, and each round moves those toward where the last sum was highest.
    """
    size, squares = vectors.shape[1], squared_lengths(vectors)
    counted = levels > 1e-6 * np.sqrt(squares) + 1e-100
    given_up, best = float(weights[~counted].sum()), float(weights[counted].sum())
    levels, vectors, weights = levels[counted], vectors[counted], weights[counted]
    means, squares = np.zeros(len(levels)), squares[counted] / size
    for done in range(rounds if squares.any() else 0):
        gaps = np.maximum(levels + means, 1e-3 * levels)
        spans = gaps + np.maximum(squares - means**2, 0) / gaps
        scaled, heights = vectors / spans[:, None], 1 - levels / spans
        matrix, half = (scaled.T * weights) @ scaled, (weights * heights) @ scaled
        total = Inequality(-matrix, 2 * half, float(weights @ heights**2))
        best = min(best, total.room_in_ball() + 1e3 * ROUNDING * (total.constant + matrix.trace()))
        tops, axes = np.linalg.eigh(matrix)
        # A normal distribution about the highest points, with E‖y‖² = 1.
        gaps = (
            tops[-1] - tops + (tops[-1] + np.linalg.norm(half)) * np.geomspace(1e-3, 3, 40)[:, None]
        )
        middles, spreads = -half @ axes / gaps, 0.5 * tops[-1] / size / gaps
        at = np.argmin(np.abs((middles**2 + spreads).sum(axis=1) - 1))
        turned, pace = vectors @ axes, 1 / (done + 2)
        moved = turned @ middles[at]
        means += pace * (moved - means)
        squares += pace * (moved**2 + turned**2 @ spreads[at] - squares)
    return given_up + best
