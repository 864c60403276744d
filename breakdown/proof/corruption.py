"""One particular set of bad rows, and the training problem that it leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from breakdown.arrays import Floats, Ints
from breakdown.model.kernel_factor import KernelFactor
from breakdown.model.problem import TrainingProblem
from breakdown.model.sparse import spliced
from breakdown.model.spec import row_weights
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.question import Question


def _inserts(change: Change) -> bool:
    return isinstance(change, Point) and change.inserted


@dataclass(frozen=True)
class Corruption:
    rows: Ints = field(default_factory=lambda: np.empty(0, int))
    """Each comes once, unless it has copies. An inserted point's only tell its copies apart."""
    choices: Ints = field(default_factory=lambda: np.empty(0, int))
    """For each row its place in `points`, or the value of its `Edit`."""
    points: tuple[Point, ...] = ()
    counts: Ints | None = None
    """How many copies of each row get that change. None is one of each."""
    copies: Ints | None = None
    """The clean problem's. With them, changed copies leave their row and follow the clean rows."""

    @classmethod
    def on(cls, question: Question) -> "Corruption":
        """No bad rows yet."""
        return cls(copies=question.problem.copies)

    @property
    def row_counts(self) -> Ints:
        return np.ones(len(self.rows), np.int64) if self.counts is None else self.counts

    def __len__(self) -> int:
        return len(self.rows) if self.counts is None else int(self.counts.sum())

    def adding(self, rows: Ints, change: Change, counts: Ints | None = None) -> "Corruption":
        """`counts` are of those rows' copies; by default one of each."""
        points = self.points
        if isinstance(change, Point) and change not in points:
            points = (*points, change)
        choice = points.index(change) if isinstance(change, Point) else change.value
        choices = np.append(self.choices, np.full(len(rows), choice))
        added = replace(self, rows=np.append(self.rows, rows), choices=choices, points=points)
        if self.copies is None:
            return added
        counts = np.append(self.row_counts, np.ones(len(rows), int) if counts is None else counts)
        pairs, places = np.unique([added.rows, choices], axis=1, return_inverse=True)
        totals = np.bincount(places.ravel(), counts, pairs.shape[1]).astype(np.int64)
        return replace(added, rows=pairs[0], choices=pairs[1], counts=totals)

    def keeping(self, places: Ints, counts: Ints | None = None) -> "Corruption":
        """`counts` are of the copies that those keep; by default all."""
        choices = self.choices[places]
        used = np.unique(choices[choices >= 0])
        choices = np.where(choices < 0, choices, np.searchsorted(used, choices))
        counts = self.row_counts[places] if counts is None else counts
        points, kept = (
            tuple(self.points[at] for at in used),
            None if self.copies is None else counts,
        )
        return Corruption(self.rows[places], choices, points, kept, self.copies)

    def free(self, question: Question) -> Ints:
        """How many copies of each row it leaves alone."""
        clean = question.problem.row_copies
        return clean - np.bincount(self.rows, self.counts, len(clean)).astype(np.int64)

    def change_of(self, choice: int) -> Change:
        return Edit(choice) if choice < 0 else self.points[choice]

    @cached_property
    def counted_groups(self) -> list[tuple[Ints, Ints, Change]]:
        """The rows of each change, edits first, and how many copies of each."""
        order = np.argsort(self.rows)
        rows, counts, choices = self.rows[order], self.row_counts[order], self.choices[order]
        return [
            (rows[choices == choice], counts[choices == choice], self.change_of(choice))
            for choice in np.unique(choices).tolist()
        ]

    def groups(self) -> Iterator[tuple[Ints, Change]]:
        return ((rows, change) for rows, _, change in self.counted_groups)

    @property
    def n_dropped(self) -> int:
        return int(self.row_counts[self.choices == Edit.DROP.value].sum())

    @property
    def dropped(self) -> Ints:
        """The places, in the order of `signs`, at which no copy is left."""
        if self.copies is None:
            return np.sort(self.rows[self.choices == Edit.DROP.value])
        return np.flatnonzero(self._sizes(self.copies) == 0)

    def leaves_no_rows(self, question: Question) -> bool:
        return self.n_dropped == question.problem.n_rows

    def permitted(self, question: Question) -> bool:
        def farthest(rows: Ints, change: Change) -> float:
            if isinstance(change, Point):
                return float(np.linalg.norm(change.inputs - question.mean_input))
            return float(question.distances[rows].max())

        if self.copies is None:
            there = len(np.unique(self.rows)) == len(self)
        else:
            there = bool(self._sizes(self.copies).min() >= 0)
        return there and all(
            question.contamination.permits(change, farthest(rows, change), question.radius)
            for rows, change in self.groups()
        )

    def placed_in(self, question: Question) -> tuple[Question, "Corruption"]:
        """The question in the least space that holds the points, and their coordinates there."""
        if not self.points:
            return question, self
        inputs = np.array([point.inputs for point in self.points])
        question = question.spanning(inputs)
        coordinates = zip(self.points, question.space.embed(inputs), strict=True)
        points = tuple(replace(point, features=features) for point, features in coordinates)
        return question, replace(self, points=points)

    def _following(self) -> Iterator[tuple[Ints | None, Ints, Change]]:
        """What follows the clean rows: each one's clean row unless it is inserted, and its size."""
        for rows, counts, change in self.counted_groups:
            if _inserts(change):
                yield None, counts if self.copies is None else counts.sum(keepdims=True), change
            elif self.copies is not None and change is not Edit.DROP:
                yield rows, counts, change

    def _sizes(self, clean: Ints, with_dropped: bool = False) -> Ints:
        """The copies at each place, in the order of `signs`."""
        left = clean.copy()
        for rows, counts, change in self.counted_groups:
            if change is Edit.DROP:
                left[rows] -= counts * (not with_dropped)
            elif self.copies is not None and not _inserts(change):
                left[rows] -= counts
        return np.concatenate([left, *(sizes for _, sizes, _ in self._following())])

    def signs(self, clean: Floats) -> Floats:
        """Of every clean row, dropped or not, and then of those that follow them."""
        signs = self._with_points(clean, lambda point: point.sign).copy()
        flipped = self.rows[self.choices == Edit.FLIP.value]
        signs[flipped if self.copies is None else len(clean) + np.arange(len(flipped))] *= -1
        return signs

    def inputs(self, clean: Floats) -> Floats:
        """The standardised rows, in the order of `signs`."""
        return self._with_points(clean, lambda point: point.inputs)

    def weights(self, clean: Floats) -> Floats:
        """In the order of `signs`. An inserted copy is as heavy as the heaviest."""
        copies = np.ones(len(clean), np.int64) if self.copies is None else self.copies
        return self._sizes(copies) * self._of_copies(clean / copies, float((clean / copies).max()))

    def _of_copies(self, clean: Floats, inserted: float) -> Floats:
        """Each copy keeps its value, whatever happens to it."""
        following = (
            np.full(len(sizes), inserted) if rows is None else clean[rows]
            for rows, sizes, _ in self._following()
        )
        return np.concatenate([clean, *following])

    def _with_points(self, clean: Any, of: Callable[[Point], Floats | float]) -> Any:
        if not self.points and self.copies is None:
            return clean
        if issparse(clean):
            n, places = clean.shape[0], {id(point): at for at, point in enumerate(self.points)}
            origins = self._with_points(np.arange(n), lambda point: n + places[id(point)])
            return spliced(clean, origins, np.array([of(point) for point in self.points]))
        following = (
            np.repeat([of(change)], len(sizes), 0) if isinstance(change, Point) else clean[rows]
            for rows, sizes, change in self._following()
        )
        values = np.concatenate([clean, *following])
        for rows, point in self.groups() if self.copies is None else ():
            if isinstance(point, Point) and not point.inserted:
                values[rows] = of(point)
        return values

    def applied(self, question: Question) -> TrainingProblem:
        """On the clean problem's scale, in the order of `signs`: dropped rows weigh nothing."""
        problem = question.problem
        if len(self.rows) and (self.copies is None) != (problem.copies is None):
            raise AssertionError("The bad rows were not chosen `on` this question.")
        signs, clean = self.signs(problem.signs), problem.row_copies
        weights = row_weights(signs, question.class_weights) / problem.n_rows
        weights *= self._of_copies(question.shares, 1.0) * self._sizes(clean)
        features = self._with_points(problem.features, lambda point: point.features)
        copies = None if problem.copies is None else self._sizes(clean, with_dropped=True)
        return replace(problem, features=features, signs=signs, weights=weights, copies=copies)

    def as_trained(self, question: Question) -> TrainingProblem:
        """The same minimisers, as a mean over the rows that are there: C stays, so λ moves."""
        problem, sizes = self.applied(question), self._sizes(question.problem.row_copies)
        there = slice(None) if sizes.all() else np.flatnonzero(sizes)
        growth = question.problem.n_rows / int(sizes.sum())
        return replace(
            problem,
            features=problem.features[there],
            signs=problem.signs[there],
            weights=problem.weights[there] * growth,
            regularization=problem.regularization * growth,
            copies=None if problem.copies is None else sizes[there],
        )

    def residual(self, question: Question) -> float:
        """A kernel's ε on these rows, on either scale: flips reweight rows, and points add some."""
        lift, weights, n = question.space.lift, question.class_weights, question.problem.n_rows
        if not isinstance(lift, KernelFactor):
            return 0.0
        total = question.residual * max(weights) / min(weights)
        for _, counts, point in self.counted_groups:
            if isinstance(point, Point):
                weight = np.array([counts.sum() * max(weights) / n])
                total += lift.residual(point.inputs[None], point.features[None], weight)
        return total * n / max(n - self.n_dropped, 1)
