"""One particular set of bad rows among several classes."""

from dataclasses import dataclass, replace

import numpy as np

from breakdown.arrays import Bools, Floats, Ints
from breakdown.model.classes import ClassProblem
from breakdown.proof.changes import Edit
from breakdown.proof.classes.question import ClassQuestion

NONE = -1


@dataclass(frozen=True)
class ClassCorruption:
    """Each array has an entry for each bad row."""

    rows: Ints
    """`NONE` for an inserted one."""
    labels: Ints
    """The new class; `NONE` for a dropped one."""
    choices: Ints
    """Its place in `points`; `NONE` if it keeps its features."""
    points: tuple[Floats, ...] = ()
    """Standardised."""

    @classmethod
    def of(cls, rows: object = (), labels: object = ()) -> "ClassCorruption":
        """Flips and drops."""
        places = np.array(rows, int)
        return cls(places, np.array(labels, int), np.full(len(places), NONE))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Ints | Bools | slice) -> "ClassCorruption":
        rows, labels, choices = self.rows[places], self.labels[places], self.choices[places]
        return replace(self, rows=rows, labels=labels, choices=choices)

    def adding(self, rows: Ints, labels: Ints, point: Floats | None = None) -> "ClassCorruption":
        choice, more = (NONE, ()) if point is None else (len(self.points), (point,))
        return ClassCorruption(
            np.append(self.rows, rows),
            np.append(self.labels, labels),
            np.append(self.choices, np.full(len(rows), choice)),
            (*self.points, *more),
        )

    @property
    def placed(self) -> Bools:
        return self.choices != NONE

    def new_labels(self, clean: Ints) -> Ints:
        """Of the clean rows that are left, and then of the inserted ones."""
        labels = np.append(clean, self.labels[self.rows == NONE])
        labels[self.rows[self.rows != NONE]] = self.labels[self.rows != NONE]
        return labels[labels != NONE]

    def new_rows(self, clean: Floats, points: Floats) -> Floats:
        """In the same order, given `points` in the coordinates of `clean`."""
        if not self.placed.any() and NONE not in self.labels:
            return clean
        replaced = self.placed & (self.rows != NONE)
        rows = np.vstack([clean, points[self.choices[self.rows == NONE]]])
        rows[self.rows[replaced]] = points[self.choices[replaced]]
        return np.delete(rows, self.rows[self.labels == NONE], axis=0)

    def new_weights(self, clean: Floats) -> Floats:
        """In the same order. An inserted row is as heavy as the heaviest."""
        weights = np.append(clean, np.full(np.count_nonzero(self.rows == NONE), clean.max()))
        return np.delete(weights, self.rows[self.labels == NONE])

    def used_inputs(self, question: ClassQuestion) -> Floats:
        return self.inputs(question)[np.unique(self.choices[self.placed])]

    def inputs(self, question: ClassQuestion) -> Floats:
        return np.reshape(self.points, (len(self.points), question.space.rows.shape[1]))

    def applied(self, question: ClassQuestion) -> ClassProblem:
        problem, points = question.problem, question.space.embed(self.inputs(question))
        features = self.new_rows(problem.features, points)
        shares = self.new_weights(problem.row_shares)
        return problem.with_rows(features, self.new_labels(problem.labels), shares)

    def permitted(self, question: ClassQuestion) -> bool:
        """Every class must keep a row, since a model is retrained on the classes that it sees."""
        kind, geometry, clean = question.contamination, question.geometry, question.problem.labels
        rows, inserted, dropped = self.rows, self.rows == NONE, self.labels == NONE
        flipped = ~(self.placed | dropped)
        offsets = self.inputs(question)[self.choices[self.placed]] - geometry.mean_input
        distances = np.append(np.linalg.norm(offsets, axis=1), geometry.distances[rows[flipped]])
        return bool(
            len(np.unique(rows[~inserted])) == np.count_nonzero(~inserted)
            and np.all(inserted == kind.inserts)
            and np.all(dropped == (kind.edit is Edit.DROP))
            and (kind.places or not self.placed.any())
            and (kind.edit is Edit.FLIP or not flipped.any())
            and np.all(self.labels[flipped] != clean[rows[flipped]])
            and np.all(distances <= geometry.radius * (1 + 1e-9))
            and len(np.unique(self.new_labels(clean))) == question.problem.n_classes
        )
