"""A model spec's procedure: this product's own `fit`, on the bad table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.model.transforms import Transform
from breakdown.proof.criteria.outputs import Graded, output_of
from breakdown.results.models import as_proved, described, spec_of, with_constants
from breakdown.results.retraining.procedure import Procedure, Retrained, Rows
from breakdown.results.retraining.readings import Readings
from breakdown.results.steps import OwnSteps, Request, categories_of, steps_of_spec
from breakdown.solvers.fitting import FOLDS, Fitted, fit_model


def training_seconds(model: Model, table: Table) -> float:
    """About, for one fit from scratch."""
    n, width = len(table.first_copies()), table.features.shape[1]
    width = width if model.is_linear() else min(n, 2000)
    cells = table.dataset.stored_entries or n * width * (1 + width / 200)
    fits = FOLDS * len(model.regularization_grid or ()) + 1
    fits *= len(table.dataset.classes) if table.dataset.has_several_classes else 1
    return fits * (3e-3 + 1e-7 * cells) * (40 if model.has_bounded_loss() else 1)


class SpecProcedure(Procedure):
    counts_no_fit_as_broken = True

    def __init__(self, request: ModelRequest, table: Table, test: Table, own: OwnSteps) -> None:
        self.request, self.table, self.test = request, table, test
        self.obstacles, self.covered = own.obstacles, own.covered
        self._rows = CleanRows.of(table)

    @cached_property
    def clean(self) -> Retrained:
        return self._fitted(BadTable.of(self._rows, NO_BAD_ROWS))

    @property
    def seconds(self) -> float:
        return training_seconds(self.request.model, self.table)

    def train(self, bad_rows: BadRows) -> Retrained | None:
        try:
            return self._fitted(BadTable.of(self._rows, bad_rows))
        except MethodError:
            return None

    @cached_property
    def features(self) -> dict[Rows, Any]:
        tables: dict[Rows, Table] = {"training": self.table, "test": self.test}
        found = {name: each.features[each.first_copies()] for name, each in tables.items()}
        if isinstance(criterion := getattr(self.request, "criterion", None), PredictionCriterion):
            found["criterion"] = self.table.encode_row(criterion.row)[None]
        return found

    @cached_property
    def _model(self) -> Model:
        return with_constants(self.request.model, self.table)

    def _fitted(self, bad: BadTable) -> Retrained:
        dataset, rows = self.table.dataset, bad.features(self.features["training"])
        weights = None if np.all(bad.weights == 1) else bad.weights
        if not self._model.has_frozen_encoding():
            self._move_first_levels(rows)
        budget, targets = Budget(self.request.effort, self.request.seed), bad.labels.astype(float)
        if not dataset.has_several_classes:
            targets = np.where(bad.labels == self._positive, 1.0, -1.0)
        spec = spec_of(self._model, rows.shape[1], dataset.positive, dataset.class_values)
        if len(np.unique(targets)) < spec.n_classes:
            raise MethodError("one_class", "A class has no rows left.")
        return _SpecFit(self, fit_model(rows, targets, replace(spec, weights=weights), budget))

    @property
    def _positive(self) -> int:
        return self.table.dataset.class_values.index(self.table.dataset.positive or "")

    def _move_first_levels(self, rows: Floats) -> None:
        """A category's first level has no feature. If it has no rows left, the next is first."""
        for columns in categories_of(self.table).values():
            if rows[:, columns].any(axis=1).all():
                rows[:, columns.start + rows[:, columns].any(axis=0).argmax()] = 0


@dataclass
class _SpecFit(Retrained):
    procedure: SpecProcedure
    fitted: Fitted

    def __post_init__(self) -> None:
        fitted, found = self.fitted, self.fitted.solution
        self.converged, self.cut = found.converged, fitted.problem.cut
        self._each = [*map(fitted.space.predictor, np.atleast_2d(found.theta))]

    def scores(self, rows: Rows) -> Floats:
        scores = [one.scores(self.procedure.features[rows]) for one in self._each]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    def graded(self, kind: Graded, rows: Rows) -> Floats | None:
        if kind == "probabilities" and not self.procedure.request.model.is_multinomial():
            return None
        return output_of(kind, self.scores(rows))

    @property
    def coefficients(self) -> Floats | None:
        if self.fitted.space.kernel.type != "linear":
            return None
        return np.array([one.coefficients / one.scale for one in self._each])

    @property
    def predictor(self) -> Predictor:
        return self._each[0]

    @property
    def scale(self) -> Floats:
        return self._each[0].scale

    @property
    def transform(self) -> Transform | None:
        return self.fitted.space.transform

    def described(self) -> Fit:
        return described(self.fitted, self.procedure.table.dataset)


def may_prove(request: Request, table: Table, rows: int) -> bool:
    """Whether a proof about the stand-in, for so many bad rows, would be of any use."""
    return request.prove and not steps_of_spec(request, table, table).changed_by(rows).obstacles


def most_to_prove(request: GuaranteeRequest, table: Table) -> int:
    """The most bad rows, up to those that are asked about, for which one would."""
    harmless = (each.harmless_rows for each in steps_of_spec(request, table, table).obstacles)
    return min([request.provable_rows(table.dataset), *harmless]) * request.prove


def spec_readings(request: GuaranteeRequest, table: Table, test: Table) -> Readings:
    """Whether or not its bad rows change a step."""
    own = steps_of_spec(request, table, test).changed_by(request.bad_rows(table.dataset))
    return _readings(request, table, test, own)


def readings_for(request: Request, table: Table, test: Table, rows: int) -> Readings | None:
    """None if so many bad rows change no step, so that the stand-in is the procedure."""
    if not (own := steps_of_spec(request, table, test).changed_by(rows)):
        return None
    return _readings(request, table, test, own)


def _readings(request: Request, table: Table, test: Table, own: OwnSteps) -> Readings:
    """The first few rows may change no step, and get the frozen proof.

    That holds C fixed, and what is shown must be about the same spec.
    """
    if not own.changed_by(1):
        model = as_proved(request.model, request.contamination, table)
        request = request.model_copy(update={"model": model})
    return Readings(request, table, test, SpecProcedure(request, table, test, own))
