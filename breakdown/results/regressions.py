"""From a spec and a table to a regression's problem, test and question, and its fits in words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.models import Fit, Model, ScalingConstants
from breakdown.api_schemas.routing import has_wald_test, wald_options
from breakdown.api_schemas.witnesses import Assumption
from breakdown.arrays import Floats, Ints
from breakdown.data.encoding import NumericColumn
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.coefficients import EveryCoefficient
from breakdown.model.columns import Scaling
from breakdown.model.outcomes import OUTCOME_LOSSES
from breakdown.model.projection import by_levels
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.wald import WaldTest
from breakdown.proof.contamination import Contamination
from breakdown.proof.regression.enclosure import regression_doubt
from breakdown.proof.regression.question import RegressionQuestion, space_of
from breakdown.results.caveats import NOT_ASKED
from breakdown.results.models import constants_of, wald_fields
from breakdown.results.obstacles import Obstacle, suspects_in
from breakdown.results.phrases import units
from breakdown.results.steps import FILL_IN, categories_of
from breakdown.solvers.fitting import Fitted
from breakdown.solvers.regression import solve_regression
from breakdown.wording import named, quoted


def absorbed_by(model: Model, table: Table) -> tuple[int, ...]:
    """The places of the features that a fixed effect's own column became."""
    return tuple(table.encoding.places_of(model.fixed_effects))


def _weights(table: Table) -> Floats:
    """As the user gave them, times a binomial's trials."""
    weights = np.ones(len(table.features)) if table.weights is None else table.weights
    return weights if table.trials is None else weights * table.trials


def scaling_of(model: Model, table: Table) -> Scaling:
    if isinstance(given := model.standardize, ScalingConstants):
        return Scaling(np.array(given.center), np.array(given.scale))
    if not given:
        return Scaling.of(table.features, False)
    return Scaling.weighted(table.features, table.weights)


def _keeps_its_lambda(request: Any) -> bool:
    """Otherwise C stays as it was when rows are dropped, as it does for a classifier."""
    model, steps = request.model, getattr(request, "steps", None)
    return bool(steps and steps.penalty_per_row) or (model.standardize is True and model.C is None)


def _problem(request: Any, table: Table) -> RegressionProblem:
    model, weights = request.model, _weights(table)
    outcomes = table.labels().astype(float) if table.outcomes is None else table.outcomes
    offsets = np.zeros(len(weights)) if table.offsets is None else table.offsets
    scaling, total = scaling_of(model, table), float(weights.sum())
    # Means of 0 do not stay so once rows are dropped.
    centres = model.standardize is True or scaling.center.any()
    if centres and not (model.fit_intercept or model.fixed_effects):
        raise MethodError(
            "centring_needs_intercept",
            "Standardising centres the columns, which changes a regression that has no intercept. "
            "Set `standardize` to false, or `fit_intercept` to true.",
        )
    deviations = np.ones(len(weights)) if table.weights is None else table.weights
    absorbed = absorbed_by(model, table)
    return RegressionProblem(
        np.delete(table.features, absorbed, axis=1) if absorbed else table.features,
        outcomes if table.trials is None else outcomes / table.trials,
        weights / total,
        OUTCOME_LOSSES[model.loss],
        offsets if table.exposures is None else offsets + np.log(table.exposures),
        by_levels([*_fixed_effects(model, table).values()]),
        model.regularization if model.C is None else 1 / (2 * total * model.C),
        math.inf if model.fit_intercept else 0.0,
        trials=table.trials,
        scales=np.delete(scaling.scale, absorbed),
        scale_weights=deviations if model.standardize is True else None,
        penalty_on_mean=_keeps_its_lambda(request),
    )


def _fixed_effects(model: Model, table: Table) -> dict[str, Ints]:
    return {name: table.groups_of(name).codes.astype(np.int64) for name in model.fixed_effects}


def _categories(model: Model, table: Table) -> dict[str, slice]:
    return {
        name: at for name, at in categories_of(table).items() if name not in model.fixed_effects
    }


def _levels(model: Model, table: Table) -> dict[str, Ints]:
    """Each row's level, from 0, of every category among the features and every fixed effect."""
    categories = {
        name: (table.features[:, at] != 0) @ np.arange(1, at.stop - at.start + 1)
        for name, at in _categories(model, table).items()
    }
    return categories | _fixed_effects(model, table)


def fit_regression(request: Any, table: Table) -> Fitted:
    problem = _problem(request, table)
    fit = solve_regression(problem)
    if fit.converged and problem.is_swamped(fit.projection):
        raise MethodError(
            "swamped_rows",
            "A few rows so outweigh the others, by their weights or their values, that rounding "
            "cannot tell some columns apart. Look for a huge number that stands for a missing one.",
        )
    if regression_doubt(problem, fit) is None:
        raise MethodError(
            "separated_data",
            "No fit was found to exist: some columns predict the outcome of some rows perfectly, "
            "or nearly so, and the coefficients grow without end. Leave those columns or rows out, "
            "or set `regularization` above 0.",
        )
    return Fitted(space_of(problem), problem, None, fit, weights=table.weights)


