"""A model spec's procedure: this product's own `fit`, on the bad table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.models import Fit, Model
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.bad_tables import NO_BAD_ROWS, BadTable, CleanRows
from breakdown.data.encoding import CategoryColumn
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.model.predictor import Predictor
from breakdown.results.models import described, spec_of, spec_on, with_constants
from breakdown.results.posing import Request
from breakdown.results.retraining.procedure import Obstacle, Procedure, Retrained, Rows
from breakdown.results.retraining.readings import Readings
from breakdown.solvers.fitting import FOLDS, Fitted, fit_model
from breakdown.wording import named, quoted

_FREEZE_SCALING = (
    'To freeze it, set `standardize` to "fixed", and train with the constants that the result\'s '
    "`model` then gives."
)


def obstacles_of(model: Model, threat: Contamination, table: Table) -> list[Obstacle]:
    """The steps of our own `fit` that these bad rows can change."""
    found = collinear_obstacles(model, threat, table)
    if model.class_weight == "balanced":
        cure = "To freeze them, give `class_weight` as a number for each class."
        found.append(Obstacle.of_step("the balanced class weights", cure))
    if len({*(model.regularization_grid or ())}) > 1:
        cure = "To freeze it, give the λ that a `fit` job chooses as `regularization`."
        found.append(Obstacle.of_step("the tuned λ", cure))
    if threat.traits.only_relabels or model.has_frozen_scaling():
        return found
    # Without a penalty, a free intercept and the coefficients make up for any scaling.
    if model.standardize is not False and not (model.regularization == 0 and model.fit_intercept):
        return [Obstacle.of_step("the scaling of the columns", _FREEZE_SCALING), *found]
    return [*_of_encoding(threat, table), *found]


def collinear_obstacles(model: Model, threat: Contamination, table: Table) -> list[Obstacle]:
    """Without a penalty the stand-in keeps to the clean rows' span, and a new row need not."""
    if model.regularization != 0 or not threat.traits.moves_features:
        return []
    is_dense = table.dataset.stored_entries is None
    if not is_dense or spec_on(model, table).collinearity(table.features) is None:
        return []
    reason = (
        "Some columns are constant or collinear and there is no penalty, so one new row that "
        "breaks their relation can move the coefficients anywhere. Leave the redundant columns "
        "out, or add a penalty."
    )
    return [Obstacle(reason)]


def _of_encoding(threat: Contamination, table: Table) -> list[Obstacle]:
    found, categories = [], _categories(table)
    if filled := sorted(table.dataset.imputed_columns - {*categories}):
        cure = "To freeze it, fill in the missing values before you upload the table."
        found.append(Obstacle.of_step(f"the imputed median of {named(filled)}", cure))
    cure = "To freeze them, upload a column of 0 and 1 for each level."
    if categories and threat.traits.moves_features:
        return [*found, Obstacle.of_step(f"the levels of {named([*categories])}", cure)]
    places, copies = table.first_copies(), table.copy_counts()
    for name, columns in categories.items():
        # Another level that loses its rows gets a coefficient of 0, as if it had no column.
        in_first = int(copies @ ~table.features[places, columns].any(axis=1))
        found.append(Obstacle.of_step(f"the first level of {quoted(name)}", cure, in_first - 1))
    return found


def _categories(table: Table) -> dict[str, slice]:
    found, end = {}, 0
    for column in table.encoding.columns:
        features = slice(end, end := end + len(column.feature_names()))
        if isinstance(column, CategoryColumn):
            found[column.name] = features
    return found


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

    def __init__(
        self, request: ModelRequest, table: Table, test: Table, obstacles: list[Obstacle]
    ) -> None:
        self.request, self.table, self.test, self.obstacles = request, table, test, obstacles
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
        if not self._model.has_frozen_scaling():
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
        for columns in _categories(self.table).values():
            if rows[:, columns].any(axis=1).all():
                rows[:, columns.start + rows[:, columns].any(axis=0).argmax()] = 0


@dataclass
class _SpecFit(Retrained):
    procedure: SpecProcedure
    fitted: Fitted

    def __post_init__(self) -> None:
        fitted, found = self.fitted, self.fitted.solution
        self.converged = found.converged
        self._each = [*map(fitted.space.predictor, np.atleast_2d(found.theta))]

    def scores(self, rows: Rows) -> Floats:
        scores = [one.scores(self.procedure.features[rows]) for one in self._each]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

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

    def described(self) -> Fit:
        return described(self.fitted, self.procedure.table.dataset)


def _obstacles_at(request: Request, table: Table, rows: int) -> list[Obstacle]:
    """The steps that so many bad rows can change."""
    assert request.contamination is not None
    obstacles = obstacles_of(request.model, request.contamination, table)
    return [each for each in obstacles if each.harmless_rows < rows]


def may_prove(request: Request, table: Table, rows: int) -> bool:
    """Whether a proof about the stand-in, for so many bad rows, would be of any use."""
    return request.prove and not _obstacles_at(request, table, rows)


def readings_for(request: Request, table: Table, test: Table, rows: int) -> Readings | None:
    """None if so many bad rows change no step, so that the stand-in is the procedure."""
    if not (obstacles := _obstacles_at(request, table, rows)):
        return None
    return Readings(request, table, test, SpecProcedure(request, table, test, obstacles))
