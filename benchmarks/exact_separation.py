"""Exact n_complete, with its checked hyperplane, against a big-M program in HiGHS.

The peer is stopped at twice the target ratio, or after BREAKDOWN_BENCHMARK_CAP_S seconds (600).
"""

import math
import os

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp

from benchmarks.comparison import Comparison, speedup, timed
from benchmarks.rig.tables import binary_table
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.separation.counts import witness_for
from breakdown.separation.design import Design
from breakdown.separation.enumeration import enumerated

TARGET = 100
COEFFICIENT_BOUND = 1000
"""On standardised features. Nothing justifies it, so the peer's optimum is no proof."""


def measure() -> list[Comparison]:
    return [_compare(name) for name in ("foodstamp", "haberman")]


def _compare(name: str) -> Comparison:
    features, signs = binary_table(name)
    ours, count = timed(lambda: _by_enumeration(features, signs), repeats=5)
    cap = min(float(os.environ.get("BREAKDOWN_BENCHMARK_CAP_S", 600)), 2 * TARGET * ours)
    theirs, peer = timed(lambda: _by_big_m(features, signs, cap))
    found = len(signs) if peer.fun is None else round(peer.fun)
    if peer.success:
        measured = f"{speedup(ours, theirs)}; {count} rows against {found}"
    else:
        bound = math.ceil((peer.mip_dual_bound or 0) - 1e-6)
        measured = (
            f"over {speedup(ours, theirs)}; {count} rows, the peer stopped at {bound} to {found}"
        )
    return Comparison(
        work=f"exact n_complete on {name}",
        peer="a big-M program in HiGHS",
        target=f"at least {TARGET}×",
        measured=measured,
        met=theirs >= TARGET * ours and count <= found,
    )


def _by_enumeration(features: Floats, signs: Floats) -> int:
    design = Design.of(features, signs)
    optima = enumerated(design, len(signs), 0, Budget())
    assert optima is not None and optima.complete is not None
    return int(witness_for(design, features.shape[1], optima.complete, strict=True).removed.sum())


def _by_big_m(features: Floats, signs: Floats, seconds: float) -> OptimizeResult:
    """Minimise Σzᵢ subject to yᵢ(b + w·xᵢ) ≥ 1 − Mᵢzᵢ, with the least Mᵢ that the bound allows."""
    standardized = (features - features.mean(axis=0)) / features.std(axis=0)
    rows = signs[:, None] * np.column_stack([np.ones(len(signs)), standardized])
    big_m = 1 + COEFFICIENT_BOUND * np.abs(rows).sum(axis=1)
    is_switch = np.repeat([0, 1], rows.shape[::-1])
    return milp(
        is_switch,
        integrality=is_switch,
        bounds=Bounds(
            np.where(is_switch, 0, -COEFFICIENT_BOUND), np.where(is_switch, 1, COEFFICIENT_BOUND)
        ),
        constraints=LinearConstraint(np.hstack([rows, np.diag(big_m)]), lb=1),
        options={"time_limit": seconds},
    )