def wald_test(request: Any, table: Table) -> WaldTest | None:
    """As statsmodels makes it of a formula that has each category and fixed effect once."""
    model, asked, dataset = request.model, wald_options(request), table.dataset
    if not has_wald_test(model, dataset):
        return None
    is_linear, effects = model.loss == "least_squares", _fixed_effects(model, table)
    own = (at for column, at in table.encoding.spans() if column.name not in effects)
    columns = sum(at.stop - at.start for at in own) + bool(model.fit_intercept or effects)
    clusters = None if asked.cluster is None else table.groups_of(asked.cluster).codes
    levels = [*_levels(model, table).values()]
    if asked.design_levels is not None:
        levels = [table.groups_of(name).codes.astype(np.int64) for name in asked.design_levels]
    return WaldTest(
        _weights(table),
        "HC0" if asked.cov_type == "HC1" and not is_linear else asked.cov_type,
        is_linear and asked.cov_type == "nonrobust" if asked.use_t is None else asked.use_t,
        None if clusters is None else clusters.astype(np.int64),
        asked.use_correction,
        asked.df_correction,
        asked.design_columns or columns + sum(int(codes.max()) for codes in effects.values()),
        tuple(levels),
        table.row_indices if dataset.count_column else None,
        asked.expected_information,
    )


def obstacle_to_proofs(request: Any, table: Table) -> Obstacle | None:
    """The first step of the upload that dropped rows can change in a way that no proof covers."""
    model, threat = request.model, request.contamination
    if not threat.traits.removes_rows or model.has_frozen_scaling():
        return None
    if filled := _imputed_numbers(table):
        return Obstacle.of_step(f"the imputed median of {named(filled)}", FILL_IN)
    # Without a penalty, an intercept makes up for whichever level comes first.
    if model.regularization == 0 and (model.fit_intercept or model.fixed_effects):
        return None
    suspects = suspects_in(table, threat)
    counts = {
        name: suspects.units_holding(~table.features[:, at].any(axis=1))
        for name, at in _categories(model, table).items()
    }
    name = min(counts, key=counts.__getitem__, default=None)
    if name is None or counts[name] == math.inf:
        return None
    cure = "To freeze it, upload a column of 0 and 1 for each level."
    return Obstacle.of_step(f"the first level of {quoted(name)}", cure, int(counts[name]) - 1)


def _imputed_numbers(table: Table) -> list[str]:
    columns = (each for each in table.encoding.columns if isinstance(each, NumericColumn))
    filled = [each.name for each in columns if each.fill is not None]
    return sorted(table.dataset.may_have_imputed(filled))


def regression_question(
    request: Any, fitted: Fitted, table: Table, contamination: Contamination
) -> RegressionQuestion:
    problem, fit = fitted.problem, fitted.solution
    assert isinstance(problem, RegressionProblem) and isinstance(fit, RegressionFit)
    obstacle = obstacle_to_proofs(request, table)
    provable = getattr(request, "prove_up_to", None) or math.inf
    model = request.model
    question = RegressionQuestion(
        fitted.space,
        problem,
        fit,
        wald_test(request, table),
        absorbed=absorbed_by(model, table),
        criterion=EveryCoefficient(),
        contamination=contamination,
        provable_units=provable if obstacle is None else min(provable, obstacle.harmless_rows),
    )
    spans = () if model.has_frozen_scaling() else _categories(model, table).values()
    own = (slice(question.column_of(at.start), question.column_of(at.stop)) for at in spans)
    return replace(question, categories=(*own,))


def as_answered(request: Any, table: Table) -> Model:
    """The spec that the figures are about, as `as_proved` is for a classifier."""
    model, threat = request.model, getattr(request, "contamination", None)
    if model.standardize == "fixed":
        scaling = scaling_of(model, table)
        model = model.model_copy(
            update={"standardize": constants_of(scaling.center, scaling.scale)}
        )
    drops = threat is not None and threat.traits.removes_rows
    if not (drops and model.regularization) or _keeps_its_lambda(request):
        return model
    strength = 1 / (2 * float(_weights(table).sum()) * model.regularization)
    in_c = {"C": strength, "regularization": None}
    return model.model_copy(update=in_c) if 1e-12 <= strength <= 1e12 else model


