"""How a model is trained from rows, all of them or a sample, and what one training gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.refits import FailedTraining
from breakdown.api_schemas.witnesses import Assumption, BadRows
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS
from breakdown.data.table import Table, under_own_indices
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.model.problem import classes_of
from breakdown.model.transforms import Transform
from breakdown.proof.criteria.outputs import Graded
from breakdown.results.obstacles import CoveredStep, Obstacle

Rows = Literal["training", "test", "criterion"]
"""The clean rows of either table, each once, or the one row of a `prediction` criterion."""


class Retrained(ABC):
    """A model, as the procedure trained it on some rows."""

    converged: bool
    cut: float = 0.0
    """Of two classes, its threshold as a score. A threshold that is tuned differs in each fit."""

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """Above the `cut` is the positive class. Of several classes, each has a column."""

    def margins(self, rows: Rows) -> Floats:
        return self.scores(rows) - self.cut

    def predicted(self, rows: Rows) -> Ints:
        """In the terms of `Table.labels`."""
        return classes_of(self.scores(rows), self.cut)

    @abstractmethod
    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        """As scikit-learn's scorers would take it. None if the model gives none."""

    @property
    @abstractmethod
    def coefficients(self) -> Floats | None:
        """Of a linear model, in the clean table's units. A row for each class, or one for two."""

    @property
    def other_coefficients(self) -> Floats | None:
        """Likewise, of features that the clean table lacks, if training has made any."""
        return None

    @property
    @abstractmethod
    def predictor(self) -> Predictor | None:
        """Of two classes, as a function of the clean table's features, if it is one."""

    @property
    @abstractmethod
    def scale(self) -> Floats:
        """What the model divides each feature by. Angles are taken in the clean model's."""

    @property
    def transform(self) -> Transform | None:
        """A spec's own. `coefficients` and `scale` are then of what it makes of the features."""
        return None

    @abstractmethod
    def described(self) -> Fit: ...

    def p_value(self, column: int) -> float:
        """Not a number where the coefficient has no test."""
        value = (self.described().p_values or [None] * (column + 1))[column]
        return np.nan if value is None else value


class Procedure(ABC):
    obstacles: Sequence[Obstacle] = ()
    covered: Sequence[CoveredStep] = ()
    assumptions: Sequence[Assumption] = ()
    """Those that the stand-in's result does not have."""
    caveat: str = ""
    """A sentence that must follow whatever is proved."""
    name: str = "the model"
    """As in a sentence."""
    failures: Sequence[FailedTraining] = ()
    """Each training so far that gave no model."""
    has_plain_test: bool = True
    """Whether its p-values are the stand-in's, and not those of robust errors or of a t test."""
    counts_no_fit_as_broken: bool = False
    """Whether separating the classes, or leaving only one, breaks the model by definition."""

    @property
    def trains_as_stand_in(self) -> bool:
        """Whether what is shown of the stand-in on some bad rows is also true of the procedure."""
        return not (self.obstacles or self.covered)

    @property
    @abstractmethod
    def clean(self) -> Retrained: ...

    @property
    @abstractmethod
    def seconds(self) -> float:
        """About what one training takes. It is worked out from sizes, so that results repeat."""

    @abstractmethod
    def train(self, bad_rows: BadRows) -> Retrained | None:
        """None if no model comes of these rows."""

    def train_each(self, sets: Sequence[BadRows]) -> Iterator[Retrained | None]:
        """In order, and each as soon as it is ready. The caller may stop asking at any one.

        A procedure that trains several at once notes each failure just before it yields the None.
        """
        return map(self.train, sets)

    def note_failure(self, bad_rows: BadRows, cause: str) -> None:
        failure = FailedTraining(cause=cause, bad_rows=bad_rows)
        self.failures = [*self.failures, failure]

    @property
    def draws_at_random(self) -> bool:
        """Whether another seed may give another model of the same rows."""
        return False

    def reseeded(self, count: int) -> Iterator[Retrained]:
        """Models of the clean rows under so many other seeds, if it `draws_at_random`."""
        return iter(())

    def possible(self, bad_rows: BadRows, radius: float | None, in_range: bool) -> BadRows | None:
        """With the nearest new points that can be given to training, if there are any."""
        return bad_rows


class OnSample(Procedure):
    """`train` and `held` are positions in the table. Without `held`, the test rows stay."""

    def __init__(self, whole: Procedure, table: Table, train: Ints, held: Ints | None) -> None:
        self._whole, known = whole, table.row_indices[table.first_copies()]
        self._left_out = table.named(np.setdiff1d(np.arange(len(table.row_indices)), train))
        parts: dict[Rows, Ints] = {"training": train}
        if held is not None:
            parts["test"] = held
        self.tables = {rows: under_own_indices(table, np.sort(at)) for rows, at in parts.items()}
        self.places = {
            rows: np.searchsorted(known, np.unique(table.row_indices[at]))
            for rows, at in parts.items()
        }

    @cached_property
    def clean(self) -> Retrained:
        if (model := self.train(NO_BAD_ROWS)) is None:
            raise MethodError(
                "too_few_rows",
                "Your model could not be trained on a sample of its rows. Use more of them, or "
                f"every row. {''.join(each.cause for each in self._whole.failures[-1:])}",
            )
        return model

    @property
    def seconds(self) -> float:
        return self._whole.seconds

    def possible(self, bad_rows: BadRows, radius: float | None, in_range: bool) -> BadRows | None:
        return self._whole.possible(bad_rows, radius, in_range)

    def train(self, bad_rows: BadRows) -> Retrained | None:
        return self._of_sample(self._whole.train(self._in_whole(bad_rows)))

    def train_each(self, sets: Sequence[BadRows]) -> Iterator[Retrained | None]:
        return map(self._of_sample, self._whole.train_each([*map(self._in_whole, sets)]))

    def _of_sample(self, model: Retrained | None) -> Retrained | None:
        return None if model is None else _OfSample(model, self.places)

    def _in_whole(self, bad_rows: BadRows) -> BadRows:
        indices, _, counts = self._left_out
        own = bad_rows.dropped_row_indices
        copies = [*(counts or [1] * len(indices)), *(bad_rows.dropped_counts or [1] * len(own))]
        dropped, places = np.unique(np.array([*indices, *own], int), return_inverse=True)
        changes = {
            "dropped_row_indices": dropped.tolist(),
            "dropped_counts": np.bincount(places, copies, len(dropped)).astype(int).tolist(),
        }
        return bad_rows.model_copy(update=changes)


@dataclass
class _OfSample(Retrained):
    model: Retrained
    places: dict[Rows, Ints]

    def __post_init__(self) -> None:
        self.converged, self.cut = self.model.converged, self.model.cut

    def scores(self, rows: Rows) -> Floats:
        if rows not in self.places:
            return self.model.scores(rows)
        return self.model.scores("training")[self.places[rows]]

    def predicted(self, rows: Rows) -> Ints:
        if rows not in self.places:
            return self.model.predicted(rows)
        return self.model.predicted("training")[self.places[rows]]

    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        if rows not in self.places:
            return self.model.graded(kind, rows)
        whole = self.model.graded(kind, "training")
        return None if whole is None else whole[self.places[rows]]

    @property
    def coefficients(self) -> Floats | None:
        return self.model.coefficients

    @property
    def other_coefficients(self) -> Floats | None:
        return self.model.other_coefficients

    @property
    def predictor(self) -> Predictor | None:
        return self.model.predictor

    @property
    def scale(self) -> Floats:
        return self.model.scale

    @property
    def transform(self) -> Transform | None:
        return self.model.transform

    def described(self) -> Fit:
        return self.model.described()
