"""A joint count on a ball: one point of it cannot lose every row that some point does."""

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.proof.rigour import ROUNDING
from breakdown.proof.worst_rows import in_whole_rows

_ROUNDS, _WORK = 8, 6e9
_FIRST_CUT, _SOFTNESS, _DAMPING = 0.3, 6, 0.3


def most_lost_on_ball(reaches: Floats, owners: Ints, weights: Floats) -> float:
    """The most weight that one ξ with ‖ξ‖ ≤ 1 loses. A row is lost if any of its reaches·ξ ≥ 1.

    For any share s from 0 to 1, a lost row has 1 ≤ 1 − s + s·Σ(reach·ξ)², and the squares of all
    the rows add up to at most an eigenvalue. The rounds only look for good shares.
    """
    if len(reaches) < reaches.shape[1]:
        reaches = np.transpose(np.linalg.qr(reaches.T, mode="r"))
    best, squares = float(weights.sum()), np.zeros(len(weights))
    np.maximum.at(squares, owners, (reaches**2).sum(axis=1))
    shares = 1 / np.maximum(_FIRST_CUT**2 * squares, 1)
    size = reaches.shape[1]
    for _ in range(min(_ROUNDS, int(_WORK / (size**2 * (len(reaches) + size))))):
        values, vectors = np.linalg.eigh((reaches.T * (weights * shares)[owners]) @ reaches)
        best = min(best, float(weights @ (1 - shares) + values[-1]) * (1 + 1e3 * ROUNDING))
        # A row gives up more of its share where the worst directions lose it more than once over.
        blend = (np.maximum(values, 0) / values[-1]) ** _SOFTNESS
        loads = np.bincount(owners, (reaches @ vectors) ** 2 @ blend / blend.sum())
        shares = np.minimum(shares * (loads + 1e-9) ** -_DAMPING, 1)
    return in_whole_rows(best, weights)
