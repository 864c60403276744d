"""Between the API's models and fits, and those of the mathematics."""

import numpy as np

from api_schemas.base import Notice
from api_schemas.models import Fit, Model
from breakdown.arrays import Floats
from breakdown.fitting import Fitted
from breakdown.kernel_factor import EXACT_UP_TO_ROWS, KernelFactor
from breakdown.kernels import Kernel
from breakdown.losses import LOSSES
from breakdown.predictor import Predictor
from breakdown.problem import Problem, Solution
from breakdown.space import Space
from breakdown.spec import ModelSpec


def spec_of(model: Model, n_features: int, positive: str | None) -> ModelSpec:
    """For a resolved model."""
    kernel = model.kernel.model_dump(exclude_none=True) if model.kernel else {}
    single = () if model.regularization is None else (model.regularization,)
    weights = model.class_weight or {}
    return ModelSpec(
        loss=LOSSES[model.loss].with_rho(model.rho),
        regularizations=tuple(model.regularization_grid or single),
        inverse_strength=model.C,
        l1_ratio=model.l1_ratio,
        class_weight=weights if isinstance(weights, str) else _by_sign(weights, positive),
        kernel=Kernel(**{"gamma": 1 / n_features, **kernel}),
        standardize=model.standardize is not False,
    )


def _by_sign(weights: dict[str, float], positive: str | None) -> tuple[float, float]:
    negative = next((weight for name, weight in weights.items() if name != positive), 1.0)
    return negative, weights.get(positive or "", 1.0)


def pinned(model: Model, regularization: float, **changes: object) -> Model:
    """The model with one λ."""
    strength = {"regularization": regularization, "C": None, "regularization_grid": None}
    return Model.model_validate(model.model_dump() | strength | changes)


def model_name(model: Model) -> str:
    name = model.loss.replace("_", " ")
    if model.rho is not None and model.rho < 1:
        name += f" (ρ = {model.rho:g})"
    if model.kernel is not None and model.kernel.type != "linear":
        name = f"{'Gaussian' if model.kernel.type == 'gaussian' else 'polynomial'}-kernel {name}"
    return name


def in_table_units(predictor: Predictor) -> tuple[float, list[float] | None]:
    """The intercept, and the coefficients if the kernel is linear."""
    if predictor.kernel.type != "linear":
        return predictor.intercept, None
    coefficients = predictor.coefficients / predictor.scale
    return predictor.intercept - float(coefficients @ predictor.center), coefficients.tolist()


def describe_fit(space: Space, problem: Problem, solution: Solution) -> Fit:
    predictor = space.predictor(solution.theta)
    linear = space.kernel.type == "linear"
    intercept, coefficients = in_table_units(predictor)
    mistakes = problem.mistakes(solution.theta)
    return Fit(
        intercept=intercept,
        coefficients=coefficients,
        standardized_intercept=predictor.intercept,
        standardized_coefficients=predictor.coefficients.tolist() if linear else None,
        objective=solution.objective,
        training_error=float(mistakes.mean()),
        balanced_error=_balanced(mistakes, problem.signs),
        norm=float(np.linalg.norm(solution.beta)),
        regularization=problem.regularization,
        converged=solution.converged,
        kernel_rank=None if linear else problem.dimension,
    )


def _balanced(mistakes: Floats, signs: Floats) -> float:
    return float(np.mean([mistakes[signs == sign].mean() for sign in np.unique(signs)]))


def fit_warnings(fitted: Fitted) -> list[Notice]:
    warnings = []
    if not fitted.solution.converged:
        warnings.append(not_converged("the fit"))
    if isinstance(fitted.space.lift, KernelFactor) and fitted.problem.n_rows > EXACT_UP_TO_ROWS:
        message = (
            f"Past {EXACT_UP_TO_ROWS:,} rows the model is fitted in the span of "
            f"{fitted.problem.dimension:,} sampled rows. Bounds and witnesses allow for the rest."
        )
        warnings.append(Notice(code="low_rank_kernel", message=message))
    return warnings


def not_converged(what: str) -> Notice:
    message = (
        f"The solver stopped short of its tolerance on {what}. Standardise the features or raise "
        "`regularization`."
    )
    return Notice(code="not_converged", message=message)
