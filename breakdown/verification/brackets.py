"""Rechecks a `breakdown` result."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import numpy as np

from breakdown.findings.bracket import Bracket, certified_gap
from breakdown.findings.gap import Gap
from breakdown.findings.refits import Refit
from breakdown.results.brackets import result_of
from breakdown.results.gate import rows_tolerated
from breakdown.verification.bounds import check_bound
from breakdown.verification.evidence import Evidence, Rebuilt, require
from breakdown.verification.fits import as_good, reported, solution_at
from breakdown.verification.questions import check_question
from breakdown.verification.witnesses import (
    check_relaxed_size,
    check_shots,
    check_witness,
    permitted_corruption,
    stated_witnesses,
)

_FROM_MINUS = ("gap", "minus_fit", "paper_lower_bound", "rows_estimate")


def check_breakdown(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    table, test = evidence.table, evidence.test_table
    posed = yield from check_question(evidence)
    fitted, question, witness = posed.fitted, posed.question, None
    proof = yield from check_bound(evidence, question)
    stated, relaxed = stated_witnesses(result)
    if stated is not None:
        witness = yield from check_witness(evidence, stated, question)
        require(
            proof.rows_lower <= len(witness.corruption), "The witness is below the proved bound."
        )
    bracket = Bracket(question, proof, witness)
    if relaxed is not None:
        bracket = replace(bracket, relaxed=(yield from _check_relaxed(evidence, bracket)))
    if question.right_angle:
        assert posed.turn is not None
        bracket = _with_gap(evidence, bracket, posed.turn)
    tolerated = rows_tolerated(request.tolerate_fraction, question.problem.n_rows)
    shots = yield from check_shots(evidence, question, tolerated or 0)
    expected = result_of(request, table, test, fitted, bracket, shots, result.truncated)
    # The first release saved a kernel's `minus_fit` only as a description.
    unsaved = _FROM_MINUS if file.edition == 1 and fitted.space.lift is not None else ()
    permitted = partial(permitted_corruption, table=table, question=question)
    return Rebuilt(expected, fitted, permitted, unsaved=unsaved)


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
