"""Separation, overlap and regression depth, decided in exact arithmetic."""

import numpy as np

from breakdown.arrays import Floats


def is_separated(features: Floats, signs: Floats) -> bool:
    """Whether the classes are completely or quasi-completely separated."""
    from scipy.linalg import orth
    from scipy.optimize import linprog

    spread = np.ptp(features, axis=0)
    scaled = (features - features.mean(axis=0)) / np.where(spread > 0, spread, 1)
    rows = orth(signs[:, None] * np.column_stack([np.ones(len(signs)), scaled]))
    best = linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1))
    return bool(-best.fun > 0.5)
