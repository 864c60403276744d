"""One particular set of bad rows, and the training problem that it leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class Corruption:
    rows: Ints = field(default_factory=lambda: np.empty(0, int))
    """Distinct. For an inserted point the number only tells its copies apart."""
    choices: Ints = field(default_factory=lambda: np.empty(0, int))
    """For each row its place in `points`, or the value of its `Edit`."""
    points: tuple[Point, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def adding(self, rows: Ints, change: Change) -> "Corruption":
        points = self.points
        if isinstance(change, Point) and change not in points:
            points = (*points, change)
        choice = points.index(change) if isinstance(change, Point) else change.value
        choices = np.append(self.choices, np.full(len(rows), choice))
        return Corruption(np.append(self.rows, rows), choices, points)

    def keeping(self, places: Ints) -> "Corruption":
        choices = self.choices[places]
        used = np.unique(choices[choices >= 0])
        choices = np.where(choices < 0, choices, np.searchsorted(used, choices))
        return Corruption(self.rows[places], choices, tuple(self.points[at] for at in used))

    def groups(self) -> Iterator[tuple[Ints, Change]]:
        """The rows of each change, edits first."""
        for choice in np.unique(self.choices).tolist():
            rows = np.sort(self.rows[self.choices == choice])
            yield rows, Edit(choice) if choice < 0 else self.points[choice]

    @property
    def dropped(self) -> Ints:
        return np.sort(self.rows[self.choices == Edit.DROP.value])

    def leaves_no_rows(self, question: Question) -> bool:
        return len(self.dropped) == question.problem.n_rows

    def permitted(self, question: Question) -> bool:
        def farthest(rows: Ints, change: Change) -> float:
            if isinstance(change, Point):
                return float(np.linalg.norm(change.inputs - question.mean_input))
            return float(question.distances[rows].max())

        return len(np.unique(self.rows)) == len(self) and all(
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

    def signs(self, clean: Floats) -> Floats:
        """Of every clean row, dropped or not, and then of the inserted ones."""
        signs = self._with_points(clean, lambda point: point.sign).copy()
        signs[self.rows[self.choices == Edit.FLIP.value]] *= -1
        return signs

    def inputs(self, clean: Floats) -> Floats:
        """The standardised rows, in the order of `signs`."""
        return self._with_points(clean, lambda point: point.inputs)

    def weights(self, clean: Floats) -> Floats:
        """In the order of `signs`. An inserted row is as heavy as the heaviest."""
        added = sum(
            len(rows) for rows, at in self.groups() if isinstance(at, Point) and at.inserted
        )
        return np.append(clean, np.full(added, clean.max()))

    def _with_points(self, clean: Any, of: Callable[[Point], Floats | float]) -> Any:
        if not self.points:
            return clean
        if issparse(clean):
            n, places = clean.shape[0], {id(point): at for at, point in enumerate(self.points)}
            origins = self._with_points(np.arange(n), lambda point: n + places[id(point)])
            return spliced(clean, origins, np.array([of(point) for point in self.points]))
        placed = [(rows, point) for rows, point in self.groups() if isinstance(point, Point)]
        added = [np.repeat([of(point)], len(rows), 0) for rows, point in placed if point.inserted]
        values = np.concatenate([clean, *added])
        for rows, point in placed:
            if not point.inserted:
                values[rows] = of(point)
        return values

    def applied(self, question: Question) -> TrainingProblem:
        """On the clean problem's scale, in the order of `signs`: dropped rows weigh nothing."""
        problem = question.problem
        signs = self.signs(problem.signs)
        weights = row_weights(signs, question.class_weights) / problem.n_rows
        weights[: problem.n_rows] *= question.shares
        weights[self.dropped] = 0
        features = self._with_points(problem.features, lambda point: point.features)
        return replace(problem, features=features, signs=signs, weights=weights)

    def as_trained(self, question: Question) -> TrainingProblem:
        """The same minimisers, as a mean over the rows that are there: C stays, so λ moves."""
        problem = self.applied(question)
        there = np.flatnonzero(problem.weights) if len(self.dropped) else slice(None)
        signs = problem.signs[there]
        growth = question.problem.n_rows / len(signs)
        return replace(
            problem,
            features=problem.features[there],
            signs=signs,
            weights=problem.weights[there] * growth,
            regularization=problem.regularization * growth,
        )

    def residual(self, question: Question) -> float:
        """A kernel's ε on these rows, on either scale: flips reweight rows, and points add some."""
        lift, weights, n = question.space.lift, question.class_weights, question.problem.n_rows
        if not isinstance(lift, KernelFactor):
            return 0.0
        total = question.residual * max(weights) / min(weights)
        for rows, point in self.groups():
            if isinstance(point, Point):
                weight = np.array([len(rows) * max(weights) / n])
                total += lift.residual(point.inputs[None], point.features[None], weight)
        return total * n / max(n - len(self.dropped), 1)
