"""Cheap guesses at how far each training row moves a model's score for each watched row.

Nothing is known of the model, so there are several guesses, and real refits show which one fits.
Each is a sparse matrix of watched rows by points, whose first points are the training rows. An
entry is the share of that row's score that one unit of weight at that point would decide.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from breakdown.arrays import Floats, Ints

_NEAR, _WIDE = 8, 40
_TREES, _MOST_IMITATED = 30, 5000
_MOST_LINEAR_COLUMNS, _MOST_LINEAR_POINTS, _LINEAR_ENTRIES = 500, 5000, 150


def likenesses(
    points: Any, weights: Floats, scores: Floats, watched: Any, rng: np.random.Generator
) -> list[Any]:
    """`weights` and the clean model's squashed `scores` are those of the training rows."""
    n = len(weights)
    sample = rng.permutation(n)[:_MOST_IMITATED]
    if sparse.issparse(points):
        found = _neighbours(normalize(points), normalize(watched), (_NEAR, _WIDE))
        found += _neighbours(points, watched, (_NEAR,))
    else:
        scaler = StandardScaler().fit(points[:n])
        found = _neighbours(points, watched, (_NEAR,))
        points, watched = scaler.transform(points), scaler.transform(watched)
        found += _neighbours(points, watched, (_NEAR,))
    # Trees that imitate the model's scores split on the columns that it uses.
    trees = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=2,
        max_features=_columns_per_split(points),
        random_state=int(rng.integers(2**31)),
    ).fit(points[sample], scores[sample])
    found.append(_sharing_leaves(trees.apply(points), trees.apply(watched)))
    if not sparse.issparse(points):
        # Rounding can leave an importance just below 0.
        units = np.sqrt(np.fmax(trees.feature_importances_, 0))
        found += _neighbours(points * units, watched * units, (_NEAR, _WIDE))
    found = [_as_shares(each, weights) for each in found]
    if not sparse.issparse(points) and points.shape[1] <= _MOST_LINEAR_COLUMNS:
        found.append(_linear(points, weights, scores, watched, rng))
    return found


def _columns_per_split(points: Any) -> int:
    return int(np.ceil(min(points.shape[1] / 2, 3 * np.sqrt(points.shape[1]))))


def _by_rows(places: Ints, values: Floats, width: int) -> Any:
    starts = np.arange(len(places) + 1) * places.shape[1]
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(places), width))


def _neighbours(points: Any, watched: Any, counts: tuple[int, ...]) -> list[Any]:
    """One for each count of neighbours. A neighbour weighs by its rank."""
    n = points.shape[0]
    search = NearestNeighbors(n_neighbors=min(max(counts), n), algorithm="brute").fit(points)
    nearest = search.kneighbors(watched, return_distance=False)
    found = []
    for count in counts:
        places = nearest[:, :count]
        by_rank = np.exp(-2 * np.arange(places.shape[1]) / count)
        found.append(_by_rows(places, np.tile(by_rank, (len(places), 1)), n))
    return found


def _sharing_leaves(of_points: Ints, of_watched: Ints) -> Any:
    """In each tree a leaf's points share one vote. Of a large leaf, only the first few count."""
    found = sparse.csr_array((len(of_watched), len(of_points)))
    for leaves, own in zip(of_points.T, of_watched.T, strict=True):
        order = np.argsort(leaves, kind="stable")
        starts, ends = (np.searchsorted(leaves[order], own, side) for side in ("left", "right"))
        at = starts[:, None] + np.arange(_WIDE)
        votes = (at < ends[:, None]) / np.maximum(ends - starts, 1)[:, None]
        tree = _by_rows(order[np.minimum(at, len(order) - 1)], votes, len(order))
        tree.eliminate_zeros()
        found = found + tree
    return found


def _as_shares(likeness: Any, weights: Floats) -> Any:
    """A point that is no training row would join the others, so it gets less than the whole."""
    held = likeness[:, : len(weights)] @ weights
    totals = np.maximum(held, likeness.max(axis=1).toarray().ravel() * weights.mean())
    return sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ likeness


def _linear(
    points: Floats, weights: Floats, scores: Floats, watched: Floats, rng: np.random.Generator
) -> Any:
    """The largest entries of the hat matrix of a ridge regression on the rows near the boundary."""
    lead = np.abs(scores) if scores.ndim == 1 else scores.max(axis=1)
    curvature = weights * np.maximum(1 - lead**2, 0.05)
    inputs, watched = (np.column_stack([np.ones(len(each)), each]) for each in (points, watched))
    rows = inputs[: len(weights)]
    hessian = (rows.T * curvature) @ rows + 4 * weights.mean() * np.eye(rows.shape[1])
    kept = rng.permutation(len(inputs))[:_MOST_LINEAR_POINTS]
    hat = watched @ np.linalg.solve(hessian, inputs[kept].T)
    count = min(_LINEAR_ENTRIES, len(kept))
    places = np.argpartition(-np.abs(hat), count - 1, axis=1)[:, :count]
    return _by_rows(kept[places], np.take_along_axis(hat, places, axis=1), len(inputs))
