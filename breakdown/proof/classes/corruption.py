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
    """Each array has an entry for each bad row, or for each change to some of a row's copies."""

    rows: Ints
    """`NONE` for an inserted one."""
    labels: Ints
    """The new class; `NONE` for a dropped one."""
    choices: Ints
    """Its place in `points`; `NONE` if it keeps its features."""
    points: tuple[Floats, ...] = ()
    """Standardised."""
    counts: Ints | None = None
    copies: Ints | None = None
    """These two are as in `Corruption`."""

    @classmethod
    def of(cls, rows: object = (), labels: object = ()) -> "ClassCorruption":
        """Flips and drops, of rows that have no copies."""
        places = np.array(rows, int)
        return cls(places, np.array(labels, int), np.full(len(places), NONE))

    @classmethod
    def on(cls, question: ClassQuestion) -> "ClassCorruption":
        """No bad rows yet."""
        return replace(cls.of(), copies=question.problem.copies)

    @property
    def row_counts(self) -> Ints:
        return np.ones(len(self.rows), np.int64) if self.counts is None else self.counts

    def __len__(self) -> int:
        return len(self.rows) if self.counts is None else int(self.counts.sum())

    def __getitem__(self, places: Ints | Bools | slice) -> "ClassCorruption":
        return self.keeping(places, self.row_counts[places])

    def keeping(self, places: Ints | Bools | slice, counts: Ints) -> "ClassCorruption":
        rows, labels, choices = self.rows[places], self.labels[places], self.choices[places]
        kept = None if self.copies is None else counts
        return replace(self, rows=rows, labels=labels, choices=choices, counts=kept)

    def adding(
        self, rows: Ints, labels: Ints, point: Floats | None = None, counts: Ints | None = None
    ) -> "ClassCorruption":
        """`counts` are of those rows' copies; by default one of each."""
        choice, more = (NONE, ()) if point is None else (len(self.points), (point,))
        added = np.array([rows, labels, np.full(len(rows), choice)], np.int64)
        counts = np.ones(len(rows), np.int64) if counts is None else counts
        entries = np.array([self.rows, self.labels, self.choices])
        if self.copies is None:
            rows, labels, choices = np.hstack([entries, added.repeat(counts, axis=1)])
            return ClassCorruption(rows, labels, choices, (*self.points, *more))
        entries, places = np.unique(np.hstack([entries, added]), axis=1, return_inverse=True)
        totals = np.bincount(places.ravel(), np.append(self.row_counts, counts)).astype(np.int64)
        rows, labels, choices = entries
        return ClassCorruption(rows, labels, choices, (*self.points, *more), totals, self.copies)

    @property
    def placed(self) -> Bools:
        return self.choices != NONE

    def free(self, clean: Ints) -> Ints:
        """How many of each row's `clean` copies it leaves alone."""
        own = self.rows != NONE
        taken = np.bincount(self.rows[own], self.row_counts[own], len(clean))
        return clean - taken.astype(np.int64)

    def _layout(self, n_distinct: int) -> tuple[Ints, Ints, Ints]:
        """For each row that is there afterwards: its clean row, its entry here, and its copies.

        Either of the first two may be `NONE`. The clean rows come first. Inserted rows follow them,
        and so do the changed ones if the rows have copies.
        """
        entries, own = np.full(n_distinct, NONE), self.rows != NONE
        if self.copies is None:
            entries[self.rows[own]], left = np.flatnonzero(own), np.ones(n_distinct, np.int64)
            left[self.rows[self.labels == NONE]], following = 0, np.flatnonzero(~own)
        else:
            left, following = self.free(self.copies), np.flatnonzero(self.labels != NONE)
        kept = np.flatnonzero(left)
        return (
            np.append(kept, self.rows[following]),
            np.append(entries[kept], following),
            np.append(left[kept], self.row_counts[following]),
        )

    def new_labels(self, clean: Ints) -> Ints:
        """Of the rows that are there afterwards."""
        origins, entries, _ = self._layout(len(clean))
        return np.where(entries == NONE, clean[origins], np.append(self.labels, NONE)[entries])

    def new_rows(self, clean: Floats, points: Floats) -> Floats:
        """In the same order, given `points` in the coordinates of `clean`."""
        if self.copies is None and not self.placed.any() and NONE not in self.labels:
            return clean
        origins, entries, _ = self._layout(len(clean))
        rows, choices = clean[origins], np.append(self.choices, NONE)[entries]
        rows[choices != NONE] = points[choices[choices != NONE]]
        return rows

    def new_weights(self, clean: Floats) -> Floats:
        """In the same order, of one copy each. An inserted one is as heavy as the heaviest."""
        return np.append(clean, clean.max())[self._layout(len(clean))[0]]

    def used_inputs(self, question: ClassQuestion) -> Floats:
        return self.inputs(question)[np.unique(self.choices[self.placed])]

    def inputs(self, question: ClassQuestion) -> Floats:
        return np.reshape(self.points, (len(self.points), question.space.rows.shape[1]))

    def applied(self, question: ClassQuestion) -> ClassProblem:
        problem, points = question.problem, question.space.embed(self.inputs(question))
        features = self.new_rows(problem.features, points)
        if (self.copies is None) != (problem.copies is None):
            if len(self.rows):
                raise AssertionError("The bad rows were not chosen `on` this question.")
            return problem
        shares, copies = self.new_weights(problem.copy_shares), self._layout(len(problem.labels))[2]
        return problem.with_rows(features, self.new_labels(problem.labels), shares, copies)

    def permitted(self, question: ClassQuestion) -> bool:
        """Every class must keep a row, since a model is retrained on the classes that it sees."""
        kind, geometry, clean = question.contamination, question.geometry, question.problem.labels
        rows, inserted, dropped = self.rows, self.rows == NONE, self.labels == NONE
        flipped = ~(self.placed | dropped)
        offsets = self.inputs(question)[self.choices[self.placed]] - geometry.mean_input
        distances = np.append(np.linalg.norm(offsets, axis=1), geometry.distances[rows[flipped]])
        return bool(
            self.free(question.problem.row_copies).min() >= 0
            and np.all(inserted == kind.inserts)
            and np.all(dropped == (kind.edit is Edit.DROP))
            and (kind.places or not self.placed.any())
            and (kind.edit is Edit.FLIP or not flipped.any())
            and np.all(self.labels[flipped] != clean[rows[flipped]])
            and np.all(distances <= geometry.radius * (1 + 1e-9))
            and len(np.unique(self.new_labels(clean))) == question.problem.n_classes
        )
