"""The `guarantee` job: what so many bad rows can do to a model.

`run` is the whole path. It fits the model and poses the question, attacks, searches for a proof,
has the checker turn that into limits, and refits on random bad rows. For the curve it does the same
more cheaply at fewer rows, and then it writes the result. In a large job each shard takes every
k-th quantity and a run of draws, and `merge` checks what they found and adds the curve.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from breakdown.api_schemas.kinds.guarantee import (
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.api_schemas.models import Model, pinned
from breakdown.api_schemas.routing import has_wald_test, is_regression
from breakdown.api_schemas.witnesses import BadRows, Insertion, Replacement
from breakdown.budget import Budget
from breakdown.data.table import Table
from breakdown.errors import MethodError
from breakdown.findings.bracket import LowerBound
from breakdown.findings.coefficients import Coefficient, ProvedRange, ranges_within
from breakdown.findings.gap import binary_question_of
from breakdown.findings.guarantee import Watched, changed_by, proved_by, shown_by
from breakdown.findings.refits import Refit, referee, settle
from breakdown.jobs.context import Context, as_first_tuned, budget_for, shards_of
from breakdown.model.losses import LOSSES
from breakdown.model.spec import ModelSpec
from breakdown.proof.contamination import LabelFlip
from breakdown.proof.criteria.metrics import NoWorseThan
from breakdown.proof.grounds import ARGUMENTS, Grounds, pooled
from breakdown.proof.question import Criterion, Question
from breakdown.prover.drivers import Proposed, lower_bound
from breakdown.prover.regression import warm_hats
from breakdown.prover.searches import Region, Task
from breakdown.results.certificates import (
    CertificateFile,
    StoredRefit,
    certificate_of,
    curve_proofs,
)
from breakdown.results.curves import beats, counts_of, guessing
from breakdown.results.guarantee_sentences import IF_NONE_IS_ASKED
from breakdown.results.guarantees import (
    coefficients_asked,
    figures_of,
    regression_result,
    result_of,
    scores_of,
    values_in,
    watched_by,
)
from breakdown.results.posing import Posed, fit_asked, pose
from breakdown.results.retraining.curve_draws import concluded_guarantee, drawn_along, draws_at
from breakdown.results.retraining.draws import Drawn, Draws, merged
from breakdown.results.retraining.restating import restated_guarantee
from breakdown.results.retraining.specs import most_to_prove, spec_readings
from breakdown.results.witnesses import corruption_of
from breakdown.solvers.fitting import fit_model
from breakdown.sparse_rows import point_row
from breakdown.studies.curve import (
    CoefficientProof,
    CurveProofs,
    Proof,
    proof_of,
    proofs_along,
    witnesses_along,
)
from breakdown.studies.exhaustion import exhaustive_witnesses, likeliest_sets
from breakdown.studies.guarantee import (
    coefficient_witnesses,
    find_witnesses,
    grounds_for,
)


def run(request: GuaranteeRequest, context: Context) -> GuaranteeResult:
    budget = budget_for(request, context)
    if is_regression(request, context.table.dataset):
        return _of_regression(request, context, budget)
    posed, watched = _posed(request, context, budget)
    refits, proposed = _searched(request, context.table, posed, watched, (0, 1), budget)
    return _checked(request, context, posed, watched, refits, proposed, None, budget)


def _of_regression(request: GuaranteeRequest, context: Context, budget: Budget) -> GuaranteeResult:
    """It has only coefficients to watch, and no draws."""
    table, rows = context.table, request.bad_rows(context.table.dataset)
    budget.progress(0.0, "fitting")
    posed = pose(request, fit_asked(request, table, budget), table, table, budget)
    question, (leading, listed) = posed.question, coefficients_asked(request, posed, table)
    if not leading:
        detail = "Too few rows or clusters are left over to give any standard error."
        raise MethodError("no_wald_test", detail)
    aims, refits, last = _aims(request, table, question, leading), [], CoefficientProof([], {})
    with budget.dispensable():
        if rows:
            first = [*dict.fromkeys([*leading, *listed])]
            refits = coefficient_witnesses(question, aims, first, rows, budget.part(0.05, 0.3))
        if request.prove and rows < question.most_provable:
            found = grounds_for(question, Watched({}), rows, None, budget.part(0.3, 0.6))
            last = proof_of(question, listed, rows, found)
    proofs, rest = {rows: last}, budget.part(0.6, 1.0)
    if (
        request.curve
        and request.prove
        and not last.ranges.get(leading[0].name, ProvedRange()).keeps_its_sign
    ):
        proofs = _with_sign_proved(question, leading, rows, rest.part(0.0, 0.5)) | proofs
    counts = counts_of(request, table, [*proofs])
    if request.prove:
        proofs = proofs_along(question, leading, counts, proofs, rest.part(0.5, 0.75))
    proofs = dict.fromkeys(counts, CoefficientProof([], {})) | proofs
    with budget.dispensable():
        refits += witnesses_along(question, aims, counts[:-1], rest.part(0.75, 1.0))
    grounds = {count: each.grounds for count, each in proofs.items()}
    certificate = _certificate(request, table, posed, grounds, refits)
    context.attach("certificate", certificate.model_dump_json().encode())
    ranges = {count: each.ranges for count, each in proofs.items()}
    return regression_result(request, table, posed, refits, ranges, budget.truncated)


def _aims(
    request: GuaranteeRequest, table: Table, question: Question, leading: Sequence[Coefficient]
) -> list[Criterion]:
    is_tested = has_wald_test(request.model, table.dataset)
    return [aim for each in leading for aim in each.aims(question, is_tested)]


def _with_sign_proved(
    question: Question, leading: Sequence[Coefficient], rows: int, budget: Budget
) -> dict[int, CoefficientProof]:
    """At the most rows, short of these, for which the first coefficient keeps its sign."""
    own = question.watching(leading[0].sign(question))
    with budget.dispensable():
        bound = LowerBound() if own.already_broken else lower_bound(own, None, rows, budget)
        if not 0 < (safe := bound.rows_lower - 1) < rows:
            return {}
        found = Proposed(bound.grounds, {} if bound.limits is None else {0: bound.limits})
        if any(ARGUMENTS[each.method].exhaustive for each in bound.grounds):
            # Those refits kept only the one coefficient, and all of them may be out of reach.
            found = grounds_for(question, Watched({}), safe, None, budget)
        return {safe: proof_of(question, leading, safe, found)}
    return {}


def _certificate(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    grounds: Mapping[int, list[Grounds]],
    refits: Sequence[Refit],
) -> CertificateFile:
    """`grounds` are for each count of the curve."""
    fitted, rows = posed.fitted, request.bad_rows(table.dataset)
    return certificate_of(
        fitted.space,
        fitted.solution,
        dataset_id=request.dataset_id,
        model=pinned(request.model, fitted.problem.regularization),
        contamination=request.contamination,
        angle_metric=request.angle_metric,
        rows_lower=rows + 1 if grounds[rows] else 1,
        grounds=grounds[rows],
        shots=[StoredRefit.of(refit, table) for refit in refits],
        curve=curve_proofs(grounds),
    )


def _posed(
    request: GuaranteeRequest, context: Context, budget: Budget, tuned: Model | None = None
) -> tuple[Posed, Watched]:
    """The clean fit with its question, and the metrics that are asked about."""
    table, test = context.table, context.test_table
    budget.progress(0.0, "fitting")
    posed = pose(request, fit_asked(request, table, budget, tuned), table, test, budget)
    return posed, watched_by(request, posed.question, table, test)


def _searched(
    request: GuaranteeRequest,
    table: Table,
    posed: Posed,
    watched: Watched,
    part: tuple[int, int],
    budget: Budget,
) -> tuple[list[Refit], Proposed]:
    """The attack's confirmed refits, and the prover's grounds, which nothing has checked yet."""
    question, refits, proposed = posed.question, [], Proposed()
    rows = request.bad_rows(table.dataset)
    with budget.dispensable():
        refits = find_witnesses(question, watched, rows, part, budget.part(0.05, 0.25))
        if request.prove and rows == most_to_prove(request, table):
            changed = changed_by(question, watched, refits)
            proposed = grounds_for(question, watched, rows, changed, budget.part(0.25, 0.6), part)
        if part[0] == 0:
            probes, limits = len(watched.predictions.classes), proposed.exhausted.get(0)
            limits = limits or likeliest_sets(question, rows, refits, probes, budget)
            refits += exhaustive_witnesses(question, watched, limits, refits, budget)
    return refits, proposed


def _checked(
    request: GuaranteeRequest,
    context: Context,
    posed: Posed,
    watched: Watched,
    refits: Sequence[Refit],
    proposed: Proposed,
    drawn: Sequence[Drawn] | None,
    budget: Budget,
) -> GuaranteeResult:
    """Shown figures come from the refits, and proved ones from the checker's limits alone.

    `drawn` is None unless shards have made the random draws.
    """
    question, table, test = posed.question, context.table, context.test_table
    rows = request.bad_rows(table.dataset)
    budget.progress(0.6, "checking the proof")
    limits = proposed.checked(question, rows)
    proved, draws = proved_by(question, watched, limits), Draws(spec_readings(request, table, test))
    if (is_stand_in := draws.readings.procedure.trains_as_stand_in) and drawn is None:
        drawn = draws.made(budget.part(0.65, 0.7))
    last = Proof(proposed.grounds, limits, dict(proved.metrics))
    # The attacks may still have to be replayed through the procedure.
    with budget.part(0.7, 0.9).in_half_the_time() as stage:
        proofs, more = _curve(request, table, question, watched, last, stage)
    refits, counts, rest = [*refits, *more], [*proofs], budget.part(0.9, 1.0)
    leading, listed = coefficients_asked(request, posed, table)
    ranges = {m: ranges_within(question, leading, each.limits) for m, each in proofs.items()}
    ranges[rows] = ranges_within(question, listed, limits)
    with budget.dispensable():
        aims = _aims(request, table, question, leading)
        refits += witnesses_along(question, aims, [*filter(None, counts)], rest)
    along = drawn_along(draws, counts, rest) if is_stand_in else {}
    shown = shown_by(question, watched, refits)
    if is_stand_in:
        figures = dict(figures_of(question, watched, refits, [*along]))
        sets = draws.worst_sets(drawn or [], values_in(shown))
        for count, each in along.items():
            sets += draws_at(draws, count).worst_sets(each, figures[count])
        if worse := _settled(sets, question, table, budget):
            refits = [*refits, *worse]
            shown = shown_by(question, watched, refits)
    scores = scores_of(question, watched, test, shown, proved)
    fewer = {count: proofs[count].floors for count in counts[:-1]}
    result = result_of(
        request, table, posed, watched, shown, proved, refits, fewer, ranges, budget.truncated
    )
    grounds = {count: proof.grounds for count, proof in proofs.items()}
    certificate = _certificate(request, table, posed, grounds, refits)
    if is_stand_in:
        result = concluded_guarantee(result, draws, drawn or [], along)
    else:
        # Retraining would work out some step again, so each attack is replayed through it.
        certificate.stand_in = result
        result, scores = restated_guarantee(
            request, result, scores, certificate.attacks, draws.readings, rest, drawn
        )
    context.attach("certificate", certificate.model_dump_json().encode())
    context.attach("scores", scores.model_dump_json().encode())
    return result


def _curve(
    request: GuaranteeRequest,
    table: Table,
    question: Question,
    watched: Watched,
    last: Proof,
    budget: Budget,
) -> tuple[dict[int, Proof], list[Refit]]:
    """The proof at each count, in rising order, and the witnesses at all but the last."""
    rows, guesses = request.bad_rows(table.dataset), guessing(watched.metrics)
    asked = [name for name in request.chosen_metrics() if name in watched.metrics]
    leading = asked or [name for name in IF_NONE_IS_ASKED if name in watched.metrics]
    most = most_to_prove(request, table)
    search = CurveProofs(question, watched, rows, most, last, budget)
    needed, refits = list[int](), []
    budget.progress(0.0, "proving at fewer rows")
    with budget.dispensable():
        for name in leading if request.curve and most else ():
            if beats(name, watched.metrics[name].clean, guesses[name]) and (asked or not needed):
                needed += filter(None, [search.most_proved(name, guesses[name])])
    counts = counts_of(request, table, needed, search.proved_counts)
    proofs = search.at(counts)
    budget.progress(0.6, "attacking with fewer rows")
    metrics = [watched.metrics[name] for name in dict.fromkeys([*leading, *watched.metrics])]
    with budget.dispensable():
        refits = witnesses_along(question, [*map(NoWorseThan, metrics)], counts[:-1], budget)
    return proofs, refits


def _settled(sets: Sequence[BadRows], asked: Question, table: Table, budget: Budget) -> list[Refit]:
    """Refitted as a verifier would."""
    refits, width = list[Refit | None](), table.features.shape[1]
    for bad_rows in sets:
        points: list[Replacement | Insertion] = [*bad_rows.replacements, *bad_rows.inserted]
        for point in points:
            if point.features is not None:
                row = point_row(point.features, point.feature_indices, width)
                point.features, point.feature_indices = row.toarray()[0].tolist(), None
        question, corruption = corruption_of(bad_rows, table, asked).placed_in(asked)
        with budget.dispensable():
            refits.append(settle(question, corruption, [question.fit], referee(budget)))
    return [refit for refit in refits if refit is not None]


def run_shard(request: GuaranteeRequest, index: int, context: Context) -> dict[str, Any]:
    budget = budget_for(request, context)
    part = (index, shards_of(request, context))
    posed, watched = _posed(request, context, budget)
    refits, proposed = _searched(request, context.table, posed, watched, part, budget)
    draws = Draws(spec_readings(request, context.table, context.test_table))
    drawn = draws.made(budget.part(0.6, 1.0), part)
    return {
        "drawn": [each.model_dump(mode="json") for each in drawn],
        "regularization": posed.fitted.problem.regularization,
        "fit": posed.fitted.solution.theta.ravel().tolist(),
        "shots": [StoredRefit.of(refit, context.table).model_dump(mode="json") for refit in refits],
        "grounds": [vars(each) for each in proposed.grounds],
        "truncated": budget.truncated,
    }


def merge(request: GuaranteeRequest, shards: Sequence[Any], context: Context) -> GuaranteeResult:
    budget, truncated = budget_for(request, context), any(shard["truncated"] for shard in shards)
    drawn = merged(shards)
    tuned, shards = as_first_tuned(request, shards)
    posed, watched = _posed(request, context, budget, tuned.model)
    stored = (StoredRefit.model_validate(refit) for shard in shards for refit in shard["shots"])
    refits = [each.refit(posed.question, context.table) for each in stored]
    if truncated or budget.truncated:
        # A search that was cut short may have found another fit, and its proofs are about that.
        shards = [s for s in shards if np.allclose(s["fit"], posed.fitted.solution.theta.ravel())]
    proposed = Proposed(pooled(Grounds(**each) for shard in shards for each in shard["grounds"]))
    result = _checked(request, context, posed, watched, refits, proposed, drawn, budget)
    result.truncated = result.truncated or truncated
    return result


def warm() -> None:
    warm_hats()
    rows, signs = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2], np.tile([-1.0, 1.0], 6)
    budget = Budget("standard")
    fitted = fit_model(rows, signs, ModelSpec(LOSSES["logistic"], (1.0,)), budget)
    question = replace(binary_question_of(fitted, "euclidean"), contamination=LabelFlip())
    for attempt in Region().attempts(Task(question, 1.0), budget):
        if found := attempt(1):
            found.limits.least(question.probes, np.array([math.inf]))
