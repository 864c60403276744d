"""Between the API's models and fits, and those of the mathematics.

A spec can also be frozen: its steps become constants, so that a proof about it covers retraining.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr, stdtr

from breakdown.api_schemas.contamination import Contamination
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Fit, Model, ScalingConstants, TransformConstants
from breakdown.arrays import Bools, Floats, Ints
from breakdown.data.table import Table
from breakdown.model.columns import Scaling
from breakdown.model.hessian import standard_errors
from breakdown.model.kernels import Kernel
from breakdown.model.losses import LOSSES
from breakdown.model.predictor import Predictor
from breakdown.model.problem import BinaryProblem, Solution, TrainingProblem
from breakdown.model.space import Space
from breakdown.model.sparse import SparseScaling
from breakdown.model.spec import ModelSpec
from breakdown.model.transforms import Transform
from breakdown.solvers.fitting import Fitted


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
        cut=model.cut(),
        transform=_transform_of(model),
    )


def _transform_of(model: Model) -> Literal["rank", "clip"] | Transform | None:
    if not isinstance(given := model.transform, TransformConstants):
        return given
    ranks = None if given.ranks is None else (*map(np.array, given.ranks),)
    return Transform((*map(np.array, given.knots),), ranks)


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


def in_table_units(predictor: Predictor) -> tuple[float, list[float] | None]:
    """The intercept, and the coefficients if the kernel is linear."""
    if predictor.kernel.type != "linear":
        return predictor.intercept, None
    coefficients = predictor.coefficients / predictor.scale
    return predictor.intercept - float(coefficients @ predictor.center), coefficients.tolist()


def describe_fit(
    space: Space,
    problem: TrainingProblem,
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
    unpenalised = (
        problem.loss in (LOSSES["logistic"], LOSSES["probit"]) and problem.regularization == 0
    )
    if not isinstance(problem, BinaryProblem):
        fields = dict.fromkeys(fields) | {"classes": [*classes], "intercepts": [*intercepts]}
        fields["class_coefficients"] = [*coefficients] if linear else None
        fields["standardized_class_coefficients"] = standardized if linear else None
    elif unpenalised and coefficients[0] and not constrained and problem.counts.all():
        unit = math.sqrt(weights.sum() / problem.n_rows)
        errors = standard_errors(space, problem, solution.theta) / unit
        fields |= wald_fields(np.append(intercepts[0], coefficients[0]), errors)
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


def wald_fields(estimates: Floats, errors: Floats, df: float = math.inf) -> dict[str, Any]:
    """Of a `Fit`. The intercept comes first."""
    statistics = -np.abs(estimates) / (errors + 1e-300)
    shown, p_values = (
        [value if math.isfinite(value) else None for value in values.tolist()]
        for values in (errors, 2 * (ndtr(statistics) if df == math.inf else stdtr(df, statistics)))
    )
    return {
        "intercept_standard_error": shown[0],
        "intercept_p_value": p_values[0],
        "standard_errors": shown[1:],
        "p_values": p_values[1:],
        "degrees_of_freedom": float(df) if 0 < df < math.inf else None,
    }


def mean_of_classes(values: Bools, labels: Ints, weights: Floats) -> float:
    """Over the classes that have rows."""
    totals = np.bincount(labels, weights)
    return float(np.mean(np.bincount(labels, values * weights)[totals > 0] / totals[totals > 0]))


def sorted_places(table: Table) -> Ints:
    """Each class's place as scikit-learn sorts the labels. Against the rest, one class is True."""
    if len(table.dataset.classes) > table.n_classes:
        return np.arange(2)
    labels = np.array([*map(table.class_name, range(table.n_classes))])
    with suppress(ValueError):
        labels = labels.astype(float)
    return labels.argsort(kind="stable").argsort()


def constants_of(center: Floats, scale: Floats) -> ScalingConstants:
    return ScalingConstants(center=center.tolist(), scale=scale.tolist())


def is_encoded(dataset: Dataset) -> bool:
    """Whether the upload worked out levels or imputed values from the rows."""
    return bool(dataset.imputed_columns or dataset.indicator_features)


def with_constants(model: Model, table: Table) -> Model:
    """With this table's means and standard deviations in place of "fixed"."""
    if model.standardize != "fixed":
        return model
    model = _with_frozen_transform(model, table)
    spec = spec_on(model, table)
    weights = spec.weights
    if table.dataset.stored_entries is None:
        scaling = Scaling.weighted(spec.transformed(table.features), weights)
        constants = constants_of(scaling.center, scaling.scale)
    else:
        of_entries = SparseScaling.of(table.features, True, weights)
        constants = constants_of(of_entries.mean, of_entries.scale)
    return model.model_copy(update={"standardize": constants})


def _with_frozen_transform(model: Model, table: Table) -> Model:
    if not isinstance(model.transform, str):
        return model
    found = Transform.of(model.transform, table.features, table.weights, to_freeze=True)
    constants = TransformConstants(
        knots=[each.tolist() for each in found.knots],
        ranks=None if found.ranks is None else [each.tolist() for each in found.ranks],
    )
    return model.model_copy(update={"transform": constants})


def as_proved(model: Model, threat: Contamination | None, table: Table) -> Model:
    """The spec that a proof is about. Where the number of rows changes, proofs hold C fixed."""
    model = with_constants(model, table)
    if threat is None or not threat.traits.changes_row_count or not model.regularization:
        return model
    strength = 1 / (table.total_weight * model.regularization * (2 - model.l1_ratio))
    in_c = {"C": strength, "regularization": None}
    return model.model_copy(update=in_c) if 1e-12 <= strength <= 1e12 else model


def with_fixed_steps(model: Model, threat: Contamination, table: Table) -> Model:
    """A spec with one λ, in which the steps that these bad rows would change stay as they are."""
    if model.class_weight == "balanced":
        model = model.model_copy(update={"class_weight": balanced_weights(table)})
    if threat.traits.only_relabels:
        return model
    if model.standardize in (None, True, "fixed"):
        return model.model_copy(update={"standardize": "fixed"})
    if model.transform or model.has_frozen_scaling():
        return _with_frozen_transform(model, table)
    if not is_encoded(table.dataset):
        return model
    # Constants belong to the encoded features, so even these freeze the encoding.
    width = table.features.shape[1]
    return model.model_copy(update={"standardize": constants_of(np.zeros(width), np.ones(width))})


def frozen(model: Model, threat: Contamination, table: Table) -> Model:
    """Likewise, and ready to train on any rows."""
    return as_proved(with_fixed_steps(model, threat, table), threat, table)


def balanced_weights(table: Table, digits: int = 4) -> dict[str, float]:
    """Against one positive class, the rest count as one."""
    dataset, places = table.dataset, table.first_copies()
    totals = np.bincount(table.class_index[places], table.row_weights(), len(dataset.classes))
    share = totals.sum() / (len(totals) if dataset.has_several_classes else 2)
    if not dataset.has_several_classes:
        positive = np.array(dataset.class_values) == dataset.positive
        totals = np.where(positive, totals, totals[~positive].sum())
    weights = [float(f"{weight:.{digits}g}") for weight in np.clip(share / totals, 1e-6, 1e6)]
    return dict(zip(dataset.class_values, weights, strict=True))
