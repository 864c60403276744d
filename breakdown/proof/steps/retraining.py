"""What training solves on one set of flipped or dropped rows, with every step worked out again."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from breakdown.arrays import Floats, Ints
from breakdown.model.classes import ClassProblem
from breakdown.model.problem import TrainingProblem
from breakdown.model.steps import Imputer, Part, Scaler
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Edit
from breakdown.proof.corruption import Corruption
from breakdown.proof.limits import Doubt
from breakdown.proof.question import Question
from breakdown.proof.rigour import InvalidProof
from breakdown.proof.steps.drift import balanced_masses, changed_parts
from breakdown.proof.steps.estimates import fill_of, refitted_scaler
from breakdown.proof.steps.fills import ImputedColumns
from breakdown.proof.steps.scalers import COUNTS_AS_ZERO, is_weighted
from breakdown.proof.steps.statistics import column_ranges, sorted_columns
from breakdown.sparse_rows import as_array

_MOST_CELLS_PER_ENTRY = 100
"""A sparse table's scaled columns are written out in full, which must not dwarf a refit."""
_LEAST_SCALE = 1e-6
"""A column that shrinks further has lost its digits in the clean inputs."""


@dataclass(frozen=True)
class Retrained:
    """A problem whose inputs are the clean ones less `centres`, over `scales`."""

    problem: TrainingProblem
    scales: Floats | None = None
    centres: Floats | None = None
    heaviest: float = 1.0
    """The most that any row's weight was multiplied by."""

    def restated(self, theta: Floats, doubt: Doubt) -> tuple[Floats, Doubt]:
        """For the clean inputs. With no intercept, the centres move the probes instead."""
        if self.scales is None or self.centres is None:
            return theta, doubt
        beta, centres = theta[..., 1:] / self.scales, self.centres * self.problem.has_intercept
        moved = doubt.beta * float(np.linalg.norm(centres / self.scales))
        theta = np.concatenate([theta[..., :1] - (beta @ centres)[..., None], beta], axis=-1)
        return theta, Doubt(doubt.intercept + moved, doubt.beta / float(self.scales.min()))


@dataclass(frozen=True)
class _Gaps:
    """The rows whose cell equals an imputer's fill, and how many of them can be missing ones."""

    imputer: Imputer
    rows: Ints
    sizes: range

    @property
    def count(self) -> int:
        return sum(math.comb(len(self.rows), size) for size in self.sizes)

    def choices(self) -> Iterator[Ints]:
        for size in self.sizes:
            yield from (np.array(one, int) for one in itertools.combinations(self.rows, size))


