"""The steps of training that bad rows change: a spec's own, and those that a request names."""

from dataclasses import dataclass, field, replace

import numpy as np

from breakdown.api_schemas.contamination import Threat
from breakdown.api_schemas.criteria import PredictionCriterion
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.routing import is_regression
from breakdown.arrays import Bools
from breakdown.data.encoding import CategoryColumn, NumericColumn
from breakdown.data.table import Table
from breakdown.model.columns import Collinearity, Scaling
from breakdown.model.steps import Category, Imputer, Scaler, Steps
from breakdown.results.models import spec_on
from breakdown.results.obstacles import CoveredStep, Obstacle, suspects_in
from breakdown.wording import named, quoted

Request = BreakdownRequest | GuaranteeRequest

_FEW_COLUMNS = 200
"""With more columns than this and than rows, a fit is much quicker in the span of the rows."""
_FREEZE_SCALING = (
    'To freeze it, set `standardize` to "fixed", and train with the constants that the result\'s '
    "`model` then gives."
)
_FREEZE_TRANSFORM = _FREEZE_SCALING.replace("To freeze it", "To freeze them")
TRANSFORM_STEPS = {
    "rank": "the columns' ranks",
    "clip": "the limits that the columns are clipped to",
}
FILL_IN = "To freeze it, fill in the missing values before you upload the table."
ENCODE = "To freeze them, upload a column of 0 and 1 for each level."
_UNSEEN_LEVEL = Obstacle(
    "A test row has a level that no training row has, and a bad row that brings that level would "
    "decide its score. Leave such test rows out."
)


@dataclass
class OwnSteps:
    """What our own `fit` of a spec, and the upload before it, work out again from the bad rows."""

    steps: Steps = field(default_factory=Steps)
    """Those that are `covered`, in the table's units."""
    covered: list[CoveredStep] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)

    def add(self, name: str, cure: str, is_covered: bool, **described: object) -> None:
        if is_covered:
            self.steps = replace(self.steps, **described)  # type: ignore[arg-type]
            self.covered.append(CoveredStep(name, cure))
        else:
            self.obstacles.append(Obstacle.of_step(name, cure))

    def changed_by(self, rows: int) -> "OwnSteps":
        """Without those that so many bad rows, or groups, surely leave as they are."""
        obstacles = [each for each in self.obstacles if each.harmless_rows < rows]
        return replace(self, obstacles=obstacles) if rows else OwnSteps()

    def __bool__(self) -> bool:
        return bool(self.covered or self.obstacles)


def own_steps(model: Model, threat: Threat, table: Table, others_lack: bool = False) -> OwnSteps:
    """`others_lack` says that a row which is only scored may have had a value imputed."""
    found = OwnSteps(obstacles=collinear_obstacles(model, threat, table))
    if model.estimates_transform() and not threat.traits.only_relabels:
        found.add(TRANSFORM_STEPS[str(model.transform)], _FREEZE_TRANSFORM, False)
    elif not (threat.traits.only_relabels or model.has_frozen_scaling()):
        _add_steps_of_columns(found, model, threat, table, others_lack)
    if model.class_weight == "balanced":
        cure = "To freeze them, give `class_weight` as a number for each class."
        found.add("the balanced class weights", cure, True, balanced="weights")
    if len(grid := sorted({*(model.regularization_grid or ())})) > 1:
        cure = "To freeze it, give the λ that a `fit` job chooses as `regularization`."
        penalties = tuple((strength, model.l1_ratio) for strength in grid)
        # At λ = 0 the model is fitted in another space, and bad rows may leave it with no fit.
        name = "the tuned λ" if grid[0] else "the tuned λ, which may be 0,"
        found.add(name, cure, grid[0] > 0, penalties=penalties)
    # Such a spec's witnesses are replayed with its λ, so its proof cannot hold C fixed instead.
    states_lambda = model.C is None and model.regularization != 0
    if found.covered and states_lambda and threat.traits.changes_row_count:
        found.steps = replace(found.steps, penalty_per_row=True)
    return found


def collinear_obstacles(model: Model, threat: Threat, table: Table) -> list[Obstacle]:
    """Without a penalty the stand-in keeps to the clean rows' span, and a new row need not."""
    if model.regularization != 0 or not threat.traits.moves_features:
        return []
    is_dense = table.dataset.stored_entries is None
    if not is_dense or _collinearity(model, table) is None:
        return []
    reason = (
        "Some columns are constant or collinear and there is no penalty, so one new row that "
        "breaks their relation can move the coefficients anywhere. Leave the redundant columns "
        "out, or add a penalty."
    )
    return [Obstacle(reason)]


