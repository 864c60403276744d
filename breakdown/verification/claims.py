"""What each kind of result claims: its fit, its proof and its witnesses.

Each `check_<kind>` yields a line for every part that holds. It returns the result that the job's
own code writes from those parts, with which `results` then compares the stated one.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.api_schemas.kinds.loss_design import LossDesignRequest
from breakdown.api_schemas.models import Model
from breakdown.data.table import Table
from breakdown.findings.bracket import Bracket, LowerBound, certified_gap
from breakdown.findings.coefficients import ranges_within
from breakdown.findings.gap import Gap, find_gap, question_of
from breakdown.findings.guarantee import Watched, proved_by, proved_limit, shown_by
from breakdown.findings.loss_design import best, gap_at, refined, score
from breakdown.findings.refits import Refit
from breakdown.proof.grounds import Grounds, checked_limits
from breakdown.proof.limits import Limits
from breakdown.proof.question import Question
from breakdown.proof.regression.question import RegressionQuestion
from breakdown.proof.rigour import InvalidProof
from breakdown.results import brackets, guarantees, loss_design
from breakdown.results.brackets import rows_tolerated
from breakdown.results.coefficients import watched_coefficient
from breakdown.results.models import spec_on
from breakdown.solvers.fitting import Fitted, fit_model
from breakdown.solvers.minima import refitter
from breakdown.solvers.multistart import best_of, descend
from breakdown.verification.evidence import Evidence, Rebuilt, Rejected, require
from breakdown.verification.fits import (
    as_good,
    as_tuned,
    check_fit,
    check_question,
    reported,
    second_opinion,
    solution_at,
)
from breakdown.verification.witnesses import (
    check_refits,
    check_relaxed_size,
    check_witness,
    permitted_corruption,
    stated_witnesses,
)
from breakdown.wording import counted

WITH_STEPS = "However the steps come out: "


def _about(question: Question) -> str:
    """How a line about a proof begins."""
    return "" if question.steps is None else WITH_STEPS


def check_guarantee(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, table = evidence.request, evidence.result, evidence.table
    posed = yield from check_question(evidence)
    question, rows = posed.question, request.bad_rows(table.dataset)
    limits = check_grounds(question, rows, evidence.certificate.grounds)
    if evidence.certificate.grounds:
        yield f"{_about(question)}The proof holds for up to {counted(rows, 'bad row')}."
    else:
        yield "There is no proof, so nothing may be given as proved at the count that was asked."
    leading, listed = guarantees.coefficients_asked(request, posed, table)
    ranges, fewer = {rows: ranges_within(question, listed, limits)}, {}
    watched = Watched({})
    if not isinstance(question, RegressionQuestion):
        watched = guarantees.watched_by(request, question, table, evidence.test_table)
    for count, there in _curve_limits(evidence, question, rows, limits, rows - 1):
        ranges[count] = ranges_within(question, leading, there)
        fewer[count] = {
            name: proved_limit(metric, question, there) for name, metric in watched.metrics.items()
        }
    yield from _curve_lines(evidence, question, rows)

    refits = yield from check_refits(evidence, question, rows)
    if isinstance(question, RegressionQuestion):
        with _refuted():
            own_result = guarantees.regression_result(
                request, table, posed, refits, ranges, result.truncated
            )
        return Rebuilt(own_result, posed.fitted)
    proved = proved_by(question, watched, limits)
    shown = shown_by(question, watched, refits)
    witness = shown.metrics["accuracy"][1]
    if len(witness.corruption):
        problem = witness.corruption.as_trained(witness.question)
        loss = request.model.loss
        yield from second_opinion("the witness's refit", loss, problem, witness.solution)

    with _refuted():
        expected = guarantees.result_of(
            request, table, posed, watched, shown, proved, refits, fewer, ranges, result.truncated
        )
        scores = guarantees.scores_of(question, watched, evidence.test_table, shown, proved)
    pairs = [(own, result.witnesses.get(name)) for name, own in expected.witnesses.items()]
    for own, stated in [(expected.witness, result.witness), *pairs]:
        if stated is not None:
            require(own.proved >= stated.proved, "The witness is not `proved`.")
            own.proved = stated.proved
    permitted = partial(permitted_corruption, evidence, question=question)
    return Rebuilt(expected, posed.fitted, permitted, scores)


@contextmanager
def _refuted() -> Iterator[None]:
    """The writers of results assert that no witness passes a proved limit."""
    try:
        yield
    except AssertionError as error:
        raise Rejected(str(error)) from error


def _curve_limits(
    evidence: Evidence, question: Question, rows: int, limits: Limits, most: int
) -> Iterator[tuple[int, Limits]]:
    """At each stored count, from the `most` down. The certificate's own `limits` are for `rows`."""
    file = evidence.certificate
    grounds = file.grounds
    for point in reversed(file.curve):
        require(0 < point.rows <= most, "The curve's counts do not rise to the request's.")
        most = point.rows - 1
        if point.rows == rows:
            require(point.grounds is None, "The curve has a second proof of `rows_lower`.")
            grounds = file.grounds
            yield rows, limits
        else:
            grounds = grounds if point.grounds is None else point.grounds
            yield point.rows, check_grounds(question, point.rows, grounds)


