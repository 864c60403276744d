"""Rechecks a `breakdown` or `guarantee` result about several classes."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.arrays import Floats
from breakdown.findings.classes import ClassBracket, ClassRefit, limits_of, settle
from breakdown.model.classes import ClassFit, ClassProblem
from breakdown.proof.classes.corruption import ClassCorruption
from breakdown.proof.classes.criteria import ClassCriterion
from breakdown.proof.classes.limits import ClassLimits
from breakdown.proof.classes.question import ClassQuestion
from breakdown.proof.rigour import InvalidProof
from breakdown.results.classes import breakdown, guarantee
from breakdown.results.classes.fits import rarest_side
from breakdown.results.classes.posing import criterion_of, fit_asked, pose, require_directions
from breakdown.results.classes.witnesses import corruption_of
from breakdown.results.gate import rows_tolerated
from breakdown.solvers.classes import ClassFitted
from breakdown.verification.evidence import Evidence, Rebuilt, Rejected, check_description, require
from breakdown.verification.fits import (
    as_good,
    as_tuned,
    check_asked,
    check_model,
    second_opinion,
    softmax_opinion,
)
from breakdown.verification.witnesses import check_relaxed_size, honest_doubt, stated_witnesses
from breakdown.wording import counted

_NEAR = 1e-7
_OF_AN_INTERCEPT = 1e-14
"""Rounding in the probabilities moves it so far, however small a heavy ridge makes the rest."""


def check_breakdown(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    tables, claimed = (evidence.table, evidence.test_table), result.rows_lower
    fitted = yield from _check_fit(evidence)
    question = pose(request, fitted)
    criterion, witness = criterion_of(request.criterion, question, *tables), None
    require_directions(criterion, evidence.table)
    require(claimed == file.rows_lower, "The certificate gives another rows_lower.")
    if criterion.broken(question.fit.theta):
        require(claimed == 0, "The clean fit is broken, so rows_lower is 0.")
        witness = ClassRefit.unchanged(question)
        yield "The clean fit is broken already."
    elif claimed == 1:
        yield "rows_lower = 1 needs no proof."
    else:
        holds = claimed > 1 and criterion.holds_within(_limits(evidence, question, claimed - 1))
        require(holds, f"The proof does not support rows_lower = {claimed}.")
        yield f"The proof holds: fewer than {claimed:,} rows cannot break the model."
    stated, smaller = stated_witnesses(result)
    if witness is None and stated is not None:
        witness = yield from _check_witness(evidence, question, criterion, stated, file.witness_fit)
    tolerated = rows_tolerated(request.tolerate_fraction, question.problem.n_rows)
    shots = yield from _check_shots(evidence, question, tolerated or 0)
    bracket = ClassBracket(claimed, witness)
    if smaller is not None:
        yield "Next is `relaxed_witness`."
        relaxed = yield from _check_witness(
            evidence, question, criterion, smaller, file.relaxed_fit
        )
        check_relaxed_size(evidence, len(relaxed.corruption), bracket.rows_upper)
        bracket = replace(bracket, relaxed=relaxed)
    expected = breakdown.result_of(request, *tables, fitted, bracket, shots, result.truncated)
    return Rebuilt(expected, rarest_side(fitted), partial(_permitted, evidence, question))


def _check_witness(
    evidence: Evidence,
    question: ClassQuestion,
    criterion: ClassCriterion,
    stated: Witness,
    theta: list[float] | None,
) -> Generator[str, None, ClassRefit]:
    own, fit = _refit(evidence, question, stated, theta, stated.fit.converged)
    require(own.breaks(criterion), "The witness does not break the model.")
    require(
        evidence.result.rows_lower <= len(own.corruption), "The witness is below the proved bound."
    )
    require(own.proved or not stated.proved, "The witness is not `proved`, as claimed.")
    # Minimisers can tie, so the job's own is the one to describe.
    witness = replace(own, fit=fit, proved=stated.proved)
    yield f"The witness holds: the model is broken by {counted(len(own.corruption), 'row')}."
    yield from _second_opinion("the witness's refit", evidence, own.problem, fit)
    return witness


def check_guarantee(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, table = evidence.request, evidence.result, evidence.table
    fitted = yield from _check_fit(evidence)
    question, rows = pose(request, fitted), request.bad_rows(table.dataset.n_rows)
    limits = _limits(evidence, question, rows)
    if evidence.certificate.class_grounds:
        yield f"The proof holds for up to {counted(rows, 'bad row')}."
    else:
        yield "There is no proof, so nothing may be given as proved."
    shots = yield from _check_shots(evidence, question, rows)
    try:
        expected, scores = guarantee.result_of(
            request, table, evidence.test_table, fitted, limits, shots, result.truncated
        )
    except AssertionError as error:
        raise Rejected(str(error)) from error
    require(expected.witness.proved >= result.witness.proved, "The witness is not `proved`.")
    expected.witness.proved = result.witness.proved
    return Rebuilt(expected, rarest_side(fitted), partial(_permitted, evidence, question), scores)


def _check_fit(evidence: Evidence) -> Generator[str, None, ClassFitted]:
    """Returns the certificate's fit in place of the one that is found as the job finds it."""
    check_asked(evidence)
    own = fit_asked(as_tuned(evidence), evidence.table, evidence.budget())
    problem, strength = own.problem, own.problem.regularization
    check_model(evidence, evidence.request.model, strength)
    theta = _theta(evidence.certificate.fit, problem)
    fit = _as_good(problem, theta, own.fit, evidence.result.fit.converged, "The fit")
    best = "the minimiser" if problem.loss.convex else "as good as a new search finds"
    yield f"The fit is {best} at λ = {strength:g}. Its objective is {problem.objective(theta):.6g}."
    yield from _second_opinion("the fit", evidence, problem, fit)
    return replace(own, fit=fit)