def _collinearity(model: Model, table: Table) -> Collinearity | None:
    spec = spec_on(model, table)
    return spec.collinearity(spec.transformed(table.features))


def _add_steps_of_columns(
    found: OwnSteps, model: Model, threat: Threat, table: Table, others_lack: bool
) -> None:
    by_column, cure = _has_own_coordinates(model, table), None
    # Without a penalty, a free intercept and the coefficients make up for any scaling.
    if model.standardize is not False and not (model.regularization == 0 and model.fit_intercept):
        # Constants belong to the encoded features, so this cure freezes the encoding too.
        cure = _FREEZE_SCALING
        found.add("the scaling of the columns", cure, by_column, scalers=(_scaler(model, table),))
        if not by_column:
            return
    if model.has_frozen_encoding():
        return
    _add_imputers(found, table, others_lack, by_column, cure or FILL_IN)
    _add_categories(found, model, threat, table, by_column, cure or ENCODE)


def _has_own_coordinates(model: Model, table: Table) -> bool:
    """Whether each column can be one coordinate of the fit, as a proof about its step needs."""
    n, width = table.features.shape
    never_rotated = table.dataset.stored_entries is not None or model.l1_ratio > 0
    return model.is_linear() and (never_rotated or width <= max(n + 1, _FEW_COLUMNS))


def _scaler(model: Model, table: Table) -> Scaler:
    """Sparse rows are not centred, which their free intercept makes up for."""
    width, is_dense = table.features.shape[1], table.dataset.stored_entries is None
    return Scaler(
        "median_deviation" if model.has_bounded_loss() else "standard",
        np.arange(width),
        np.ones(width),
        centres=is_dense,
        weighted=True,
    )


def _add_imputers(
    found: OwnSteps, table: Table, others_lack: bool, by_column: bool, cure: str
) -> None:
    """The upload does not record which cells it filled, only in which columns."""
    dataset = table.dataset
    if not (dataset.imputed_columns or others_lack):
        return
    numeric = {at.start: c for c, at in table.encoding.spans() if isinstance(c, NumericColumn)}
    lacking = dataset.may_have_imputed([column.name for column in numeric.values()])
    imputers = tuple(
        Imputer("median", at, column.fill, None if column.name in lacking else 0)
        for at, column in numeric.items()
        if column.fill is not None
    )
    if not (lacking or (others_lack and imputers)):
        return
    # Proofs bound a plain median, and with row weights the upload takes a weighted one.
    is_plain = not (dataset.weight_column or dataset.fractional_weights)
    name = f"the imputed median of {named(sorted(lacking))}" if lacking else "the imputed medians"
    found.add(name, cure, by_column and is_plain and bool(imputers), imputers=imputers)


def _add_categories(
    found: OwnSteps, model: Model, threat: Threat, table: Table, by_column: bool, cure: str
) -> None:
    categories, traits = categories_of(table), threat.traits
    if categories and traits.moves_features:
        each = tuple(Category(np.arange(at.start, at.stop), True) for at in categories.values())
        found.add(f"the levels of {named([*categories])}", cure, by_column, categories=each)
    if not categories or traits.verb == "inserted":
        return
    suspects = suspects_in(table, threat)

    def harmless(levels: list[Bools]) -> int:
        return int(min(table.dataset.n_rows, *map(suspects.units_holding, levels))) - 1

    for name, columns in categories.items():
        # Another level that loses its rows gets a coefficient of 0, as if it had no column.
        levels = table.features[:, columns] != 0
        in_first = ~levels.any(axis=1)
        step = f"the first level of {quoted(name)}"
        found.obstacles.append(Obstacle.of_step(step, cure, harmless([in_first])))
        if not model.is_linear():
            # A kernel still measures distance along that column, in a scored row that has it.
            step = f"the levels of {quoted(name)}"
            found.obstacles.append(Obstacle.of_step(step, cure, harmless([in_first, *levels.T])))


def categories_of(table: Table) -> dict[str, slice]:
    if not table.dataset.indicator_features:
        return {}
    spans = table.encoding.spans()
    return {column.name: at for column, at in spans if isinstance(column, CategoryColumn)}


