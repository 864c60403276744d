"""A fit of several classes as users see it, with its warnings."""

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.models import Fit, Model
from breakdown.arrays import Bools, Floats
from breakdown.model.class_predictor import ClassPredictor
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.model.problem import Solution
from breakdown.model.space import Space
from breakdown.proof.classes.criteria import Pair
from breakdown.results.harm import NO_BETTER_THAN_MAJORITY
from breakdown.results.model_names import model_name
from breakdown.results.models import fit_warnings, in_table_units
from breakdown.solvers.classes import ClassFitted
from breakdown.solvers.fitting import Fitted
from breakdown.wording import named

_FEW_ROWS, _SMALL_SHARE = 5, 0.05


def class_model_name(model: Model) -> str:
    return (
        f"{'multinomial' if model.is_multinomial() else 'one-against-the-rest'} {model_name(model)}"
    )


def predictor_of(fitted: ClassFitted) -> ClassPredictor:
    space, logistic = fitted.space, fitted.problem.multinomial
    return ClassPredictor(tuple(space.predictor(theta, logistic) for theta in fitted.fit.theta))


def mistakes(problem: ClassProblem, theta: Floats) -> Bools:
    return problem.scores(theta).argmax(axis=1) != problem.labels


def mean_of_classes(values: Bools, problem: ClassProblem) -> float:
    labels, shares = problem.labels, problem.row_shares
    return float(np.mean(np.bincount(labels, values * shares) / np.bincount(labels, shares)))


def describe_fit(space: Space, problem: ClassProblem, fit: ClassFit, dataset: Dataset) -> Fit:
    predictors, wrong = [*map(space.predictor, fit.theta)], mistakes(problem, fit.theta)
    intercepts, coefficients = zip(*map(in_table_units, predictors), strict=True)
    linear = space.kernel.type == "linear"
    standardized = [each.coefficients.tolist() for each in predictors]
    return Fit(
        intercept=None,
        coefficients=None,
        standardized_intercept=None,
        standardized_coefficients=None,
        classes=dataset.class_values,
        intercepts=[*intercepts],
        class_coefficients=[*coefficients] if linear else None,
        standardized_class_coefficients=standardized if linear else None,
        objective=problem.objective(fit.theta),
        training_error=float(np.average(wrong, weights=problem.row_shares)),
        balanced_error=mean_of_classes(wrong, problem),
        norm=float(np.linalg.norm(fit.theta[:, 1:])),
        regularization=problem.regularization,
        converged=fit.converged,
        kernel_rank=None if linear else problem.features.shape[1],
    )


def rarest_side(fitted: ClassFitted) -> Fitted:
    """For what is asked alike of two classes and of more."""
    place, fit = int(fitted.problem.counts.argmin()), fitted.fit
    solution = Solution(fit.theta[place], np.nan, fit.converged)
    return Fitted(
        fitted.space, fitted.problem.side(place), (1, 1), solution, fitted.tuning, fitted.hurried
    )


def class_fit_warnings(fitted: ClassFitted, dataset: Dataset) -> list[Notice]:
    warnings, few = fit_warnings(rarest_side(fitted)), min(_FEW_ROWS, _SMALL_SHARE * dataset.n_rows)
    if rare := [entry.value for entry in dataset.classes if entry.count < few]:
        message = (
            f"The label has {len(dataset.classes)} classes, with fewer than {_FEW_ROWS} rows of "
            f"{named(rare)}. If that is a misspelling, correct it: nothing is proved of as many "
            "bad rows as the smallest class has."
        )
        warnings.append(Notice(code="rare_class", message=message, columns=[dataset.label]))
    return warnings


def majority_warnings(fitted: ClassFitted) -> list[Notice]:
    """By the model's own class weights, so that a balanced model is judged as one."""
    problem = fitted.problem
    right = problem.row_weights @ ~mistakes(problem, fitted.fit.theta)
    if right > np.bincount(problem.labels, problem.row_weights).max() * (1 + 1e-12):
        return []
    return [NO_BETTER_THAN_MAJORITY]


def pair_names(pair: Pair | None, dataset: Dataset) -> list[str] | None:
    return None if pair is None else [dataset.class_values[place] for place in pair]
