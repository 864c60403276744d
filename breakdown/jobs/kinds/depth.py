"""The `depth` job."""

import numpy as np

from breakdown.api_schemas.kinds.depth import DepthRequest, DepthResult
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.kinds.overlap import named_rows, removal_bracket, rounding_warnings, span
from breakdown.separation.overlap import regression_depth
from breakdown.wording import counted


def run(request: DepthRequest, context: Context) -> DepthResult:
    table, budget = context.table, budget_for(request, context)
    names, predictors = table.dataset.feature_names, table.features
    if request.response in names:
        column = names.index(request.response)
        response, predictors = predictors[:, column], np.delete(predictors, column, axis=1)
    else:
        values = np.array([float(entry.value) for entry in table.dataset.classes])
        response = values[table.class_index]
    fit = np.array([request.intercept, *request.coefficients])
    depth = regression_depth(predictors, response, fit, budget)
    bracket = removal_bracket(depth.bracket, table, depth.residual_signs)
    negative, zero, positive = np.bincount(depth.residual_signs + 1, minlength=3).tolist()

    if bracket.upper == 0:
        summary = (
            "The regression depth is 0: this is a nonfit. It can be tilted to vertical "
            "without passing a single row."
        )
    else:
        summary = (
            f"The regression depth is {span(bracket)} of {len(response):,}: that many must be "
            f"removed{named_rows(bracket)} before this fit can be tilted to vertical without "
            "passing a row. A fit through the middle of the data has a depth of up to about half "
            "the rows."
        )
    if zero:
        summary += f" The count includes {counted(zero, 'row')} lying exactly on the fit."
    return DepthResult(
        **dict(bracket),
        summary=summary,
        warnings=rounding_warnings("this depth", depth.bracket),
        truncated=budget.truncated,
        n_rows=len(response),
        feature_names=[name for name in names if name != request.response],
        n_positive_residuals=positive,
        n_negative_residuals=negative,
        n_zero_residuals=zero,
    )
