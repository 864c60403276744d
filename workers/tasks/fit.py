"""The `fit` job."""

import numpy as np

from api_schemas.base import Notice
from api_schemas.kinds.fit import FitRequest, FitResult, TuningPoint
from breakdown.budget import Budget
from breakdown.fitting import fit_model
from breakdown.losses import LOSSES
from breakdown.spec import ModelSpec
from workers.tasks.common import budget_for
from workers.tasks.context import Context
from workers.tasks.models import describe_fit, fit_warnings, model_name, spec_of

_CONSTANT = Notice(
    code="degenerate_fit",
    message="All coefficients are zero: the model gives every row the same class. Lower "
    '`regularization`, or set `class_weight` to "balanced".',
)


def run(request: FitRequest, context: Context) -> FitResult:
    table, model, budget = context.table, request.model, budget_for(request, context)
    spec = spec_of(model, table.features.shape[1], table.dataset.positive)
    budget.progress(0.0, "fitting")
    fitted = fit_model(table.features, table.signs(), spec, budget)
    logistic = spec.loss == LOSSES["logistic"]
    context.attach("predictor", fitted.space.predictor(fitted.solution.theta, logistic).to_bytes())

    fit = describe_fit(fitted.space, fitted.problem, fitted.solution)
    tuning = [
        TuningPoint(regularization=strength, cv_error=error)
        for strength, error in (fitted.tuning or {}).items()
    ]
    chosen = ", chosen by five-fold error," if tuning else ""
    return FitResult(
        summary=f"The {model_name(model)} model at λ = {fit.regularization:.3g}{chosen} "
        f"misclassifies {fit.training_error:.1%} of its {table.dataset.n_rows:,} training rows.",
        warnings=fit_warnings(fitted) + ([_CONSTANT] if fitted.solution.constant else []),
        truncated=budget.truncated,
        fit=fit,
        center=fitted.space.scaling.center.tolist(),
        scale=fitted.space.scaling.scale.tolist(),
        tuning=tuning or None,
    )


def warm() -> None:
    rows, signs = np.arange(8.0).reshape(4, 2), np.array([-1.0, 1, -1, 1])
    fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.1,)), Budget("quick"))
