"""One particular set of bad rows, and the training problem that it leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.kernels import KernelFactor
from breakdown.model.problem import BinaryProblem, ProblemT, TrainingProblem
from breakdown.model.regression import RegressionProblem
from breakdown.model.sparse import spliced
from breakdown.model.spec import row_weights
from breakdown.proof.binary import BinaryQuestion
from breakdown.proof.changes import Change, Edit, Point
from breakdown.proof.question import Question, QuestionT
from breakdown.proof.regression.question import RegressionQuestion

_DROPPED = -(2**30)
_CHOICES = {Edit.DROP: _DROPPED, Edit.LOWER: _DROPPED - 1, Edit.RAISE: _DROPPED - 2}
_EDITS = {choice: edit for edit, choice in _CHOICES.items()}


class Part(NamedTuple):
    """The rows that get one change, and how many copies of each."""

    rows: Ints
    counts: Ints
    change: Change
    step: int
    """A flip moves a label so many classes on, going round after the last."""


def _inserts(change: Change) -> bool:
    return isinstance(change, Point) and change.inserted


@dataclass(frozen=True)
class Corruption:
    rows: Ints = field(default_factory=lambda: np.empty(0, int))
    """Each comes once, unless it has copies. An inserted point's only tell its copies apart."""
    choices: Ints = field(default_factory=lambda: np.empty(0, int))
    """For each row its place in `points`, a flip's step below 0, or one of `_CHOICES`."""
    points: tuple[Point, ...] = ()
    counts: Ints | None = None
    """How many copies of each row get that change. None is one of each."""
    copies: Ints | None = None
    """The clean problem's. With them, changed copies leave their row and follow the clean rows."""
    groups: Ints | None = None
    """Of each clean row, if whole groups go bad."""

    @classmethod
    def on(cls, question: Question) -> "Corruption":
        """No bad rows yet."""
        return cls(copies=question.problem.copies, groups=question.suspects.groups)

    @property
    def row_counts(self) -> Ints:
        return np.ones(len(self.rows), np.int64) if self.counts is None else self.counts

    def __len__(self) -> int:
        """As users count it: in copies of rows, or else in groups."""
        return self._size

    @cached_property
    def _size(self) -> int:
        if self.groups is not None:
            return len(np.unique(self.groups[self.rows]))
        return len(self.rows) if self.counts is None else int(self.counts.sum())

    def adding(
        self, rows: Ints, change: Change, counts: Ints | None = None, steps: Ints | int = 1
    ) -> "Corruption":
        """`counts` are of those rows' copies; by default one of each. `steps` are a flip's."""
        points = self.points
        if isinstance(change, Point):
            points = points if change in points else (*points, change)
            return self._adding(rows, np.full(len(rows), points.index(change)), counts, points)
        choices = np.full(len(rows), _CHOICES.get(change, -steps))
        return self._adding(rows, choices, counts, points)

    def with_point(self, point: Point, rows: Ints, counts: Ints | None = None) -> "Corruption":
        """As `adding`, but the point stays apart from any equal one."""
        choices = np.full(len(rows), len(self.points))
        return self._adding(rows, choices, counts, (*self.points, point))

    def inserting(self, point: Point, count: int) -> "Corruption":
        if self.copies is not None:
            return self.with_point(point, np.zeros(1, int), np.array([count]))
        return self.with_point(point, self.rows.max(initial=-1) + 1 + np.arange(count))

    def _adding(
        self, rows: Ints, choices: Ints, counts: Ints | None, points: tuple[Point, ...]
    ) -> "Corruption":
        choices = np.append(self.choices, choices)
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
        return replace(self, rows=self.rows[places], choices=choices, points=points, counts=kept)

    def free(self, question: Question) -> Ints:
        """How many copies of each row can still go bad."""
        clean = question.suspects.counts
        return clean - np.bincount(self.rows, self.counts, len(clean)).astype(np.int64)

    def change_of(self, choice: int) -> Change:
        if choice >= 0:
            return self.points[choice]
        return _EDITS.get(choice, Edit.FLIP)

    @cached_property
    def parts(self) -> list[Part]:
        """Drops first, then flips, then each point."""
        order = np.argsort(self.rows)
        rows, counts, choices = self.rows[order], self.row_counts[order], self.choices[order]
        return [
            Part(rows[choices == one], counts[choices == one], self.change_of(one), -one)
            for one in np.unique(choices).tolist()
        ]

    @property
    def flipped(self) -> Bools:
        """Which of its `rows` are."""
        return (self.choices < 0) & (self.choices > _DROPPED)

    @property
    def n_dropped(self) -> int:
        return int(self.row_counts[self.choices == _DROPPED].sum())

    @property
    def dropped(self) -> Ints:
        """The places, in the order of `labels`, at which no copy is left."""
        if self.copies is None:
            return np.sort(self.rows[self.choices == _DROPPED])
        return np.flatnonzero(self._sizes(self.copies) == 0)

    def leaves_a_model(self, question: Question) -> bool:
        """Whether training can run on the rows that are left."""
        return question.can_train_on(np.delete(self.labels(question.problem), self.dropped))

    def permitted(self, question: Question) -> bool:
        def farthest(rows: Ints, change: Change) -> float:
            if isinstance(change, Point):
                return float(np.linalg.norm(change.inputs - question.mean_input))
            return float(question.distances[rows].max())

        if self.copies is None:
            there = len(np.unique(self.rows)) == self.row_counts.sum()
        else:
            there = bool(self._sizes(self.copies).min() >= 0)
        if not (there and (question.contamination.inserts or self._keeps_to_suspects(question))):
            return False
        ranges = question.ranges
        if ranges is not None and not all(ranges.holds(point.inputs) for point in self.points):
            return False
        return all(
            question.contamination.permits(change, farthest(rows, change), question.asked_radius)
            for rows, _, change, _ in self.parts
        )

    def _keeps_to_suspects(self, question: Question) -> bool:
        """Whether it takes no trusted row, and no part of a group that goes bad whole."""
        free, groups = self.free(question), question.suspects.groups
        spared = groups is not None and free[np.isin(groups, groups[self.rows])].any()
        return bool(free.min() >= 0 and not spared)

    def placed_in(self, question: QuestionT) -> tuple[QuestionT, "Corruption"]:
        """The question in the least space that holds the points, and their coordinates there."""
        if not self.points:
            return question, self
        inputs = np.array([point.inputs for point in self.points])
        question = question.spanning(inputs)
        coordinates = zip(self.points, question.space.embed(inputs), strict=True)
        points = tuple(replace(point, features=features) for point, features in coordinates)
        return question, replace(self, points=points)

    def _following(self) -> Iterator[Part]:
        """What follows the clean rows. An inserted point's `rows` are no clean ones."""
        for part in self.parts:
            if _inserts(part.change) and self.copies is not None:
                yield part._replace(counts=part.counts.sum(keepdims=True))
            elif _inserts(part.change) or not (self.copies is None or part.change is Edit.DROP):
                yield part

    def _sizes(self, clean: Ints, with_dropped: bool = False) -> Ints:
        """The copies at each place, in the order of `labels`."""
        left = clean.copy()
        for rows, counts, change, _ in self.parts:
            if change is Edit.DROP:
                left[rows] -= counts * (not with_dropped)
            elif self.copies is not None and not _inserts(change):
                left[rows] -= counts
        return np.concatenate([left, *(part.counts for part in self._following())])

    def labels(self, clean: TrainingProblem) -> Ints:
        """Of every clean row, dropped or not, and then of those that follow them."""
        labels = self._with_points(clean.labels, lambda point: point.label).copy()
        end = clean.n_distinct
        for rows, _, change, step in self.parts:
            if change is Edit.FLIP:
                places = rows if self.copies is None else slice(end, end := end + len(rows))
                labels[places] = (labels[places] + step) % clean.n_classes
        return labels

    def inputs(self, clean: Floats) -> Floats:
        """The standardised rows, in the order of `labels`."""
        return self._rows_with_points(clean, lambda point: point.inputs)

    def weights(self, clean: Floats) -> Floats:
        """In the order of `labels`. An inserted copy is as heavy as the heaviest."""
        copies = np.ones(len(clean), np.int64) if self.copies is None else self.copies
        return self._sizes(copies) * self._of_copies(clean / copies, float((clean / copies).max()))

    def _of_copies(self, clean: Floats, inserted: float) -> Floats:
        """Each copy keeps its value, whatever happens to it."""
        following = (
            np.full(len(sizes), inserted) if _inserts(change) else clean[rows]
            for rows, sizes, change, _ in self._following()
        )
        return np.concatenate([clean, *following])

    def _rows_with_points(self, clean: Any, of: Callable[[Point], Floats]) -> Any:
        """Dense rows or sparse ones, in the order of `labels`."""
        if not self.points and self.copies is None:
            return clean
        (n, width), places = clean.shape, {id(point): at for at, point in enumerate(self.points)}
        origins = self._with_points(np.arange(n), lambda point: n + places[id(point)])
        points = np.reshape([of(point) for point in self.points], (len(self.points), width))
        return spliced(clean, origins, points)

    def _with_points(self, clean: Ints, of: Callable[[Point], int]) -> Ints:
        if not self.points and self.copies is None:
            return clean
        following = (
            np.full(len(sizes), of(change)) if isinstance(change, Point) else clean[rows]
            for rows, sizes, change, _ in self._following()
        )
        values = np.concatenate([clean, *following])
        for rows, _, point, _ in self.parts if self.copies is None else ():
            if isinstance(point, Point) and not point.inserted:
                values[rows] = of(point)
        return values

    @overload
    def applied(self, question: BinaryQuestion) -> BinaryProblem: ...

    @overload
    def applied(self, question: Question) -> TrainingProblem: ...

    def applied(self, question: Question) -> TrainingProblem:
        """On the clean problem's scale, in the order of `labels`: dropped rows weigh nothing.

        The rows keep their places, so a search can start from the clean fit's slopes. Several
        classes have no use for that, and get `as_trained`, which has the same minimisers.
        """
        if not isinstance(question, BinaryQuestion):
            return self.as_trained(question)
        problem = self._chosen_on(question.problem)
        signs, clean = 2.0 * self.labels(problem) - 1, problem.row_copies
        weights = row_weights(signs, question.class_weights) / problem.n_rows
        weights *= self._of_copies(question.shares, 1.0) * self._sizes(clean)
        features = self._rows_with_points(problem.features, lambda point: point.features)
        copies = None if problem.copies is None else self._sizes(clean, with_dropped=True)
        return problem.changed(features=features, signs=signs, weights=weights, copies=copies)

    @overload
    def as_trained(self, question: BinaryQuestion) -> BinaryProblem: ...

    @overload
    def as_trained(self, question: RegressionQuestion) -> RegressionProblem: ...

    @overload
    def as_trained(self, question: Question) -> TrainingProblem: ...

    def as_trained(self, question: Question) -> TrainingProblem:
        """The mean over the rows that are there. A regression's rows keep their places."""
        if isinstance(question, RegressionQuestion):
            return question.edited({change: rows for rows, _, change, _ in self.parts})
        problem = self._chosen_on(question.problem)
        features = self._rows_with_points(problem.features, lambda point: point.features)
        shares, sizes = self._of_copies(question.shares, 1.0), self._sizes(problem.row_copies)
        columns: tuple[Any, ...] = features, self.labels(problem), shares, sizes
        there = None if sizes.all() else np.flatnonzero(sizes)
        return question.problem_on(*(each if there is None else each[there] for each in columns))

    def _chosen_on(self, problem: ProblemT) -> ProblemT:
        if len(self.rows) and (self.copies is None) != (problem.copies is None):
            raise AssertionError("The bad rows were not chosen `on` this question.")
        return problem

    def residual(self, question: Question) -> float:
        """A kernel's ε on these rows, on either scale: flips reweight rows, and points add some."""
        lift, n = question.space.lift, question.problem.n_rows
        if not isinstance(lift, KernelFactor):
            return 0.0
        assert isinstance(question, BinaryQuestion), "Several classes take no kernel."
        weights = question.class_weights
        total = question.residual * max(weights) / min(weights)
        for _, counts, point, _ in self.parts:
            if isinstance(point, Point):
                weight = np.array([counts.sum() * max(weights) / n])
                total += lift.residual(point.inputs[None], point.features[None], weight)
        return total * n / max(n - self.n_dropped, 1)
