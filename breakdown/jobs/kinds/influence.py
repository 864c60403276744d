"""The `influence` job."""

from dataclasses import replace

import numpy as np

from breakdown.api_schemas.contamination import AddedPoint, InsertContamination
from breakdown.api_schemas.kinds.influence import (
    Change,
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
    InfluentialRow,
    MaxbiasPoint,
    PointInfluence,
)
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.findings.gap import Gap, find_gap
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.retrained_influence import restated
from breakdown.model.problem import angle_degrees
from breakdown.model.spec import row_weights
from breakdown.results.caveats import fit_warnings
from breakdown.results.models import describe_fit, in_table_units, spec_on
from breakdown.results.posing import contamination_of
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.specs import SpecProcedure, obstacles_of
from breakdown.results.study_sentences import influence_summary
from breakdown.results.witnesses import bad_rows_of
from breakdown.solvers.fitting import fit_model
from breakdown.studies.bracket import maxbias_curve
from breakdown.studies.influence import (
    Linearisation,
    across,
    groups_that_matter,
    has_influence_function,
    most_influential,
)

_STRETCHES = (0.5, 1, 2, 4, 8, 16)


def run(request: InfluenceRequest, context: Context) -> InfluenceResult:
    assert request.contamination is not None
    table, budget = context.table, budget_for(request, context)
    n = table.dataset.n_rows
    budget.progress(0.0, "fitting")
    spec = spec_on(request.model, table)
    fitted = fit_model(table.features, table.signs(), spec, budget)
    gap = find_gap(fitted, "euclidean", budget)
    gap = gap.under(contamination_of(request.contamination))

    linearisation = Linearisation(fitted.binary, gap.fit, gap.question.shares)
    distinct = table.first_copies()
    effects = most_influential(linearisation, request.top, budget.part(0.1, 0.3), distinct)
    groups = _groups(gap, linearisation, table, budget.part(0.3, 0.4))
    exact, positions = has_influence_function(fitted.binary), [effect.row for effect in effects]
    ids = table.ids_of(positions)
    rows = [
        InfluentialRow(
            row_index=table.indices_of([effect.row])[0],
            row_id=ids[place] if ids else None,
            label=_label(table, effect.row),
            angle_degrees=effect.angle_degrees,
            angular_influence=effect.angular_influence if exact else None,
        )
        for place, effect in enumerate(effects)
    ]
    added = (
        _stretched(table, positions[0], gap)
        if request.added_points is None
        else request.added_points
    )
    points = _points(added, gap, table, budget) if added else []
    maxbias = [
        MaxbiasPoint(
            rows=bias.rows,
            fraction=bias.rows / n,
            angle_degrees=bias.angle_degrees,
            clean_error=bias.clean_error,
            bad_rows=bad_rows_of(bias.refit, table),
        )
        for bias in maxbias_curve(gap, budget.part(0.5, 1.0))
    ]
    # A bounded kernel bounds the margin, and with two classes that bounds ℓ′ too.
    bounded = spec.kernel.type == "gaussian"
    result = InfluenceResult(
        summary="",
        warnings=fit_warnings(replace(fitted, solution=gap.fit)),
        truncated=budget.truncated,
        n_rows=n,
        fit=describe_fit(fitted.space, fitted.problem, gap.fit, weights=table.weights),
        row_indices=table.indices_of(positions),
        row_ids=ids,
        rows=rows,
        groups=groups,
        points=points,
        influence_bounded=bounded,
        maxbias=maxbias,
    )
    result.summary = influence_summary(request, result, table.dataset)
    # It drops rows and adds them, whatever the contamination of its curve.
    if obstacles := obstacles_of(request.model, InsertContamination(type="insert"), table):
        readings = Readings(request, table, table, SpecProcedure(request, table, table, obstacles))
        return restated(request, result, readings, budget)
    return result


def _groups(
    gap: Gap, linearisation: Linearisation, table: Table, budget: Budget
) -> list[InfluentialGroup]:
    budget.progress(0.0, "refitting without groups of like rows")
    groups = []
    with budget.dispensable():
        for effect in groups_that_matter(gap.question, linearisation, table.first_copies(), budget):
            indices, ids, counts = table.named(effect.rows)
            groups.append(
                InfluentialGroup(
                    row_indices=indices,
                    row_ids=ids,
                    counts=counts,
                    label=_label(table, effect.rows[0]),
                    angle_degrees=effect.angle_degrees,
                    alone_degrees=effect.alone_degrees,
                )
            )
    return groups


def _label(table: Table, position: int) -> str:
    return table.dataset.classes[table.class_index[position]].value


def _stretched(table: Table, position: int, gap: Gap) -> list[AddedPoint]:
    """Points on the ray through a row, under the label that the fit denies its far end."""
    mean = table.features.mean(axis=0)
    far = mean + _STRETCHES[-1] * (table.features[position] - mean)
    score = gap.question.space.predictor(gap.fit.theta).scores(far[None])[0]
    return [
        AddedPoint.model_construct(
            features=(mean + stretch * (table.features[position] - mean)).tolist(),
            label=table.label_of(-score),
        )
        for stretch in _STRETCHES
    ]


def _points(
    added: list[AddedPoint], gap: Gap, table: Table, budget: Budget
) -> list[PointInfluence]:
    inputs = gap.question.space.scaling.apply(np.array([point.features for point in added]))
    signs = np.array([1.0 if str(p.label) == table.dataset.positive else -1.0 for p in added])
    question = gap.question.spanning(inputs)
    space, problem, fit = question.space, question.problem, question.padded(gap.fit)
    features, weights = space.embed(inputs), row_weights(signs, question.class_weights)
    linearisation, first_order = Linearisation(problem, fit, question.shares), None
    if has_influence_function(problem):
        first_order = linearisation.at(features, signs, weights)

    def change(rate: Floats, at: int) -> Change:
        intercept, coefficients = in_table_units(space.predictor(rate))
        return Change(
            intercept=intercept,
            coefficients=coefficients,
            score=rate[0] + features[at] @ rate[1:],
            norm=float(np.linalg.norm(rate[1:])),
            angular=float(across(rate, fit.beta)),
        )

    results: list[PointInfluence] = []
    for at, point in enumerate(added):
        if results and budget.overdue():
            break
        budget.progress(0.4 + 0.1 * at / len(added), "adding each point")
        refit = linearisation.with_point(features[at], signs[at], weights[at])
        results.append(
            PointInfluence(
                features=point.features,
                label=str(point.label),
                distance=float(np.linalg.norm(inputs[at] - question.mean_input)),
                influence_function=None if first_order is None else change(first_order[at], at),
                sensitivity_curve=change(question.shares.sum() * (refit.theta - fit.theta), at),
                angle_degrees=angle_degrees(fit.beta, refit.beta),
            )
        )
    return results