def _theta(stated: list[float] | None, problem: ClassProblem) -> Floats:
    values = np.array(stated or [])
    sized = values.size == np.prod(problem.shape) and np.isfinite(values).all()
    require(sized, "A fit in the certificate is not in this table's space.")
    theta = values.reshape(problem.shape)
    require(problem.intercept_scaling or not theta[:, 0].any(), "The model has no intercept.")
    return theta


def _as_good(
    problem: ClassProblem, theta: Floats, own: ClassFit, converged: bool, what: str
) -> ClassFit:
    failure, sides = f"{what} is not the best fit to its rows.", []
    if problem.multinomial:
        apart = np.abs(theta - own.theta).max(axis=0)
        sizes = np.array([np.abs(own.theta).max(), np.abs(own.theta[:, 1:]).max()])
        require(np.all([apart[0] - _OF_AN_INTERCEPT, apart[1:].max()] <= _NEAR * sizes), failure)
    for place, least in enumerate(own.sides):
        side = problem.side(place)
        sides.append(replace(side.at(theta[place]), slopes=least.slopes))
        require(as_good(side, sides[-1], least), failure)
    return ClassFit(theta, converged, tuple(sides))


def _second_opinion(
    what: str, evidence: Evidence, problem: ClassProblem, fit: ClassFit
) -> Iterator[str]:
    if problem.multinomial:
        yield from softmax_opinion(what, problem, fit.theta)
    loss, sides = evidence.request.model.loss, enumerate(fit.sides)
    lines = [second_opinion(what, loss, problem.side(place), side) for place, side in sides]
    yield from dict.fromkeys(line for of_side in lines for line in of_side)


def _limits(evidence: Evidence, question: ClassQuestion, rows: int) -> ClassLimits:
    try:
        return limits_of(question, rows, evidence.certificate.class_grounds)
    except InvalidProof as error:
        failure = f"The proof does not hold for {counted(rows, 'bad row')}: {error}"
        raise Rejected(failure) from error


def _permitted(evidence: Evidence, question: ClassQuestion, bad_rows: BadRows) -> ClassCorruption:
    check_description(bad_rows, evidence.table)
    corruption = corruption_of(bad_rows, question, evidence.table)
    failure = f"The witness has rows that `{question.contamination.name}` does not allow."
    require(corruption.permitted(question), failure)
    return corruption


def _refit(
    evidence: Evidence,
    question: ClassQuestion,
    bad_rows: BadRows,
    stated: list[float] | None,
    converged: bool,
) -> tuple[ClassRefit, ClassFit]:
    """A new refit, and the stated one, which is as good."""
    corruption = _permitted(evidence, question, bad_rows)
    theta = _theta(stated, question.problem)
    own = settle(question, corruption, theta, evidence.budget())
    require(own is not None, "A witness's rows leave no fit to be sure of.")
    assert own is not None
    return own, _as_good(own.problem, theta, own.fit, converged, "A witness's refit")


def _check_shots(
    evidence: Evidence, question: ClassQuestion, most: int
) -> Generator[str, None, list[ClassRefit]]:
    refits = []
    for shot in evidence.certificate.shots:
        own, fit = _refit(evidence, question, shot.bad_rows, shot.fit, shot.converged)
        require(len(own.corruption) <= most, "A witness has more bad rows than the request allows.")
        doubt = honest_doubt(shot.doubt, fit.theta, own.doubt, own.fit.theta)
        refits.append(replace(own, fit=fit, doubt=doubt))
    if refits:
        yield f"The refits of {counted(len(refits), 'attack')} hold."
    return refits
