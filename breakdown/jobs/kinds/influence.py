"""The `influence` job."""

from dataclasses import replace
from functools import partial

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
from breakdown.api_schemas.witnesses import BadRows
from breakdown.arrays import Floats
from breakdown.budget import Budget
from breakdown.data.suspects import suspect_counts
from breakdown.data.table import Table
from breakdown.findings.gap import find_gap, question_of
from breakdown.findings.refits import Refit
from breakdown.jobs.context import Context, budget_for
from breakdown.jobs.retrained_influence import Rates, restated
from breakdown.proof.question import Question
from breakdown.results.caveats import fit_warnings, rare_class_warnings
from breakdown.results.models import described, in_table_units, spec_on
from breakdown.results.posing import contamination_of, require_directions
from breakdown.results.retraining.readings import Readings
from breakdown.results.retraining.specs import SpecProcedure
from breakdown.results.steps import own_steps
from breakdown.results.study_sentences import influence_summary
from breakdown.results.table_forms import entries_of, with_entries_only
from breakdown.results.witnesses import bad_rows_of
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.sparse_rows import point_row
from breakdown.studies.bracket import maxbias_curve
from breakdown.studies.influence import (
    Linearisation,
    groups_that_matter,
    has_influence_function,
    most_influential,
)

_STRETCHES = (0.5, 1, 2, 4, 8, 16)