class Retraining:
    """Of sets of up to m rows. Raises `InvalidProof` where they leave a step's outcome open."""

    def __init__(self, question: Question, m: int) -> None:
        assert question.steps is not None
        self.question, self.steps, self.m = question, question.steps, m
        self.parts = changed_parts(question)
        self.scalers = self.steps.scalers if self.parts & {Part.SCALES, Part.CENTRES} else ()
        self.imputers = self.steps.imputers if Part.FILLS in self.parts else ()
        filled = np.array([one.column for one in self.imputers], int)
        self.columns = np.unique(np.concatenate([filled, *(one.columns for one in self.scalers)]))
        rows: Any = question.space.rows
        if sparse.issparse(rows) and (
            rows.shape[0] * len(self.columns) > _MOST_CELLS_PER_ENTRY * rows.nnz
        ):
            raise InvalidProof("The steps have too many sparse columns to refit them all.")

    @cached_property
    def _cells(self) -> Floats:
        """Of the steps' columns, in the table's units."""
        cells: Any = self.question.space.rows[:, self.columns]
        return as_array(cells)

    @cached_property
    def _gaps(self) -> list[_Gaps]:
        """Of each imputer whose fill can move."""
        question, copies, found = self.question, self.question.problem.row_copies, []
        moves = column_ranges(question, self.m)[2].farthest if self.imputers else np.empty(0)
        for imputer in (one for one in self.imputers if moves[one.column]):
            at, scaling = imputer.column, question.space.scaling
            cells = self._cells[:, np.searchsorted(self.columns, at)]
            inputs = (cells - scaling.center[at]) / scaling.scale[at]
            ((_, column),) = sorted_columns(question, np.array([at]))
            imputed = ImputedColumns(question, [imputer], column)
            rows = np.flatnonzero(inputs == imputed.filled.item())
            fewest, most = (each.item() for each in imputed.missing)
            if most and fewest == copies[rows].sum():
                found.append(_Gaps(imputer, rows, range(len(rows), len(rows) + 1)))
            elif most and (copies[rows].max() > 1 or len(rows) > 1000):
                raise InvalidProof("Too many cells may or may not be missing ones.")
            elif most:
                found.append(_Gaps(imputer, rows, range(fewest, most + 1)))
        return found

    @property
    def count(self) -> int:
        """The most problems that one set of bad rows gives."""
        return math.prod(gaps.count for gaps in self._gaps)

    def problems(self, corruption: Corruption) -> Iterator[Retrained]:
        """One for each guess at which cells are missing, unless it is the frozen problem."""
        question, width = self.question, self.question.problem.dimension
        if not len(corruption):
            return
        reweighted, heaviest = self._reweighted(corruption)
        (taken,) = self._taken(corruption.rows[None], corruption.row_counts[None])
        left = question.problem.row_copies - taken
        for missing in itertools.product(*(gaps.choices() for gaps in self._gaps)):
            moves, scales, centres = self._moves(missing, left), np.ones(width), np.zeros(width)
            self._rescale(self._cells + moves, left, scales, centres)
            bad = reweighted
            if moves.any() or centres.any() or np.any(scales != 1):
                features = self._features(moves, left, scales, centres)
                bad = replace(bad, problem=bad.problem.changed(features=features))
            if bad is not question:
                yield Retrained(corruption.applied(bad), scales, centres, heaviest)

    def _taken(self, rows: Ints, counts: Ints) -> Ints:
        """sets × rows: how many copies go bad, from sets × changes."""
        taken = np.zeros((len(rows), self.question.problem.n_distinct), np.int64)
        np.add.at(taken, (np.arange(len(rows))[:, None], rows), counts)
        return taken

    def weight_factors(self, rows: Ints, counts: Ints, labels: Ints) -> Floats:
        """sets × classes × (the rest, its own), from sets × changes. A flip gives those labels."""
        question, problem = self.question, self.question.problem
        factors, classes = np.ones((len(rows), problem.n_classes, 2)), np.eye(problem.n_classes)
        flips = question.contamination.edit is Edit.FLIP
        per_row = self.steps.penalty_per_row and problem.regularization and not flips
        if not (self.steps.balanced or per_row):
            return factors
        left = problem.row_copies - self._taken(rows, counts)
        if self.steps.balanced:
            masses = balanced_masses(question)
            before = (masses * problem.row_copies) @ classes[problem.labels]
            after = (masses * left) @ classes[problem.labels]
            after += flips * np.einsum("sc,sck->sk", masses[rows] * counts, classes[labels])
            if not after.all():
                raise InvalidProof("So many bad rows can leave a class with none.")
            shares = after / after.sum(axis=1, keepdims=True)
            factors[:, :, 1] = before / before.sum() / shares
            if isinstance(problem, ClassProblem) and _balances_each_side(problem, before):
                factors[:, :, 0] = (1 - before / before.sum()) / (1 - shares)
        if per_row:
            if not (after_drops := left @ question.shares).all():
                raise InvalidProof("So many bad rows can leave none.")
            factors *= (problem.row_copies @ question.shares / after_drops)[:, None, None]
        return factors

    def scales(self, rows: Ints, counts: Ints) -> Floats:
        """sets × columns, from sets × changes, where no fill moves."""
        scales = np.ones((len(rows), self.question.problem.dimension))
        if not self.scalers:
            return scales
        left = self.question.problem.row_copies - self._taken(rows, counts)
        alone = np.zeros(len(rows), bool)
        for scaler in (each for each in self.scalers if each.scales):
            ratios = self._spread_ratios(scaler, left)
            scales[:, scaler.columns] = self._clean_scales[scaler.columns] * ratios
            alone |= np.isnan(ratios).any(axis=1)
        for at in np.flatnonzero(alone):
            self._rescale(self._cells, left[at], scales[at], np.zeros(scales.shape[1]))
        return scales

    @cached_property
    def _clean_scales(self) -> Floats:
        scales = np.ones(self.question.problem.dimension)
        self._rescale(self._cells, self.question.problem.row_copies, scales, 0 * scales)
        return scales

    def _spread_ratios(self, scaler: Scaler, left: Ints) -> Floats:
        """Of a standard scaler's spreads to the clean ones. NaN for any other scaler, and where a
        column may count as constant or its sums have lost their digits."""
        question = self.question
        if scaler.by != "standard":
            return np.full((len(left), len(scaler.columns)), np.nan)
        cells = self._cells[:, np.searchsorted(self.columns, scaler.columns)]
        masses = np.vstack([question.problem.row_copies, left]).astype(float)
        masses *= question.shares if is_weighted(scaler) else 1.0
        masses /= masses.sum(axis=1, keepdims=True)
        centred = cells - masses[0] @ cells
        squares = masses @ centred**2
        spreads = np.sqrt(np.maximum(squares - (masses @ centred) ** 2, 0))
        zero = COUNTS_AS_ZERO * scaler.units * question.space.scaling.scale[scaler.columns]
        least = np.maximum(np.sqrt(squares) / 10, 2 * zero + 1e-6 * np.abs(cells).max(axis=0))
        spreads = np.where(spreads > least, spreads, np.nan)
        return np.where(np.ptp(cells, axis=0) > 0, spreads[1:] / spreads[0], 1.0)

    def _reweighted(self, corruption: Corruption) -> tuple[Question, float]:
        question, problem, rows = self.question, self.question.problem, corruption.rows[None]
        labels = (problem.labels[rows] - corruption.choices) % problem.n_classes
        (factors,) = self.weight_factors(rows, corruption.row_counts[None], labels)
        if np.all(factors == 1):
            return question, 1.0
        if isinstance(question, BinaryQuestion):
            negative, positive = question.class_weights * factors[:, 1]
            heavier = question.problem.with_shares(factors[problem.labels, 1])
            question = replace(question, problem=heavier, class_weights=(negative, positive))
        else:
            assert isinstance(problem, ClassProblem)
            weights = problem.class_weights * factors
            question = replace(question, problem=problem.changed(class_weights=weights))
        return question, float(factors.max())

    def _moves(self, missing: tuple[Ints, ...], left: Ints) -> Floats:
        """Of each of `_cells`, as the imputers fill it from the rows that are left."""
        moves = np.zeros(self._cells.shape)
        for gaps, rows in zip(self._gaps, missing, strict=True):
            at, observed = np.searchsorted(self.columns, gaps.imputer.column), left.copy()
            observed[rows] = 0
            fill = fill_of(gaps.imputer, self._cells[:, at], observed)
            moves[rows, at] = fill - self._cells[rows, at]
        return moves

    def _rescale(self, cells: Floats, left: Ints, scales: Floats, centres: Floats) -> None:
        question = self.question
        if self.scalers and not left.any():
            raise InvalidProof("So many bad rows can leave none.")
        for scaler in self.scalers:
            places, at = np.searchsorted(self.columns, scaler.columns), scaler.columns
            found = refitted_scaler(
                question, scaler, self._cells[:, places], cells[:, places], left
            )
            if Part.SCALES in self.parts:
                scales[at] = found[0]
            if Part.CENTRES in self.parts:
                centres[at] = found[1]
        if not scales.min() > _LEAST_SCALE:
            raise InvalidProof("So many bad rows can leave a column with next to no spread.")

    def _features(self, moves: Floats, left: Ints, scales: Floats, centres: Floats) -> Floats:
        features: Any = self.question.problem.features
        shifts = moves / self.question.space.scaling.scale[self.columns] - centres[self.columns]
        spread = sparse.eye_array(len(scales), format="csr")[self.columns]
        kept = 1 / scales
        for category in self.steps.categories if self.scalers else ():
            # A level that no row has gets no column, wherever a scaler would have put its 0.
            cells: Any = self.question.space.rows[:, category.columns]
            cells = as_array(cells)
            lost = (cells[left > 0].max(axis=0) == cells.min(axis=0)) & (np.ptp(cells, axis=0) > 0)
            kept[category.columns[lost]] = 0
        if not sparse.issparse(features):
            return (features + shifts @ spread) * kept
        moved = features + sparse.csr_array(shifts) @ spread
        return (moved @ sparse.diags_array(kept)).tocsr()


def _balances_each_side(problem: ClassProblem, masses: Floats) -> bool:
    """Otherwise the rest weighs the same whatever the rows are, as it does in liblinear."""
    rest, own = problem.class_weights.T
    return bool(np.allclose(own * masses, rest * (masses.sum() - masses), atol=0))