def _curve_lines(evidence: Evidence, question: Question, rows: int) -> Iterator[str]:
    grounds, n_proved = evidence.certificate.grounds, 0
    for point in reversed(evidence.certificate.curve):
        grounds = grounds if point.grounds is None else point.grounds
        n_proved += bool(grounds) and point.rows != rows
    if n_proved:
        which = "smaller" if evidence.request.kind == "guarantee" else "other"
        yield f"{_about(question)}The curve's proofs hold at {counted(n_proved, f'{which} count')}."


def check_grounds(question: Question, rows: int, grounds: list[Grounds]) -> Limits:
    try:
        return checked_limits(question, rows, grounds, refitter(question))
    except InvalidProof as error:
        raise Rejected(
            f"The proof does not hold for {counted(rows, 'bad row')}: {error}"
        ) from error


def check_breakdown(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result = evidence.request, evidence.result
    table, test = evidence.table, evidence.test_table
    posed = yield from check_question(evidence)
    fitted, question, witness = posed.fitted, posed.question, None
    proof = yield from _check_bound(evidence, question)
    stated, relaxed = stated_witnesses(result)
    if stated is not None:
        witness = yield from check_witness(evidence, stated, question)
        require(
            proof.rows_lower <= len(witness.corruption), "The witness is below the proved bound."
        )
    bracket = Bracket(question, proof, witness)
    if relaxed is not None:
        bracket = replace(bracket, relaxed=(yield from _check_relaxed(evidence, bracket)))
    if question.right_angle and posed.turn is not None:
        bracket = _with_gap(evidence, bracket, posed.turn)
    tolerated = rows_tolerated(request, table)
    ranges, safe = {}, proof.rows_lower - 1
    if evidence.certificate.curve:
        watched = watched_coefficient(request, table.dataset)
        require(watched and proof.limits, "The certificate has a curve of no coefficient.")
        assert watched is not None and proof.limits is not None
        most = bracket.rows_upper or max(safe, tolerated or 1)
        for count, own in _curve_limits(evidence, question, safe, proof.limits, most):
            ranges[count] = ranges_within(question, [watched], own)
        yield from _curve_lines(evidence, question, safe)
    most = max([*ranges, tolerated or 0])
    if tolerated is None and question.steps is not None:
        # Some rows are kept only to be replayed through the steps.
        most = table.dataset.n_rows
    refits = yield from check_refits(evidence, question, most)
    with _refuted():
        expected = brackets.result_of(
            request, table, test, fitted, bracket, refits, ranges, result.truncated
        )
    permitted = partial(permitted_corruption, evidence, question=question)
    return Rebuilt(expected, fitted, permitted)


def _check_bound(evidence: Evidence, question: Question) -> Generator[str, None, LowerBound]:
    file, claimed = evidence.certificate, evidence.result.rows_lower
    if question.already_broken:
        require(claimed == file.rows_lower == 0, "The clean fit is broken, so rows_lower is 0.")
        yield "The clean fit is broken already."
        return LowerBound(0)
    bound = _check_rows_lower(question, claimed, file.grounds)
    require(claimed == file.rows_lower, "The certificate gives another rows_lower.")
    if claimed == 1:
        yield "rows_lower = 1 needs no proof."
    else:
        holds = f"The proof holds: fewer than {claimed:,} rows cannot break the model."
        yield _about(question) + holds
    return bound


def _check_rows_lower(question: Question, claimed: int, grounds: list[Grounds]) -> LowerBound:
    require(claimed >= 1, "The clean fit is not broken, so rows_lower is at least 1.")
    limits = check_grounds(question, claimed - 1, grounds)
    holds = claimed == 1 or question.criterion.holds_within(question, limits)
    require(holds, f"The proof supports less than rows_lower = {claimed}.")
    return LowerBound(claimed, grounds, limits.broken_floor, limits=limits)


def _check_relaxed(evidence: Evidence, bracket: Bracket) -> Generator[str, None, Refit]:
    file, result = evidence.certificate, evidence.result
    file = file.model_copy(update={"witness_fit": file.relaxed_fit})
    yield "Next is `relaxed_witness`."
    alone = replace(evidence, certificate=file)
    relaxed = yield from check_witness(alone, result.relaxed_witness, bracket.question)
    check_relaxed_size(evidence, len(relaxed.corruption), bracket.rows_upper)
    return relaxed


def _with_gap(evidence: Evidence, bracket: Bracket, gap: Gap) -> Bracket:
    result, witness = evidence.result, bracket.witness
    require(result.gap and result.minus_fit, "The result lacks a part.")
    certified = result.gap.certified
    if certified is not None:
        supported = certified_gap(gap.question, gap.fit, bracket.bound.floor)
        holds = supported is not None and certified <= supported + 1e-6 * gap.fit.objective
        require(holds, "The proof does not support `gap.certified`.")
    if not gap.question.problem.loss.convex and witness and len(witness.corruption):
        gap = gap.improved_by(witness.solution.theta)
    return replace(bracket, gap=_with_stated_minus(evidence, gap), certified_gap=certified)


def _with_stated_minus(evidence: Evidence, own: Gap) -> Gap:
    """The job's best broken model, which can be one of several that tie."""
    question, stated = own.question, evidence.result.minus_fit
    minus = solution_at(question.problem, evidence.certificate.minus_fit, stated.converged)
    minus = minus or reported(question.space, question.problem, stated)
    if minus is None or question.already_broken:
        return own
    inside = minus.theta @ question.normal <= 1e-7 * np.linalg.norm(minus.theta)
    require(inside, "`minus_fit` is not a broken model.")
    best = evidence.result.truncated or as_good(question.problem, minus, own.minus)
    require(best, "A new search finds a better broken model than `minus_fit`.")
    return replace(own, minus=minus)


def check_loss_design(
    evidence: Evidence,
    model_of: Callable[[LossDesignRequest, Table], Model] = loss_design.fixed_model,
) -> Generator[str, None, Rebuilt]:
    """Scans the values of ρ again. `model_of` gives the model whose loss was capped."""
    request, result, file = evidence.request, evidence.result, evidence.certificate
    metric, budget = request.angle_metric, evidence.budget()
    asked = (file.contamination.type, file.reference_direction, file.angle_metric)
    require(asked == ("arbitrary", None, metric), "The certificate answers another question.")

    table, tuned, rhos = evidence.table, as_tuned(evidence), request.scanned()
    model = model_of(tuned, table)
    spec = spec_on(model.capped(None), table)
    base = fit_model(table.features, table.signs(), spec, budget)
    if result.truncated:
        reached = {point.rho for point in result.points if 0 <= point.rho <= 1}
        rhos = sorted(reached if request.refine else reached & {*rhos}) or rhos
    scores = [score(base, rho, metric, budget) for rho in rhos]
    if request.refine and not result.truncated:
        scores = refined(scores, lambda rho: score(base, rho, metric, budget), budget)
    rho = best(scores).rho
    require(rho == result.rho_star, f"A new scan gives ρ* = {rho:g}, not {result.rho_star:g}.")
    yield f"A new scan of {len(scores)} values gives the same ρ*."

    own = gap_at(base, rho, metric, budget)
    model = model.capped(rho)
    capped = replace(base, problem=own.question.problem, solution=own.fit)
    fitted = yield from check_fit(evidence, model, capped)
    gap = find_gap(fitted, metric, budget)
    require(gap.fit is fitted.solution, "The fit is not the minimiser: a broken model is better.")
    proof = yield from _check_bound(evidence, gap.question)
    others = [each.rho for each in scores if each.rho != rho]
    # A kernel's proofs are in the space that the certificate names.
    stated = replace(fitted, problem=fitted.problem.changed(loss=base.problem.loss))
    elsewhere = yield from _check_cap_proofs(
        evidence, base if fitted.space is base.space else stated, others
    )
    expected = loss_design.result_of(
        request, evidence.table, fitted, scores, proof.rows_lower, elsewhere, result.truncated
    )
    return Rebuilt(expected, fitted)


def _check_cap_proofs(
    evidence: Evidence, base: Fitted, rhos: list[float]
) -> Generator[str, None, dict[float, int] | None]:
    """The rows that are proved at each ρ other than ρ*. None if the job proved only ρ*."""
    proofs, metric = evidence.certificate.cap_proofs, evidence.request.angle_metric
    if proofs is None:
        return None
    for cap in proofs:
        require(cap.rho in rhos, f"The certificate has a proof at ρ = {cap.rho:g}, never scanned.")
        own = gap_at(base, cap.rho, metric, evidence.budget())
        problem = own.question.problem
        fit = solution_at(problem, cap.fit, own.fit.converged)
        best = fit is not None and as_good(problem, fit, best_of([own.fit, descend(problem, fit)]))
        require(best, f"The fit at ρ = {cap.rho:g} is not the minimiser.")
        assert fit is not None
        question = question_of(replace(base, problem=problem, solution=fit), metric)
        try:
            _check_rows_lower(question, cap.rows_lower, cap.grounds)
        except Rejected as error:
            raise Rejected(f"The proof at ρ = {cap.rho:g} fails. {error}") from error
    if proofs:
        yield f"The proofs hold at {counted(len(proofs), 'other value')} of ρ."
    return {cap.rho: cap.rows_lower for cap in proofs}
