"""Ties the fits and witnesses that a result reports to the oracle's own."""

import numpy as np

from tests.soundness.newton import descend, minima
from tests.soundness.search import new_points
from tests.soundness.units import count_units
from tests.soundness.world import World


class Refuted(AssertionError):
    pass


class Undecided(Exception):
    """The oracle cannot tell which model a result speaks of."""


def require(holds, claim):
    if not np.all(holds):
        raise Refuted(claim)


def world_of(case, result, rng):
    """Its pool starts with the clean rows, and goes on with the witness's points."""
    witness = result.get("witness") or {}
    changes = [*witness.get("replacements", []), *witness.get("inserted", [])]
    points = [change["features"] for change in changes if change["features"] is not None]
    points = np.reshape(points, (-1, case.rows.shape[1]))
    return World(case, np.vstack([points, new_points(case, result["fit"], rng)]))


def counts_of(world, witness):
    """The witness's training set and its number of bad rows, if the contamination permits it."""
    kind, signs = world.case.request["contamination"]["type"], world.case.signs
    parts = world.case.parts
    counts, point, limit = world.clean.copy(), world.n, world.scaler.radius * (1 + 1e-9)
    gone, inserted = list(witness.get("dropped_row_indices", [])), witness.get("inserted", [])
    require(kind == "drop" or not gone, "the witness drops rows")
    require(kind == "insert" or not inserted, "the witness inserts rows")
    require(kind not in ("drop", "insert") or not witness["replacements"], "the witness replaces")
    for change in [*witness["replacements"], *inserted]:
        rows, sign = np.array(change.get("row_indices", []), int), int(change["label"])
        gone += rows.tolist()
        if change["features"] is None:
            near = kind == "label_flip" or world.scaler.distances(world.points[rows]).max() <= limit
            require(near and all(signs[rows] != sign), "the witness's flips are not permitted")
            counts[world.slot(rows, sign)] += parts[rows]
        else:
            near = kind != "label_flip" and world.scaler.distances(change["features"]) <= limit
            require(near, "the witness's points are not permitted")
            counts[world.slot(point, sign)] += (
                change.get("count", 0) * parts.max() + parts[rows].sum()
            )
            point += 1
    require(len(set(gone)) == len(gone), "the witness names a row twice")
    counts[world.slot(np.array(gone, int), signs[gone])] -= parts[gone]
    units = count_units(world.case, gone)
    require(units is not None, "the witness takes a trusted row, or a part of a group")
    return counts, units + sum(change["count"] for change in inserted)


def located(world, counts, stated, known, rng):
    """The reported fit in the oracle's coordinates, and the oracle's own minima, best first."""
    if world.linear:
        fit = world.stated(stated)
        found = minima(world, counts, [*known, fit], rng)
    else:
        # A kernel's coefficients are not public, so its fit is known by its objective and norm.
        found = minima(world, counts, known, rng)
        misfit = np.abs(world.objective(counts, found) - stated["objective"])
        misfit += 1e-3 * np.abs(np.linalg.norm(found[:, 1:], axis=1) - stated["norm"])
        if misfit.min() > 1e-6 and not world.loss.convex:
            raise Undecided
        fit = found[misfit.argmin()].copy()
        # The intercept alone may be free to slide.
        slid = np.append(stated["standardized_intercept"], fit[1:])
        if world.objective(counts, slid) <= world.objective(counts, fit) + 1e-5:
            fit = slid
    value = world.objective(counts, fit)
    if world.loss.convex:
        polished = descend(world, counts, fit[None])
        least = min(world.objective(counts, found[0]), world.objective(counts, polished[0]))
        require(value <= least + 2e-5 * (1 + least), "a reported fit is not the minimiser")
    return fit, found
