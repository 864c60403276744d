"""The range of what each scaler and imputer estimates, after up to m bad rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints, row_blocks
from breakdown.model.steps import Steps
from breakdown.proof.question import Question
from breakdown.proof.rigour import ROUNDING, InvalidProof, effect_of
from breakdown.proof.steps.columns import Columns, Threat, total
from breakdown.proof.steps.fills import SINGLE_PRECISION, ImputedColumns
from breakdown.proof.steps.scalers import ScaledColumns, is_weighted

_ENTRIES_AT_ONCE = 100_000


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
            vars(question)["column_ranges"] = _Statistics(question, steps)
        scales, centres, fills = vars(question)["column_ranges"].ranges(m)
    return Range(*scales), Range(*centres), Range(*fills)


def beyond_radius(fills: Range) -> float:
    """How far outside the radius a new point can land, when its missing cells move."""
    return float(np.linalg.norm(fills.farthest)) * (1 + ROUNDING)


def sorted_columns(question: Question, places: Ints) -> Iterator[tuple[Ints, Columns]]:
    """Those inputs, in blocks that hold about as many entries each."""
    rows: Any = question.space.rows
    scaling, shares, copies = question.space.scaling, question.shares, question.problem.row_copies
    lengths, masses = np.full(len(places), len(shares)), shares * copies
    exposed = shares * question.suspects.exposed
    if sparse.issparse(rows):
        rows = sparse.csc_array(rows)
        lengths = np.diff(rows.indptr)[places]

    def with_zeros(at: Ints, length: int) -> Columns:
        entries = rows.indptr[at, None] + np.arange(length)
        there = entries < rows.indptr[at + 1, None]
        held = rows.indices[entries * there]
        counts, own = copies[held] * there, masses[held] * there
        return Columns.of(
            np.pad(rows.data[entries * there], ((0, 0), (0, 1))),
            np.hstack([counts, copies.sum() - total(counts)]),
            np.hstack([own, np.maximum(masses.sum() - total(own), shares.min())]),
            np.pad(exposed[held], ((0, 0), (0, 1)), constant_values=1),
        )

    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes):
        alike, length = places[sizes == size], int(lengths[sizes == size].max())
        for block in row_blocks(len(alike), _ENTRIES_AT_ONCE // (length + 1) + 1):
            at = alike[block]
            if sparse.issparse(rows):
                raw = with_zeros(at, length)
            else:
                raw = Columns.of(rows[:, at].T, copies, masses, exposed)
            # Values that a far row's scale rounds to one input stay apart, with a gap of 0.
            inputs = (raw.values - scaling.center[at, None]) / scaling.scale[at, None]
            yield at, replace(raw, values=inputs)


class _Statistics:
    """It sorts each step's columns once."""

    def __init__(self, question: Question, steps: Steps) -> None:
        self.question, self.known = question, dict[int, Floats]()
        width, of_column = question.space.rows.shape[1], {one.column: one for one in steps.imputers}
        self.imputed: list[tuple[Ints, ImputedColumns]] = []
        for by in {one.by for one in steps.imputers}:
            places = np.array([one.column for one in steps.imputers if one.by == by])
            for at, columns in sorted_columns(question, places):
                imputers = [of_column[place] for place in at.tolist()]
                self.imputed.append((at, ImputedColumns(question, imputers, columns)))
        self.scaled = [
            (scaler, at, columns if is_weighted(scaler) else columns.unweighted())
            for scaler in steps.scalers
            for at, columns in sorted_columns(question, scaler.columns)
        ]
        self.units, self.fills, self.is_level = (
            np.ones(width),
            np.zeros(width),
            np.zeros(width, bool),
        )
        self.fills[[*of_column]] = [one.fill for one in of_column.values()]
        for scaler in steps.scalers:
            self.units[scaler.columns] = scaler.units
        for category in steps.categories:
            self.is_level[category.columns] = True

    def ranges(self, m: int) -> Floats:
        """(scales, centres, fills) × (low, high) × inputs"""
        if m not in self.known:
            # Both branches of each choice are worked out, and either may be infinite.
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                self.known[m] = _padded(self._unpadded(m))
        return self.known[m].copy()

    def _unpadded(self, m: int) -> Floats:
        question, effect = self.question, effect_of(self.question)
        removed, scaling = 0 if effect.keeps else m, question.space.scaling
        if removed >= question.problem.n_rows:
            raise InvalidProof("So many bad rows can leave no clean one.")
        removed_mass = float(question.suspects.worst_sum(question.shares, removed))
        threat = Threat(removed, m * effect.adds_point, removed_mass)
        found = np.zeros((3, 2, len(self.units), 1))
        scales, centres, fills = found
        scales += 1
        filled, ends = np.full(fills[0].shape, np.nan), np.add.outer([np.inf, -np.inf], fills[0])
        if effect.adds_point:
            radius = question.radius * (1 + 2 * ROUNDING)
            ends = np.add.outer([-radius, radius], question.mean_input[:, None])
            if (ranges := question.ranges) is not None:
                reach = np.outer([-1, 1], ranges.half_widths * (1 + 2 * ROUNDING))
                ends = np.clip(ends, *(ranges.middle + reach)[..., None])

        for at, imputed in self.imputed:
            fills[:, at] = imputed.moves(threat._replace(bottom=ends[0, at], top=ends[1, at]))
            moves = fills[0, at] < fills[1, at]
            filled[at] = np.where(moves, imputed.filled, np.nan)
            if effect.adds_point:
                # A new row's missing cell lands at the moved fill.
                low, high = self.fills[at, None] + fills[:, at]
                ends[:, at] = np.minimum(ends[0, at], low), np.maximum(ends[1, at], high)

        for scaler, at, columns in self.scaled:
            weighted = is_weighted(scaler)
            scales[:, at], centres[:, at] = ScaledColumns(
                scaler,
                columns,
                Threat(removed, threat.added, removed_mass if weighted else removed, *ends[:, at]),
                self.units[at, None],
                filled[at],
                tuple(np.where(np.isnan(filled[at]), 0, fills[:, at])),
                origins=-scaling.center[at, None] / scaling.scale[at, None],
                is_level=self.is_level[at, None],
                lightest=float(question.shares.min()) if weighted else 1.0,
                # A solver that stops early may leave a constant column a coefficient.
                absorbs_constants=question.problem.free_intercept and not question.tolerance,
            ).ranges()
        return found[..., 0]


def _padded(found: Floats) -> Floats:
    """With the frozen values, and room for rounding. A bound that is NaN says nothing."""
    nothing = np.array([[0, np.inf], [-np.inf, np.inf], [-np.inf, np.inf]])
    found = np.where(np.isnan(found), nothing[..., None], found)
    for bounds, frozen in zip(found, (1, 0), strict=False):
        bounds[:] = np.minimum(bounds[0], frozen), np.maximum(bounds[1], frozen)
        pad = SINGLE_PRECISION * (np.abs(bounds) + 1 - frozen) * (bounds != frozen).any(axis=0)
        bounds += pad * [[-1], [1]]
    return found