def steps_of_spec(request: Request, table: Table, test: Table) -> OwnSteps:
    """A regression has none to replay, since its own refits work them out again."""
    assert request.contamination is not None
    if is_regression(request, table.dataset):
        return OwnSteps()
    others_lack = bool(test.dataset.imputed_columns)
    if isinstance(criterion := getattr(request, "criterion", None), PredictionCriterion):
        row, spans = table.encode_row(criterion.row), table.encoding.spans()
        others_lack |= any(row[at.start] == column.fill for column, at in spans)
    found = own_steps(request.model, request.contamination, table, others_lack)
    if found.steps.categories and any(w.code == "unseen_category" for w in test.dataset.warnings):
        found.obstacles.append(_UNSEEN_LEVEL)
    if _scales_choose_the_fit(request, table):
        name = "the scaling, which chooses among the equally good fits of collinear columns,"
        found.obstacles.append(Obstacle.of_step(name, _FREEZE_SCALING))
    return found


def _scales_choose_the_fit(request: Request, table: Table) -> bool:
    """Without a penalty the shortest fit is taken. A sign or a test is of a determined part."""
    assert request.contamination is not None
    model, criterion = request.model, getattr(request, "criterion", None)
    if model.regularization != 0 or model.standardize is not True or hasattr(criterion, "feature"):
        return False
    if request.contamination.traits.only_relabels or table.dataset.stored_entries is not None:
        return False
    found = _collinearity(model, table)
    return found is not None and bool(np.isin(found.independent, found.involved).any())


def steps_to_prove(request: Request, table: Table, test: Table) -> Steps | None:
    """In the table's units. None if the bad rows change none, or if no proof would be kept."""
    rows = request.bad_rows(table.dataset) if request.kind == "guarantee" else 1
    # A curve keeps its proofs for the few rows that leave an obstacle harmless.
    own = steps_of_spec(request, table, test).changed_by(1)
    if not rows or own.obstacles:
        return None
    ours, given = own.steps, _given_steps(request, table)
    theirs = {each.column for each in given.imputers}
    steps = Steps(
        ours.scalers + given.scalers,
        (*(each for each in ours.imputers if each.column not in theirs), *given.imputers),
        ours.categories + given.categories,
        ours.balanced or given.balanced,
        ours.penalty_per_row or given.penalty_per_row,
        ours.penalties + given.penalties,
    )
    return steps if any(vars(steps).values()) else None


def names_steps(request: Request, table: Table) -> bool:
    """Whether its bad rows can change any of the request's `steps`, which we cannot replay."""
    is_classifier = not is_regression(request, table.dataset)
    return is_classifier and any(vars(_given_steps(request, table)).values())


def _given_steps(request: Request, table: Table) -> Steps:
    assert request.contamination is not None
    given, threat = request.steps, request.contamination.traits
    if given is None:
        return Steps()
    of_objective = Steps(
        balanced=given.balanced,
        penalty_per_row=given.penalty_per_row and threat.changes_row_count,
        penalties=tuple(
            (1 / (table.total_weight * one.C * (2 - one.l1_ratio)), one.l1_ratio)
            for one in given.penalties
        ),
    )
    if threat.only_relabels:
        return of_objective
    scalers = (
        Scaler(
            one.by,
            np.array(one.features),
            np.array(one.units),
            one.centres,
            one.scales,
            one.quantiles,
            one.weighted,
        )
        for one in given.scalers
    )
    imputers = (Imputer(one.by, one.feature, one.fill, one.missing) for one in given.imputers)
    categories = (Category(np.array(one.features), one.drops_one) for one in given.categories)
    return replace(
        of_objective, scalers=(*scalers,), imputers=(*imputers,), categories=(*categories,)
    )


def needs_whole_columns(request: Request, table: Table) -> bool:
    """A step changes single columns, so its proof needs a space that is not rotated."""
    if not (request.prove and _has_own_coordinates(request.model, table)):
        return False
    steps = steps_to_prove(request, table, table)
    return steps is not None and bool(steps.scalers or steps.imputers or steps.categories)


def standardised(steps: Steps, scaling: Scaling) -> Steps:
    """From the table's units to those of the inputs."""
    center, scale = scaling.center, scaling.scale
    scalers = (replace(one, units=one.units / scale[one.columns]) for one in steps.scalers)
    imputers = (
        replace(one, fill=float((one.fill - center[one.column]) / scale[one.column]))
        for one in steps.imputers
    )
    return replace(steps, scalers=(*scalers,), imputers=(*imputers,))
