"""The `fit` job."""

from breakdown.api_schemas.kinds.fit import FitRequest, FitResult
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.kinds.fit import result_of
from breakdown.results.classes.fits import (
    class_fit_warnings,
    class_model_name,
    describe_fit,
    predictor_of,
    rarest_side,
)
from breakdown.results.classes.posing import class_spec_on
from breakdown.results.freezing import with_constants
from breakdown.solvers.classes import fit_classes


def run(request: FitRequest, context: Context) -> FitResult:
    table, budget = context.table, budget_for(request, context)
    budget.progress(0.0, "fitting")
    fitted = fit_classes(
        table.features, table.class_index.astype(int), class_spec_on(request.model, table), budget
    )
    context.attach("predictor", predictor_of(fitted).to_bytes())
    fit = describe_fit(fitted.space, fitted.problem, fitted.fit, table.dataset)
    warnings = class_fit_warnings(fitted, table.dataset)
    return result_of(
        class_model_name(request.model),
        with_constants(request.model, table),
        rarest_side(fitted),
        fit,
        warnings,
        budget,
    )
