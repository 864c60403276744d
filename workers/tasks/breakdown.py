"""The `breakdown` job."""

from dataclasses import replace

import numpy as np

from api_schemas.base import Notice
from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Gap, Replacement, Witness
from breakdown.attack.confirm import Refit
from breakdown.bracket import Bracket, find_bracket
from breakdown.budget import Budget
from breakdown.fitting import fit_model
from breakdown.gap import find_gap
from breakdown.losses import LOSSES
from breakdown.problem import degrees_of
from breakdown.spec import ModelSpec
from workers.table import Table
from workers.tasks.certificates import certificate_bytes, radius_of
from workers.tasks.common import budget_for
from workers.tasks.context import Context
from workers.tasks.gate import judge, recommend, rows_tolerated, summarise
from workers.tasks.models import describe_fit, fit_warnings, not_converged, pinned, spec_of
from workers.tasks.plane import plane_of


def run(request: BreakdownRequest, context: Context) -> BreakdownResult:
    assert request.contamination is not None
    table, budget = context.table, budget_for(request, context)
    n, n_features = table.features.shape
    spec = spec_of(request.model, n_features, table.dataset.positive)
    given = None if request.reference_direction is None else np.array(request.reference_direction)

    budget.progress(0.0, "fitting")
    fitted = fit_model(table.features, table.signs(), spec, budget, given)
    space, problem = fitted.space, fitted.problem
    budget.progress(0.05, "searching the broken half-space")
    reference = None if given is None else space.direction(space.scaling.unit_direction(given))
    gap = find_gap(fitted, request.angle_metric, budget, reference)
    gap = gap.under(request.contamination.type, radius_of(request.contamination))
    tolerated = rows_tolerated(request.tolerate_fraction, n)
    bracket = find_bracket(gap, budget.part(0.1, 1.0), tolerated)

    gap, lower, upper = bracket.gap, bracket.rows_lower, bracket.rows_upper
    certificate = certificate_bytes(
        gap,
        bracket.proof,
        dataset_id=request.dataset_id,
        model=pinned(request.model, problem.regularization),
        contamination=request.contamination,
        reference_direction=request.reference_direction,
        witness_fit=bracket.witness.solution.theta.tolist(),
    )
    context.attach("certificate", certificate)
    context.attach("plane", plane_of(gap.fit, bracket.witness).model_dump_json().encode())
    verdict, reason = (None, None) if tolerated is None else judge(request, lower, upper, tolerated)
    estimate = gap.rows_estimate()
    return BreakdownResult(
        summary=summarise(request, lower, upper, n),
        warnings=fit_warnings(replace(fitted, solution=gap.fit)) + _warnings(bracket, table),
        truncated=budget.truncated,
        n_rows=n,
        rows_lower=lower,
        rows_estimate=None if estimate is None else min(max(estimate, lower), upper),
        rows_upper=upper,
        fraction_lower=lower / n,
        fraction_upper=upper / n,
        paper_lower_bound=gap.paper_lower_bound(),
        paper_upper_bound=gap.paper_upper_bound(),
        gap=Gap(
            plus=gap.plus.objective,
            minus=gap.minus.objective,
            value=gap.value,
            certified=bracket.certified_gap,
        ),
        fit=describe_fit(space, problem, gap.fit),
        minus_fit=describe_fit(space, problem, gap.minus),
        witness=_witness(bracket.witness, table),
        radius=gap.question.radius if request.contamination.type == "bounded" else None,
        rows_tolerated=tolerated,
        verdict=verdict,
        verdict_reason=reason,
        recommendations=recommend(request, problem.regularization, upper, verdict),
    )


def _witness(refit: Refit, table: Table) -> Witness:
    question, replacements = refit.question, []
    signs = refit.corruption.signs(question.problem.signs)
    for rows, point in refit.corruption.groups():
        features = None if point is None else question.space.scaling.undo(point.inputs).tolist()
        replacements += [
            Replacement(
                row_indices=table.indices_of(rows[signs[rows] == sign]),
                row_ids=table.ids_of(rows[signs[rows] == sign]),
                features=features,
                label=table.label_of(sign),
            )
            for sign in np.unique(signs[rows])
        ]
    with refit.corruption.applied(question) as contaminated:
        fit = describe_fit(question.space, contaminated, refit.solution)
    return Witness(
        replacements=replacements,
        fit=fit,
        angle_degrees=degrees_of(question.cosine(refit.solution.beta)),
        clean_error=float(question.problem.mistakes(refit.solution.theta).mean()),
        proved=refit.proved,
    )


def _warnings(bracket: Bracket, table: Table) -> list[Notice]:
    warnings, witness = [], bracket.witness
    if not (bracket.gap.minus.converged and witness.solution.converged):
        warnings.append(not_converged("a broken model"))
    if witness.corruption.points and table.dataset.indicator_features:
        message = "The witness's points treat categories as numbers, so they may not be valid rows."
        columns = table.dataset.indicator_features
        warnings.append(Notice(code="witness_not_categorical", message=message, columns=columns))
    if witness.solution.constant:
        message = (
            "The witness breaks the model by making the constant classifier the best fit. Another "
            "solver shows that as coefficients near zero, or an intercept that keeps growing."
        )
        warnings.append(Notice(code="constant_witness", message=message))
    if bracket.gap.question.problem.regularization == 0 and bracket.rows_upper > 1:
        message = "Without a penalty nothing can be proved. Set `regularization` above 0."
        warnings.append(Notice(code="no_certificate", message=message))
    return warnings


def warm() -> None:
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.repeat([-1.0, 1.0], 6)
    budget = Budget("quick")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["sigmoid"], (0.05,)), budget)
    find_bracket(find_gap(fitted, "euclidean", budget), budget)
