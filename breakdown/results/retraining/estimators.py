"""Procedures that train a classifier from scratch on each bad table."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, starmap
from typing import Any, Protocol

import numpy as np
from scipy.sparse import issparse

from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats, Ints
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.model.columns import Scaling
from breakdown.overtime import OutOfTime
from breakdown.proof.criteria.outputs import Graded
from breakdown.results.retraining.procedure import Procedure, Retrained, Rows
from breakdown.results.retraining.scikit import Scored, Threshold, fit_quietly, fresh_copy
from breakdown.wording import cause_of

_SECONDS_PER_FIT, _SECONDS_PER_CELL = 0.1, 2e-6
_OTHER_SEEDS = 1_000_003
"""The first of them. It is far from the seeds that people choose."""

Task = tuple[BadRows, int | None]
"""The arguments of `Refitting.attempt`."""


class Classifier(Protocol):
    """One that is fitted. Its methods take rows in the form that it was trained on."""

    converged: bool
    cut: float

    def scores(self, rows: Any) -> Floats: ...
    def predicted(self, rows: Any) -> Ints: ...
    def graded(self, kind: Graded, rows: Any) -> Floats | None: ...


@dataclass
class Outputs(Retrained):
    """All that is kept of a model with no spec. A search holds many, and a forest is large."""

    converged: bool
    answers: dict[Rows, tuple[Floats, Ints]]
    fit: dict[str, Any]
    spreads: Floats
    grades: dict[tuple[Graded, Rows], Floats | None]
    cut: float = 0.0

    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        return self.grades[kind, rows]

    def scores(self, rows: Rows) -> Floats:
        return self.answers[rows][0]

    def predicted(self, rows: Rows) -> Ints:
        return self.answers[rows][1]

    @property
    def coefficients(self) -> None:
        return None

    @property
    def predictor(self) -> None:
        return None

    @property
    def scale(self) -> Floats:
        return self.spreads

    def described(self) -> Fit:
        return fit_without_spec(self.fit | {"converged": self.converged})


def fit_without_spec(fields: dict[str, Any]) -> Fit:
    lacking = [name for name, field in Fit.model_fields.items() if field.is_required()]
    return Fit.model_validate(dict.fromkeys(lacking) | fields)


class Refitting(Procedure):
    table: Table
    rows: dict[Rows, tuple[Any, Any]]
    """As the classifier takes them, with the places among them of the table's rows, each once."""
    grades: Sequence[Graded] = ()
    """What the request's metrics read besides the classes. Only that is worked out and kept."""

    @property
    @abstractmethod
    def clean_rows(self) -> CleanRows:
        """Those of `rows["training"]`."""

    @abstractmethod
    def _trained(self, bad: BadTable, seed: int | None) -> Retrained:
        """It raises whatever the classifier does. A `seed` takes the place of all its own."""

    def _labels(self, bad: BadTable) -> Ints:
        """In the terms of `Table.labels`."""
        dataset = self.table.dataset
        if dataset.has_several_classes:
            return bad.labels
        return (bad.labels == dataset.class_values.index(dataset.positive or "")).astype(int)

    @property
    def seconds(self) -> float:
        return _SECONDS_PER_FIT + _SECONDS_PER_CELL * self.table.features.size

    def attempt(self, bad_rows: BadRows, seed: int | None = None) -> Retrained | str:
        """The model, or why there is none."""
        bad = BadTable.of(self.clean_rows, bad_rows)
        if len(np.unique(self._labels(bad)[bad.weights > 0])) < self.table.n_classes:
            return "A class had no rows left."
        try:
            model = self._trained(bad, seed)
            if any(model.graded(kind, "test") is None for kind in self.grades):
                return "It gave no probabilities."
            return model if self._is_finite(model) else "Its scores were not finite."
        except (MemoryError, OutOfTime):
            raise
        except Exception as error:  # The classifier may raise anything on bad rows.
            return cause_of(error)

    def _is_finite(self, model: Retrained) -> bool:
        found = [*map(model.scores, self.rows), *(model.graded(k, "test") for k in self.grades)]
        return all(np.isfinite(each).all() for each in found if each is not None)

    def _attempts(self, tasks: Sequence[Task]) -> Iterator[Retrained | str]:
        return starmap(self.attempt, tasks)

    def train(self, bad_rows: BadRows) -> Retrained | None:
        return self._noted(bad_rows, self.attempt(bad_rows))

    def train_each(self, sets: Sequence[BadRows]) -> Iterator[Retrained | None]:
        return map(self._noted, sets, self._attempts([(each, None) for each in sets]))

    def _noted(self, bad_rows: BadRows, outcome: Retrained | str) -> Retrained | None:
        if not isinstance(outcome, str):
            return outcome
        self.note_failure(bad_rows, outcome)
        return None

    @cached_property
    def _second_model(self) -> Retrained | str:
        return self.attempt(NO_BAD_ROWS, _OTHER_SEEDS)

    @property
    def draws_at_random(self) -> bool:
        if isinstance(other := self._second_model, str):
            return False
        return any(not np.array_equal(other.scores(at), self.clean.scores(at)) for at in self.rows)

    def reseeded(self, count: int) -> Iterator[Retrained]:
        others = self._attempts([(NO_BAD_ROWS, _OTHER_SEEDS + at) for at in range(1, count)])
        return (each for each in chain([self._second_model], others) if not isinstance(each, str))

    @cached_property
    def _spreads(self) -> Floats:
        """Sparse columns are never magnified, or the rarest words would decide what is near."""
        features = self.table.features
        if not issparse(features):
            return Scaling.weighted(features, self.table.weights).scale
        variances = features.power(2).mean(axis=0) - features.mean(axis=0) ** 2
        return np.sqrt(np.maximum(variances, 1.0))

    def _outputs(self, classifier: Classifier, rows: Any, bad: BadTable) -> Outputs:
        """Of one that was trained on `rows`, which are those of the bad table."""
        given = {id(each): each for each, _ in self.rows.values()}
        whole = {key: (classifier.scores(x), classifier.predicted(x)) for key, x in given.items()}
        answers = {
            name: (whole[id(each)][0][places], whole[id(each)][1][places])
            for name, (each, places) in self.rows.items()
        }
        of_clean_rows = whole[id(self.rows["training"][0])][1]
        predicted = classifier.predicted(rows) if bad.points else of_clean_rows[bad.origins]
        dataset, fit = self.table.dataset, errors_of(predicted, self._labels(bad), bad.weights)
        classes = dataset.class_values if dataset.has_several_classes else None
        grades = dict[tuple[Graded, Rows], Floats | None]()
        for kind in self.grades:
            graded = {key: classifier.graded(kind, x) for key, x in given.items()}
            for name, (each, places) in self.rows.items():
                grades[kind, name] = None if (found := graded[id(each)]) is None else found[places]
        return Outputs(
            classifier.converged,
            answers,
            fit | {"classes": classes},
            self._spreads,
            grades,
            classifier.cut,
        )

    def _checked_clean(self, classifier: Classifier) -> Outputs:
        bad = BadTable.of(self.clean_rows, NO_BAD_ROWS)
        try:
            model = self._outputs(classifier, self.rows["training"][0], bad)
        except MemoryError:
            raise
        except Exception as error:  # The classifier may raise anything.
            detail = f"The model of the clean rows cannot predict. {cause_of(error)}"
            raise MethodError("training_failed", detail) from error
        if not self._is_finite(model):
            detail = "The model of the clean rows gives scores that are not finite."
            raise MethodError("training_failed", detail)
        return model


