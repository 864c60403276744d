"""Between the API's models and fits, and those of the mathematics."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Fit, Model, ScalingConstants
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.table import Table
from breakdown.model.kernel_factor import EXACT_UP_TO_ROWS, KernelFactor
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.predictor import Predictor
from breakdown.model.problem import AnyProblem, Solution, TrainingProblem
from breakdown.model.scaling import Scaling
from breakdown.model.space import Space
from breakdown.model.spec import ModelSpec
from breakdown.model.wald import standard_errors
from breakdown.solvers.fitting import FOLDS, Fitted
from breakdown.wording import counted, named

_FEW_ROWS, _SMALL_SHARE = 5, 0.05


def spec_of(
    model: Model, n_features: int, positive: str | None, classes: Sequence[str] = ()
) -> ModelSpec:
    """For a resolved model. With no `positive` class, it is of all the `classes`."""
    several = positive is None and len(classes) > 2
    kernel = model.kernel.model_dump(exclude_none=True) if model.kernel else {}
    single = () if model.regularization is None else (model.regularization,)
    weights: Any = model.class_weight or {}
    if not isinstance(weights, str):
        each = tuple(weights.get(value, 1.0) for value in classes)
        weights = each if several else _by_sign(weights, positive)
    return ModelSpec(
        loss=LOSSES[model.loss].with_rho(model.rho),
        regularizations=tuple(model.regularization_grid or single),
        inverse_strength=model.C,
        l1_ratio=model.l1_ratio,
        class_weight=weights,
        n_classes=len(classes) if several else 2,
        kernel=Kernel(**{"gamma": 1 / n_features, **kernel}),
        standardize=_scaling_of(model),
        intercept_scaling=(model.intercept_scaling or math.inf) if model.fit_intercept else 0.0,
    )


def _scaling_of(model: Model) -> bool | Literal["fixed"] | Scaling:
    given = model.standardize
    if isinstance(given, ScalingConstants):
        return Scaling(np.array(given.center), np.array(given.scale))
    return True if given is None else given


def spec_on(model: Model, table: Table) -> ModelSpec:
    spec = spec_of(
        model, table.features.shape[1], table.dataset.positive, table.dataset.class_values
    )
    return replace(spec, weights=table.weights, copies=table.copies)


def _by_sign(weights: dict[str, float], positive: str | None) -> tuple[float, float]:
    negative = next((weight for name, weight in weights.items() if name != positive), 1.0)
    return negative, weights.get(positive or "", 1.0)


def pinned(model: Model, regularization: float, **changes: object) -> Model:
    """The model with one λ."""
    strength = {"regularization": regularization, "C": None, "regularization_grid": None}
    return Model.model_validate(model.model_dump() | strength | changes)


def in_table_units(predictor: Predictor) -> tuple[float, list[float] | None]:
    """The intercept, and the coefficients if the kernel is linear."""
    if predictor.kernel.type != "linear":
        return predictor.intercept, None
    coefficients = predictor.coefficients / predictor.scale
    return predictor.intercept - float(coefficients @ predictor.center), coefficients.tolist()


def describe_fit(
    space: Space,
    problem: AnyProblem,
    solution: Solution,
    constrained: bool = False,
    weights: Floats | None = None,
    classes: Sequence[str] = (),
) -> Fit:
    """A `constrained` minimum is no estimate, so it has no standard errors.

    `weights` are those of the problem's rows, unless all are 1. `classes` name several.
    """
    weights = np.ones(problem.n_rows) if weights is None else weights
    predictors = [*map(space.predictor, np.atleast_2d(solution.theta))]
    intercepts, coefficients = zip(*map(in_table_units, predictors), strict=True)
    linear, mistakes = space.kernel.type == "linear", problem.mistakes(solution.theta)
    standardized = [each.coefficients.tolist() if linear else None for each in predictors]
    fields: dict[str, Any] = {
        "intercept": intercepts[0],
        "coefficients": coefficients[0],
        "standardized_intercept": predictors[0].intercept,
        "standardized_coefficients": standardized[0],
    }
    unpenalised = problem.loss == LOSSES["logistic"] and problem.regularization == 0
    if not isinstance(problem, TrainingProblem):
        fields = dict.fromkeys(fields) | {"classes": [*classes], "intercepts": [*intercepts]}
        fields["class_coefficients"] = [*coefficients] if linear else None
        fields["standardized_class_coefficients"] = standardized if linear else None
    elif unpenalised and coefficients[0] and not constrained and problem.counts.all():
        unit = math.sqrt(weights.sum() / problem.n_rows)
        errors = standard_errors(space, problem, solution.theta) / unit
        fields |= _wald_tests(np.append(intercepts[0], coefficients[0]), errors)
    return Fit(
        **fields,
        objective=solution.objective,
        training_error=float(np.average(mistakes, weights=weights)),
        balanced_error=mean_of_classes(mistakes, problem.labels, weights),
        norm=float(np.linalg.norm(solution.beta)),
        regularization=problem.regularization,
        converged=solution.converged,
        kernel_rank=None if linear else problem.dimension,
    )


def described(fitted: Fitted, dataset: Dataset) -> Fit:
    weights, classes = fitted.weights, dataset.class_values
    return describe_fit(fitted.space, fitted.problem, fitted.solution, False, weights, classes)


def _wald_tests(estimates: Floats, errors: Floats) -> dict[str, Any]:
    shown, p_values = (
        [value if math.isfinite(value) else None for value in values.tolist()]
        for values in (errors, 2 * ndtr(-np.abs(estimates) / errors))
    )
    return {
        "intercept_standard_error": shown[0],
        "intercept_p_value": p_values[0],
        "standard_errors": shown[1:],
        "p_values": p_values[1:],
    }


def mean_of_classes(values: Bools, labels: Ints, weights: Floats) -> float:
    """Over the classes that have rows."""
    totals = np.bincount(labels, weights)
    return float(np.mean(np.bincount(labels, values * weights)[totals > 0] / totals[totals > 0]))


def fit_warnings(fitted: Fitted) -> list[Notice]:
    warnings = []
    if not fitted.solution.converged:
        warnings.append(not_converged("the fit"))
    warnings += fold_warnings(int(fitted.problem.counts.min())) if fitted.tuning else []
    if isinstance(fitted.space.lift, KernelFactor) and len(fitted.space.rows) > EXACT_UP_TO_ROWS:
        message = (
            f"Past {EXACT_UP_TO_ROWS:,} rows the model is fitted in the span of "
            f"{fitted.problem.dimension:,} sampled rows. Bounds and witnesses allow for the rest."
        )
        warnings.append(Notice(code="low_rank_kernel", message=message))
    return warnings


def rare_class_warnings(dataset: Dataset) -> list[Notice]:
    few = min(_FEW_ROWS, _SMALL_SHARE * dataset.n_rows)
    rare = [entry.value for entry in dataset.classes if entry.count < few]
    if not (rare and dataset.has_several_classes):
        return []
    message = (
        f"The label has {len(dataset.classes)} classes, with fewer than {_FEW_ROWS} rows of "
        f"{named(rare)}. If that is a misspelling, correct it: nothing is proved of as many "
        "bad rows as the smallest class has."
    )
    return [Notice(code="rare_class", message=message, columns=[dataset.label])]


def fold_warnings(fewest: int) -> list[Notice]:
    """For a choice made by cross-validation, given the rows of the smallest class."""
    message = (
        f"One class has only {counted(fewest, 'row')}, so five folds cannot each hold one, and "
        "what cross-validation chooses is unreliable. Add rows, or set `regularization` yourself."
    )
    return [Notice(code="too_few_rows_to_tune", message=message)] * (fewest < FOLDS)


def not_converged(what: str) -> Notice:
    message = (
        f"The solver stopped short of its tolerance on {what}. Standardise the features or raise "
        "`regularization`."
    )
    return Notice(code="not_converged", message=message)
