"""Bounds on the mean of pⱼpₖ along a straight move of a row's scores.

Arrays are rows × classes × classes. A move t is within `reaches` if every tⱼ − tₖ ≤ reaches[j, k],
which is symmetric here. log pⱼpₖ is concave in the scores, so it lies above its chords and below
its tangents.
"""

from itertools import pairwise

import numpy as np
from scipy.special import exprel

from breakdown.arrays import Floats
from breakdown.proof.rigour import ROUNDING

_NODES = (0.0, 0.15, 0.45, 1.0)
_LARGEST_GAP = 600.0


def least_weights(scores: Floats, reaches: Floats) -> Floats:
    gaps = scores[:, :, None] - scores[:, None]
    logs = {node: _least_logs(gaps + node * reaches) for node in _NODES}
    total = np.zeros_like(gaps)
    for start, end in pairwise(_NODES):
        top = np.maximum(logs[start], logs[end])
        total += (end - start) * np.exp(top) * exprel(-np.abs(logs[start] - logs[end]))
    within = (gaps + reaches).max(axis=(1, 2), keepdims=True) < _LARGEST_GAP
    return total * within * (1 - np.eye(scores.shape[1])) * (1 - ROUNDING)


def _least_logs(widest: Floats) -> Floats:
    """1/√(pⱼpₖ) = Σₗ exp((sₗ − sⱼ)/2 + (sₗ − sₖ)/2), whose terms j and k make 2cosh."""
    same = np.eye(widest.shape[1])
    halves = np.exp(np.clip(widest, -_LARGEST_GAP, _LARGEST_GAP) / 2) * (1 - same)
    own = np.maximum(halves, halves.transpose(0, 2, 1)) + same
    return -2 * np.log(halves.transpose(0, 2, 1) @ halves + own + 1 / own)


def most_weights(log_chances: Floats, reaches: Floats) -> Floats:
    """The tangent's slope is Σₗ pₗ·(tⱼ − tₗ + tₖ − tₗ), and pⱼpₖ is never above ¼."""
    chances = np.exp(log_chances)
    sums = np.einsum("ijl,il->ij", reaches, chances)
    # The terms l = j and l = k pull opposite ways.
    shared = 2 * np.minimum(chances[:, :, None], chances[:, None]) * reaches
    slopes = (sums[:, :, None] + sums[:, None]) * (1 + ROUNDING) - shared + 1e-100
    logs = np.minimum(log_chances[:, :, None] + log_chances[:, None], np.log(0.25))
    rising = np.minimum((np.log(0.25) - logs) / slopes, 1)
    mean = rising * np.exp(logs + slopes * rising) * exprel(-slopes * rising) + (1 - rising) / 4
    return mean * (1 - np.eye(chances.shape[1])) * (1 + ROUNDING)
