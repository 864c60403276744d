"""The range of what each scaler and imputer estimates, after up to m bad rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats
from breakdown.model.steps import Steps
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.column import Column, Threat
from breakdown.proof.steps.fills import SINGLE_PRECISION, fill_moves, fill_tolerance, filled_value
from breakdown.proof.steps.scalers import ScaledColumn


class Range(NamedTuple):
    low: Floats
    high: Floats

    @property
    def farthest(self) -> Floats:
        """From 0."""
        return np.maximum(np.abs(self.low), np.abs(self.high))


def column_ranges(question: Question, m: int) -> tuple[Range, Range, Range]:
    """The scales, the centres and the fills, as in `Drift`."""
    width, steps = question.space.rows.shape[1], question.steps
    scales, centres, fills = np.ones((2, width)), np.zeros((2, width)), np.zeros((2, width))
    if steps and (steps.scalers or steps.imputers) and m and not effect_of(question).flips:
        # Drivers ask about many m, and checkers about one m many times.
        if "column_ranges" not in vars(question):
            vars(question)["column_ranges"] = _sorted_columns(question, steps), {}
        columns, known = vars(question)["column_ranges"]
        if m not in known:
            known[m] = _ranges(question, steps, columns, m)
        scales, centres, fills = known[m].copy()
    return Range(*scales), Range(*centres), Range(*fills)


def beyond_radius(fills: Range) -> float:
    """How far outside the radius a new point can land, when its missing cells move."""
    return float(np.linalg.norm(fills.farthest)) * (1 + ROUNDING)


def _sorted_columns(question: Question, steps: Steps) -> dict[int, Column]:
    space, shares, copies = question.space, question.shares, question.problem.row_copies
    places = {each.column for each in steps.imputers}
    places.update(*(each.columns.tolist() for each in steps.scalers))
    masses, center, scale = shares * copies, space.scaling.center, space.scaling.scale
    if not sparse.issparse(space.rows):
        # Values that a far row's scale rounds to one input stay apart, with a gap of 0.
        raw = ((at, Column.of(space.rows[:, at], copies, masses, shares)) for at in places)
        return {at: replace(one, values=(one.values - center[at]) / scale[at]) for at, one in raw}
    rows, columns, size, mass = sparse.csc_array(space.rows), {}, copies.sum(), masses.sum()
    for at in places:
        entries = slice(*rows.indptr[at : at + 2])
        held = rows.indices[entries]
        zeros = size - copies[held].sum()
        columns[at] = Column.of(
            np.append(rows.data[entries] / scale[at], 0),
            np.append(copies[held], zeros),
            np.append(masses[held], max(mass - masses[held].sum(), 0)),
            np.append(shares[held], 1),
        )
    return columns


def _ranges(question: Question, steps: Steps, columns: dict[int, Column], m: int) -> Floats:
    effect, scaling, shares = effect_of(question), question.space.scaling, question.shares
    removed = 0 if effect.keeps else min(m, question.problem.n_rows)
    if removed == question.problem.n_rows:
        raise InvalidProof("So many bad rows can leave no clean one.")
    removed_mass, lightest = float(question.suspects.worst_sum(shares, removed)), shares.min()

    def threat_to(at: int) -> Threat:
        if not effect.adds_point:
            return Threat(removed, 0, removed_mass, math.inf, -math.inf)
        middle, radius = float(question.mean_input[at]), question.radius * (1 + 2 * ROUNDING)
        return Threat(removed, m, removed_mass, middle - radius, middle + radius)

    found = np.zeros((3, 2, len(scaling.scale)))
    scales, centres, fills = found
    scales += 1
    imputers = {each.column: each for each in steps.imputers}
    for at, each in imputers.items():
        fills[:, at] = fill_moves(columns[at], each, fill_tolerance(question, each), threat_to(at))

    # A solver that stops early may leave a constant column a coefficient.
    absorbs_constants = question.problem.free_intercept and not question.tolerance
    levels = {at for each in steps.categories for at in each.columns.tolist()}
    for scaler in steps.scalers:
        for at, unit in zip(scaler.columns.tolist(), scaler.units.tolist(), strict=True):
            column, threat, (down, up) = columns[at], threat_to(at), fills[:, at].tolist()
            moving, least_share = np.zeros(len(column.values), bool), lightest
            if down < up:
                imputer = imputers[at]
                moving = filled_value(column, imputer, fill_tolerance(question, imputer))
                if threat.added:
                    bottom, top = imputer.fill + down, imputer.fill + up
                    threat = threat._replace(
                        bottom=min(threat.bottom, bottom), top=max(threat.top, top)
                    )
            if not (
                scaler.by == "median_deviation" or (scaler.by == "standard" and scaler.weighted)
            ):
                column, least_share = column.unweighted(), 1
                threat = threat._replace(removed_mass=removed)
            origin = float(-scaling.center[at] / scaling.scale[at])
            scales[:, at], centres[:, at] = ScaledColumn(
                scaler,
                unit,
                column,
                threat,
                moving,
                (down, up),
                least_share,
                origin,
                absorbs_constants,
                at in levels,
            ).ranges()

    for bounds, frozen in ((scales, 1), (centres, 0)):
        pad = SINGLE_PRECISION * (np.abs(bounds) + 1 - frozen) * (bounds != frozen).any(axis=0)
        bounds[0] = np.minimum(bounds[0] - pad[0], frozen)
        bounds[1] = np.maximum(bounds[1] + pad[1], frozen)
    return found