def run(request: InfluenceRequest, context: Context) -> InfluenceResult:
    assert request.contamination is not None
    table, budget = context.table, budget_for(request, context)
    budget.progress(0.0, "fitting")
    spec = spec_on(request.model, table)
    contamination = contamination_of(request.contamination, context.table)
    # Only a question about two classes widens its space when new points come.
    whole = table.n_classes > 2 and (contamination.places or bool(request.added_points))
    fitted = fit_model(table.features, table.targets(), spec, budget, whole=whole)
    require_directions(fitted, table)
    turn = (
        None if table.n_classes > 2 else find_gap(fitted, "euclidean", budget).under(contamination)
    )
    question = turn.question if turn else replace(question_of(fitted), contamination=contamination)
    fitted = replace(fitted, solution=question.fit)

    linearisation = Linearisation(question)
    distinct = table.first_copies()
    effects = most_influential(linearisation, request.top, budget.part(0.1, 0.3), distinct)
    groups = _groups(linearisation, table, budget.part(0.3, 0.4))
    exact, positions = has_influence_function(fitted.problem), [effect.row for effect in effects]
    ids = table.ids_of(positions)
    rows = [
        InfluentialRow(
            row_index=table.indices_of([effect.row])[0],
            row_id=ids[place] if ids else None,
            label=_label(table, effect.row),
            angle_degrees=effect.angle_degrees,
            turned_pair=[*map(table.class_name, effect.pair)] if effect.pair else None,
            angular_influence=linearisation.angular_influence(effect.row) if exact else None,
        )
        for place, effect in enumerate(effects)
    ]
    added = (
        _stretched(table, positions[0], fitted)
        if request.added_points is None
        else request.added_points
    )
    points = _points(added, linearisation, table, budget) if added else []
    maxbias = [
        MaxbiasPoint(
            rows=bias.rows,
            fraction=bias.rows / request.contamination.units_in(table.dataset),
            angle_degrees=bias.angle_degrees,
            clean_error=bias.clean_error,
            bad_rows=_bad_rows(bias.refit, table),
        )
        for bias in maxbias_curve(question, turn, budget.part(0.5, 1.0))
    ]
    # A bounded kernel or a transform bounds the margin, and with two classes that bounds ℓ′ too.
    bounded = spec.kernel.type == "gaussian" or spec.transform is not None
    result = InfluenceResult(
        summary="",
        warnings=[*fit_warnings(fitted), *rare_class_warnings(table.dataset)],
        truncated=budget.truncated,
        n_rows=table.dataset.n_rows,
        **suspect_counts(request.contamination, table),
        fit=described(fitted, table.dataset),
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
    if steps := own_steps(request.model, InsertContamination(type="insert"), table):
        readings = Readings(request, table, table, SpecProcedure(request, table, table, steps))
        return restated(request, result, readings, budget)
    return result


def _groups(linearisation: Linearisation, table: Table, budget: Budget) -> list[InfluentialGroup]:
    budget.progress(0.0, "refitting without groups of like rows")
    groups = []
    with budget.dispensable():
        for effect in groups_that_matter(linearisation, table.first_copies(), budget):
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


def _bad_rows(refit: Refit, table: Table) -> BadRows:
    """The curve has many points, so those of a sparse table give only their entries."""
    found = bad_rows_of(refit, table)
    if table.dataset.stored_entries is not None:
        found.replacements = [*map(with_entries_only, found.replacements)]
        found.inserted = [*map(with_entries_only, found.inserted)]
    return found


def _stretched(table: Table, position: int, fitted: Fitted) -> list[AddedPoint]:
    """Points on a ray through a row, under the label that the fit denies its far end.

    The ray starts at the mean row. Among sparse rows that has every entry, so it starts at 0.
    """
    places, width = None, table.features.shape[1]
    if table.dataset.stored_entries is None:
        start, row = table.features.mean(axis=0), table.features[position]
    else:
        entries, places = entries_of(table.features[[position]].toarray()[0])
        start, row = np.zeros(len(places)), np.array(entries)
    points = [(start + stretch * (row - start)).tolist() for stretch in _STRETCHES]
    scores = fitted.predictor().scores(point_row(points[-1], places, width).toarray())[0]
    label = table.class_name(int(scores.argmin() if scores.ndim else scores < fitted.problem.cut))
    return [
        AddedPoint.model_construct(features=point, feature_indices=places, label=label)
        for point in points
    ]


def _points(
    added: list[AddedPoint], linearisation: Linearisation, table: Table, budget: Budget
) -> list[PointInfluence]:
    question, width = linearisation.question, table.features.shape[1]

    def inputs_of(point: AddedPoint) -> Floats:
        row = point_row(point.features, point.feature_indices, width).toarray()[0]
        return question.space.inputs_of(row)

    if question.has_outside:
        question = question.spanning(np.array([*map(inputs_of, added)]))
        linearisation = Linearisation(question)
    exact, theta = has_influence_function(question.problem), question.fit.theta
    results: list[PointInfluence] = []
    for at, point in enumerate(added):
        if results and budget.overdue():
            break
        budget.progress(0.4 + 0.1 * at / len(added), "adding each point")
        inputs, label = inputs_of(point), table.label_named(str(point.label))
        features = question.space.embed(inputs[None])[0]
        change = partial(_change, question, table, features, label)
        refit = linearisation.with_point(features, label)
        results.append(
            PointInfluence(
                features=point.features,
                feature_indices=point.feature_indices,
                label=str(point.label),
                distance=float(np.linalg.norm(inputs - question.mean_input)),
                influence_function=change(linearisation.at(features, label)) if exact else None,
                sensitivity_curve=change(question.shares.sum() * (refit.theta - theta)),
                angle_degrees=linearisation.turn_to(refit)[0],
            )
        )
    return results


def _change(question: Question, table: Table, features: Floats, label: int, rate: Floats) -> Change:
    """For a rate of change of θ, which a point with these coordinates causes."""
    rate, beta = np.atleast_2d(rate), np.atleast_2d(question.fit.beta)
    each = [in_table_units(question.space.predictor(row)) for row in rate]
    intercepts, coefficients = zip(*each, strict=True)
    rates = Rates(
        np.array(intercepts),
        None if coefficients[0] is None else np.array(coefficients),
        rate[:, 0] + rate[:, 1:] @ features,
        rate[:, 1:],
    )
    return rates.described(beta, label, table)
