"""Looks for the contaminations that come closest to passing some limits."""

from dataclasses import dataclass

import numpy as np

from tests.soundness.newton import ROUGH, constants, descend
from tests.soundness.units import units_of
from tests.soundness.world import Scaler


def new_points(case, stated_fit, rng):
    """Permitted places for a bad row, in the table's units."""
    if case.request["contamination"]["type"] in ("label_flip", "drop"):
        return case.rows[:0]
    scaler = Scaler(case)
    along = stated_fit["standardized_coefficients"] or case.signs @ scaler(case.rows)
    units = np.vstack([along, np.negative(along), rng.normal(size=(3, case.rows.shape[1]))])
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-300
    reach = min(scaler.radius, 30) * np.array([[1, 1, 1, 1, 0.3]]).T
    inside = case.rows[scaler.distances(case.rows) <= scaler.radius]
    return np.vstack([scaler.undo(scaler.mean + units * reach), rng.permutation(inside)[:2]])


def moves(world):
    """Each way in which one more row or group can go bad, as a change of the counts."""
    kind, rows, signs = (
        world.case.request["contamination"]["type"],
        np.arange(world.n),
        world.case.signs,
    )
    one, parts = np.eye(len(world.pool), dtype=np.int16), world.case.parts
    members = np.array([np.isin(rows, unit) for unit in units_of(world.case)], np.int16) * parts
    out, new = -members @ one[world.slot(rows, signs)], np.arange(world.n, len(world.points))
    if kind == "label_flip":
        return out + members @ one[world.slot(rows, -signs)]
    if kind == "drop":
        return out
    added = one[np.append(world.slot(new, -1), world.slot(new, 1))]
    if kind == "insert":
        return parts.max() * added
    sizes = members.sum(axis=1, dtype=np.int16)
    return (out[:, None] + sizes[:, None, None] * added).reshape(-1, len(one))


@dataclass
class Suspects:
    counts: np.ndarray
    fits: np.ndarray
    exhaustive: bool


def suspects(world, fit, budget, slacks, within=None):
    """The worst sets of 1 to `budget` bad rows for each column of `slacks(counts, fits)`.

    Sets grow by a row at a time. All are refitted while they are few, and then the worst ones'.
    Given a witness's counts as `within`, only its own rows and points are used.
    """
    steps = moves(world)
    if within is not None:
        used = steps[((steps == 0) | (steps * (within - world.clean) > 0)).all(axis=1)]
        steps = used if len(used) else steps
    most = (3000 if world.size <= 10 else 1000) // (1 if world.loss.convex else 8)
    counts, fits, urgency = world.clean[None], fit[None], np.zeros((1, 1))
    seen, exhaustive = [], len(world.points) == world.n
    for size in range(1, budget + 1):
        # Each set is reached from `size` parents if all are kept.
        if len(counts) * len(steps) > most * size:
            kept, exhaustive = _worst(urgency, max(2, most // 3 // len(steps))), False
            counts, fits = counts[kept], fits[kept]
        grown = (counts[:, None] + steps).reshape(-1, counts.shape[1])
        valid = np.flatnonzero((grown >= 0).all(axis=1) & grown.any(axis=1))
        if not len(valid):
            break
        keys = np.ascontiguousarray(grown[valid]).view(f"V{grown[0].nbytes}").ravel()
        fresh = valid[np.unique(keys, return_index=True)[1]]
        counts = grown[fresh]
        fits, urgency = _refit(world, counts, fits[fresh // len(steps)], fit, slacks)
        kept = _worst(urgency, 4 * urgency.shape[1])
        seen.append((counts[kept], fits[kept], urgency[kept]))
    counts, fits, urgency = (np.concatenate(part) for part in zip(*seen, strict=True))
    kept = _worst(urgency, (8 if world.loss.convex else 2) * urgency.shape[1])
    return Suspects(counts[kept], fits[kept], exhaustive)


def _refit(world, counts, parents, clean, slacks):
    if world.loss.convex:
        fits = descend(world, counts, parents, ROUGH)
        return fits, slacks(counts, fits)
    starts = [parents, np.broadcast_to(-clean, parents.shape)]
    found = [descend(world, counts, start, ROUGH) for start in starts]
    found = np.array([*found, *(np.broadcast_to(one, parents.shape) for one in constants(world))])
    excess = world.objective(counts, found)
    excess -= excess.min(axis=0)
    # The best fit jumps, so a broken one that is nearly the best is also a lead.
    leads = np.array([slacks(counts, fits) for fits in found])
    leads = np.where(excess[..., None] > 0, np.maximum(leads, 0) + 3 * excess[..., None], leads)
    return found[excess.argmin(axis=0), np.arange(len(counts))], leads.min(axis=0)


def _worst(urgency, count):
    """Rows with the least values, taken from each column in turn."""
    order = np.argsort(urgency, axis=0)[:count].ravel()
    return order[np.sort(np.unique(order, return_index=True)[1])][:count]
