"""Rows that are overwritten or flipped."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from breakdown.arrays import Floats, Ints
from breakdown.problem import Problem
from breakdown.question import Question
from breakdown.spec import row_weights


@dataclass(frozen=True, eq=False)
class Point:
    inputs: Floats
    """Standardised."""
    features: Floats
    sign: float

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Point):
            return NotImplemented
        return self.sign == other.sign and np.array_equal(self.inputs, other.inputs)


@dataclass(frozen=True)
class Corruption:
    rows: Ints = field(default_factory=lambda: np.empty(0, int))
    choices: Ints = field(default_factory=lambda: np.empty(0, int))
    """For each row its place in `points`, or −1 for a flip."""
    points: tuple[Point, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def adding(self, rows: Ints, point: Point | None) -> "Corruption":
        points = self.points if point is None or point in self.points else (*self.points, point)
        choices = np.full(len(rows), -1 if point is None else points.index(point))
        return Corruption(np.append(self.rows, rows), np.append(self.choices, choices), points)

    def keeping(self, places: Ints) -> "Corruption":
        choices = self.choices[places]
        used = np.unique(choices[choices >= 0])
        choices = np.where(choices < 0, -1, np.searchsorted(used, choices))
        return Corruption(self.rows[places], choices, tuple(self.points[at] for at in used))

    def groups(self) -> Iterator[tuple[Ints, Point | None]]:
        """The rows that each point overwrites, after the flipped rows."""
        for choice in np.unique(self.choices):
            rows = np.sort(self.rows[self.choices == choice])
            yield rows, None if choice < 0 else self.points[choice]

    def signs(self, clean: Floats) -> Floats:
        signs = clean.copy()
        for rows, point in self.groups():
            signs[rows] = -clean[rows] if point is None else point.sign
        return signs

    def placed_in(self, question: Question) -> tuple[Question, "Corruption"]:
        """The question in the least space that holds the points, and their coordinates there."""
        if not self.points:
            return question, self
        inputs = np.array([point.inputs for point in self.points])
        question = question.spanning(inputs)
        coordinates = zip(self.points, question.space.embed(inputs), strict=True)
        points = tuple(replace(point, features=features) for point, features in coordinates)
        return question, replace(self, points=points)

    def overwrite(self, inputs: Floats) -> Floats:
        """A contaminated copy of the standardised rows."""
        inputs = inputs.copy()
        for rows, point in self.groups():
            if point is not None:
                inputs[rows] = point.inputs
        return inputs

    @contextmanager
    def applied(self, question: Question) -> Iterator[Problem]:
        """The contaminated problem. To spare a copy, it borrows the clean features' memory."""
        problem = question.problem
        signs = self.signs(problem.signs)
        weights = row_weights(signs, question.class_weights) / problem.n_rows
        overwritten = self.rows[self.choices >= 0]
        clean = problem.features[overwritten]
        try:
            for rows, point in self.groups():
                if point is not None:
                    problem.features[rows] = point.features
            yield replace(problem, signs=signs, weights=weights)
        finally:
            problem.features[overwritten] = clean