def errors_of(predicted: Ints, labels: Ints, weights: Floats) -> dict[str, float]:
    """As a `Fit` names them."""
    wrong = predicted != labels
    each_class = np.bincount(labels, weights * wrong) / np.bincount(labels, weights)
    return {
        "training_error": float(np.average(wrong, weights=weights)),
        "balanced_error": float(each_class.mean()),
    }


def added_threshold(probability: float | None, codes: Ints) -> Threshold | None:
    """Of the positive class, for a classifier whose y is these `codes`."""
    if probability is None:
        return None
    return Threshold(probability, True, not codes[1], is_added=True)


def rows_of_tables(
    table: Table, test: Table, criterion_row: Floats | None
) -> dict[Rows, tuple[Any, Any]]:
    """As `Refitting.rows`, for a classifier of the features."""
    tables: dict[Rows, Table] = {"training": table, "test": test}
    rows: dict[Rows, Any] = {name: (t.features, t.first_copies()) for name, t in tables.items()}
    if criterion_row is not None:
        rows["criterion"] = criterion_row[None], slice(None)
    return rows


class EstimatorProcedure(Refitting):
    """Trains a scikit-learn estimator on the table's features."""

    def __init__(
        self,
        estimator: Any,
        table: Table,
        test: Table,
        seed: int,
        criterion_row: Floats | None = None,
        codes: Ints | None = None,
        threshold: float | None = None,
    ) -> None:
        """`codes` has the y for each of `Table.labels`, if those are to be in another order.

        Above `threshold`, a probability, a row gets the positive class.
        """
        self._codes = np.arange(table.n_classes) if codes is None else codes
        self._threshold = added_threshold(threshold, self._codes)
        self.estimator, self.table, self._seed = estimator, table, seed
        self.rows = rows_of_tables(table, test, criterion_row)

    @cached_property
    def clean_rows(self) -> CleanRows:
        return CleanRows.as_stored(self.table)

    @cached_property
    def clean(self) -> Retrained:
        bad = BadTable.of(self.clean_rows, NO_BAD_ROWS)
        try:
            classifier = self._fitted(self.table.features, bad, None)
        except ValueError as error:
            detail = f"The model cannot be trained on these rows. {cause_of(error)}"
            raise MethodError("training_failed", detail) from error
        return self._checked_clean(classifier)

    def _trained(self, bad: BadTable, seed: int | None) -> Retrained:
        rows = bad.features(self.table.features)
        return self._outputs(self._fitted(rows, bad, seed), rows, bad)

    def _fitted(self, rows: Any, bad: BadTable, seed: int | None) -> Classifier:
        options = {} if self.table.weights is None else {"sample_weight": bad.weights}
        used, classes = self._seed if seed is None else seed, np.arange(self.table.n_classes)
        copy = fresh_copy(self.estimator, used, every_seed=seed is not None)
        warned = fit_quietly(copy, rows, self._codes[self._labels(bad)], options, used)
        return _Decoded(Scored(copy, classes, used, not warned, self._threshold), self._codes)


@dataclass
class _Decoded:
    """A classifier of `codes`, in the terms of `Table.labels`."""

    coded: Classifier
    codes: Ints

    def __post_init__(self) -> None:
        self.converged = self.coded.converged
        self.cut = 0.0 - self.coded.cut if self.codes[0] else self.coded.cut

    def scores(self, rows: Any) -> Floats:
        scores = self.coded.scores(rows)
        return scores[:, self.codes] if scores.ndim > 1 else scores * np.diff(self.codes)

    def predicted(self, rows: Any) -> Ints:
        return self.codes.argsort()[self.coded.predicted(rows)]

    def graded(self, kind: Graded, rows: Any) -> Floats | None:
        if (found := self.coded.graded(kind, rows)) is None:
            return None
        return found[:, self.codes] if found.ndim > 1 else found * np.diff(self.codes)
