"""The `fit` job."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.fit import FitRequest, FitResult, TuningPoint
from breakdown.api_schemas.routing import is_regression
from breakdown.budget import Budget
from breakdown.jobs.context import Context, budget_for
from breakdown.model.losses import LOSSES
from breakdown.model.regression import RegressionFit, RegressionProblem
from breakdown.model.spec import ModelSpec
from breakdown.results.caveats import fit_warnings, rare_class_warnings
from breakdown.results.coefficient_sentences import coefficient_is
from breakdown.results.coefficients import estimate_in, leading_coefficients, listed_coefficients
from breakdown.results.models import described, spec_on, with_constants
from breakdown.results.regressions import (
    absorbed_by,
    as_answered,
    describe_regression,
    fit_regression,
    perfect_level_warnings,
    scaling_of,
    wald_test,
)
from breakdown.results.sentences import model_name
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.wording import joined

_CONSTANT = Notice(
    code="degenerate_fit",
    message="All coefficients are zero: the model gives every row the same class. Lower "
    '`regularization`, or set `class_weight` to "balanced".',
)


def run(request: FitRequest, context: Context) -> FitResult:
    table, model, budget = context.table, request.model, budget_for(request, context)
    budget.progress(0.0, "fitting")
    if is_regression(request, table.dataset):
        return _of_regression(request, context)
    spec = spec_on(model, table)
    fitted = fit_model(table.features, table.targets(), spec, budget, unfinished=True)
    context.attach("predictor", fitted.predictor().to_bytes())

    fit, name = described(fitted, table.dataset), model_name(model)
    if table.n_classes > 2:
        name = f"{'multinomial' if model.is_multinomial() else 'one-against-the-rest'} {name}"
    warnings = fit_warnings(fitted) + rare_class_warnings(table.dataset)
    warnings += [_CONSTANT] * fitted.solution.constant + _time_warnings(fitted, budget)
    tuning = [
        TuningPoint(regularization=strength, cv_error=error)
        for strength, error in (fitted.tuning or {}).items()
    ]
    first = fitted.space.predictor(np.atleast_2d(fitted.solution.theta)[0])
    chosen = ", chosen by five-fold error," if tuning and not fitted.hurried else ""
    return FitResult(
        summary=f"The {name} model at λ = {fit.regularization:.3g}{chosen} "
        f"misclassifies {fit.training_error:.1%} of its {fitted.problem.n_rows:,} training rows.",
        warnings=warnings,
        truncated=budget.truncated,
        fit=fit,
        model=with_constants(model, table),
        center=first.center.tolist(),
        scale=first.scale.tolist(),
        tuning=tuning or None,
    )


def _of_regression(request: FitRequest, context: Context) -> FitResult:
    table = context.table
    fitted, dataset = fit_regression(request, table), table.dataset
    problem, solution = fitted.problem, fitted.solution
    assert isinstance(problem, RegressionProblem) and isinstance(solution, RegressionFit)
    loss = request.model.loss
    predictor = fitted.space.predictor(solution.theta, logistic=loss == "logistic")
    context.attach("predictor", replace(predictor, probit=loss == "probit").to_bytes())
    absorbed = absorbed_by(request.model, table)
    fit = describe_regression(problem, solution, wald_test(request, table), absorbed)
    leading = leading_coefficients(request, dataset, listed_coefficients(request, dataset, fit))
    found = {each.name: estimate_in(fit, each) for each in leading}
    clauses = [coefficient_is(request, name, each) for name, each in found.items() if each]
    scaling, name = scaling_of(request.model, table), model_name(request.model)
    return FitResult(
        summary=f"In the {name} model of {dataset.n_rows:,} rows, "
        f"{joined(clauses) if clauses else 'no single coefficient has a standard error'}.",
        warnings=perfect_level_warnings(problem),
        fit=fit,
        model=as_answered(request, table),
        center=scaling.center.tolist(),
        scale=scaling.scale.tolist(),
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
