"""The `fit` job."""

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.fit import FitRequest, FitResult, TuningPoint
from breakdown.api_schemas.models import Fit, Model
from breakdown.budget import Budget
from breakdown.jobs.context import Context, budget_for
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.results.freezing import with_constants
from breakdown.results.model_names import model_name
from breakdown.results.models import describe_fit, fit_warnings, spec_on
from breakdown.solvers.fitting import Fitted, fit_model

_CONSTANT = Notice(
    code="degenerate_fit",
    message="All coefficients are zero: the model gives every row the same class. Lower "
    '`regularization`, or set `class_weight` to "balanced".',
)


def run(request: FitRequest, context: Context) -> FitResult:
    table, model, budget = context.table, request.model, budget_for(request, context)
    spec = spec_on(model, table)
    budget.progress(0.0, "fitting")
    fitted = fit_model(table.features, table.signs(), spec, budget, unfinished=True)
    logistic = spec.loss == LOSSES["logistic"]
    predictor = fitted.space.predictor(fitted.solution.theta, logistic)
    context.attach("predictor", predictor.to_bytes())

    fit = describe_fit(fitted.space, fitted.problem, fitted.solution, weights=table.weights)
    warnings = fit_warnings(fitted) + ([_CONSTANT] if fitted.solution.constant else [])
    return result_of(model_name(model), with_constants(model, table), fitted, fit, warnings, budget)


def result_of(
    name: str, model: Model, fitted: Fitted, fit: Fit, warnings: list[Notice], budget: Budget
) -> FitResult:
    tuning = [
        TuningPoint(regularization=strength, cv_error=error)
        for strength, error in (fitted.tuning or {}).items()
    ]
    predictor = fitted.space.predictor(fitted.solution.theta)
    chosen = ", chosen by five-fold error," if tuning and not fitted.hurried else ""
    return FitResult(
        summary=f"The {name} model at λ = {fit.regularization:.3g}{chosen} "
        f"misclassifies {fit.training_error:.1%} of its {fitted.problem.n_rows:,} training rows.",
        warnings=warnings + _time_warnings(fitted, budget),
        truncated=budget.truncated,
        fit=fit,
        model=model,
        center=predictor.center.tolist(),
        scale=predictor.scale.tolist(),
        tuning=tuning or None,
    )


def _time_warnings(fitted: Fitted, budget: Budget) -> list[Notice]:
    warnings = []
    if fitted.hurried:
        message = "The time limit cut tuning short: λ was chosen on fewer folds or values."
        warnings.append(Notice(code="tuning_cut_short", message=message))
    if budget.truncated and not fitted.solution.converged:
        message = "Time ran out before the fit converged, so it may be far from the minimiser."
        warnings.append(Notice(code="fit_cut_short", message=message))
    return warnings


def warm() -> None:
    rows, signs = np.arange(8.0).reshape(4, 2), np.array([-1.0, 1, -1, 1])
    fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.1,)), Budget("quick"))
