"""Brute force and exact checks that share no code with the package."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np

from breakdown.api_schemas.kinds.overlap import OverlapRequest
from breakdown.data.table import table_from_arrays
from breakdown.jobs.kinds import overlap
from breakdown.jobs.running import LocalContext

GRIDS = [(1, 6, 1), (2, 4, 6), (3, 3, 9), (4, 2, 4)]
"""Features, levels of each, and a bound on the slopes that reach every split of that grid."""


def grid_table(seed):
    rng = np.random.default_rng(seed)
    p, levels, bound = GRIDS[seed % len(GRIDS)]
    n = rng.integers(2, 40)
    features = rng.integers(levels, size=(n, p)).astype(float)
    scores = (features - features.mean(axis=0)) @ rng.normal(size=p)
    signs = np.where(scores + rng.choice([0.2, 1, 5]) * rng.normal(size=n) > 0, 1.0, -1.0)
    signs[:2] = 1, -1
    if p > 1 and seed % 5 == 0:
        features[:, -1] = features[:, 0]
    return features, signs, bound


def by_all_slopes(features, signs, bound):
    """n_complete and n_overlap on a grid, from every integer slope and half-integer threshold."""
    slopes = np.array(list(product(range(-bound, bound + 1), repeat=features.shape[1])))
    scores = (2 * slopes @ features.T).astype(np.int16)
    complete = weak = len(signs)
    for threshold in range(scores.min() - 1, scores.max() + 2):
        margins = (scores - threshold) * signs.astype(np.int16)
        complete = min(complete, (margins <= 0).sum(axis=1).min())
        weak = (margins < 0).sum(axis=1).min(where=margins.any(axis=1), initial=weak)
    return complete, weak


def by_all_lines(features, signs):
    """The same for any points that span the plane, from the line through each pair."""
    points = [tuple(map(as_written, row)) for row in features]
    complete = weak = len(signs)
    for (a, b), (c, d) in combinations(set(points), 2):
        across = [(c - a) * (y - b) - (d - b) * (x - a) for x, y in points]
        along = [(c - a) * x + (d - b) * y for x, y in points]
        on = [(t, sign) for t, z, sign in zip(along, across, signs, strict=True) if z == 0]
        within = min(
            sum((t <= cut) == (way * sign > 0) for t, sign in on)
            for cut, _ in on
            for way in (1, -1)
        )
        for way in (1, -1):
            wrong = sum(z * way * int(sign) < 0 for z, sign in zip(across, signs, strict=True))
            complete, weak = min(complete, wrong + within), min(weak, wrong)
    return complete, weak


def as_written(number):
    return Fraction(number if isinstance(number, str) else repr(float(number)))


def assert_witness(bracket, features, signs, strict, floats=True):
    """As a user would check it: from the published floats, or else from `exact`."""
    plane = bracket if floats else bracket.exact
    intercept, slopes = as_written(plane.intercept), list(map(as_written, plane.coefficients))
    scores = [
        intercept + sum(c * as_written(x) for c, x in zip(slopes, row, strict=True) if c and x)
        for row in features
    ]
    removed = set(bracket.row_indices)
    kept = [score * int(signs[i]) for i, score in enumerate(scores) if i not in removed]
    assert bracket.lower <= bracket.upper == len(removed)
    assert all(margin > 0 if strict else margin >= 0 for margin in kept)
    assert any(scores)
    assert kept.count(0) == bracket.n_on_hyperplane


def run_overlap(features, signs, effort="quick", floats=True, **context):
    """The job's result, with both of its witnesses checked."""
    features, signs = np.array(features, dtype=float), np.array(signs, dtype=float)
    request = OverlapRequest(kind="overlap", dataset_id="unsaved", effort=effort)
    result = overlap.run(request, LocalContext(table_from_arrays(features, signs), **context))
    assert_witness(result.n_complete, features, signs, True, floats)
    assert_witness(result.n_overlap, features, signs, False, floats)
    return result


def brackets(result):
    return [(bracket.lower, bracket.upper) for bracket in (result.n_complete, result.n_overlap)]