def describe_regression(
    problem: RegressionProblem, fit: RegressionFit, test: WaldTest | None, absorbed: Sequence[int]
) -> Fit:
    """As a weighted mean over the rows that are kept. An absorbed feature has 0, and no error."""
    kept, has_intercept = float(problem.weights.sum()), not problem.factors
    gaps = np.array(absorbed, int) - np.arange(len(absorbed)) + 1
    theta = np.insert(fit.theta, gaps, 0.0)
    described = Fit(
        intercept=float(fit.theta[0]) if has_intercept else None,
        coefficients=theta[1:].tolist(),
        standardized_intercept=None,
        standardized_coefficients=None,
        objective=fit.objective / kept,
        training_error=None,
        balanced_error=None,
        norm=None,
        regularization=problem.regularization / kept,
        converged=fit.converged,
    )
    if test is None or not fit.converged:
        return described
    estimates = [*map(test.at(problem, fit).estimate, np.eye(problem.dimension + 1))]
    errors, df = np.insert([each.error for each in estimates], gaps, np.nan), estimates[0].df
    return described.model_copy(update=wald_fields(theta, errors, df))


def given_outcomes(question: RegressionQuestion, table: Table) -> tuple[Floats, Floats]:
    """`outcome_ends` as the table would hold them: of a binomial, in successes."""
    assert table.outcomes is not None
    ends = question.contamination.ends(table.outcomes)  # type: ignore[attr-defined]
    least, most = question.problem.loss.outcome_range
    low, high = np.clip(ends, least, most if table.trials is None else table.trials)
    return low, high


def level_warnings(model: Model, table: Table, dropped: Ints) -> list[Notice]:
    """For the rows that a witness drops."""
    emptied, rebased = dict[str, int](), []
    for name, codes in _levels(model, table).items() if len(dropped) else ():
        sizes = np.bincount(codes)
        lost = (sizes > 0) & (np.bincount(codes[dropped], minlength=len(sizes)) == sizes)
        emptied |= {name: int(lost.sum())} if lost.any() else {}
        rebased += [name] * bool(lost[0] and name not in model.fixed_effects)
    message = (
        f"The witness leaves no row in {sum(emptied.values()):,} of the levels of "
        f"{named([*emptied])}. The refit does without those levels."
    )
    if rebased and not model.has_frozen_scaling():
        message += (
            f" The first level of {named(rebased)} is among them, so the next takes its place, and "
            "that category's coefficients are measured from there."
        )
    notice = Notice(code="witness_empties_level", message=message, columns=[*emptied])
    return [notice] * bool(emptied)


def perfect_level_warnings(problem: RegressionProblem) -> list[Notice]:
    count = int(np.count_nonzero(problem.infinite_sides))
    message = (
        f"{count:,} of the rows are in groups whose outcome never leaves one end of its range. "
        "Their fixed effects are infinite, so they say nothing of the coefficients."
    )
    return [Notice(code="perfectly_fitted_groups", message=message)] * bool(count)


def scarce_column_warnings(
    request: Any, table: Table, features: Iterable[str], most: float
) -> list[Notice]:
    """For each feature that up to `most` dropped rows or groups can leave without variation."""
    model, threat, notices = request.model, request.contamination, []
    if model.regularization != 0 or not threat.traits.removes_rows:
        return []
    suspects, has_constant = suspects_in(table, threat), model.fit_intercept or model.fixed_effects
    for name in features:
        column = table.features[:, table.dataset.feature_names.index(name)]
        values, counts = np.unique(column, return_counts=True)
        usual = values[counts.argmax()] if has_constant else 0.0
        if (count := suspects.units_holding(column != usual)) <= most:
            message = (
                f"{quoted(name)} is {usual:g} in all but {units(int(count), threat)}. Dropping "
                "so many can leave its coefficient undetermined, so no proof goes that far."
            )
            notices.append(Notice(code="scarce_feature", message=message, columns=[name]))
    return notices


def regression_assumptions(
    request: Any, question: RegressionQuestion, table: Table
) -> list[Assumption]:
    """Beside those that any model has."""
    drops = request.contamination.traits.removes_rows and not request.model.has_frozen_scaling()
    messages = {
        "frozen_fills": drops
        and bool(_imputed_numbers(table))
        and "A witness's refit keeps each imputed value as it is in the clean table."
    }
    if not question.contamination.edit:
        low, high = given_outcomes(question, table)
        messages["outcome_range"] = (
            f"A wrong outcome lies between {low.min():.15g} and {high.max():.15g}"
            + ", and is no more than its row's trials" * (table.trials is not None)
            + ". Outcomes beyond that must be rejected before training."
        )
    return [Assumption(code=code, message=text) for code, text in messages.items() if text]


def why_unproved(request: Any, table: Table, rows: int) -> str:
    """Of so many bad rows or groups."""
    if not request.prove or rows > (getattr(request, "prove_up_to", None) or rows):
        return NOT_ASKED
    if (obstacle := obstacle_to_proofs(request, table)) and obstacle.harmless_rows < rows:
        return obstacle.reason
    return (
        "The search could not confine the refit tightly enough, or rule out bad rows that leave "
        "the coefficient undetermined. A higher `effort` or fewer bad rows may help."
    )
