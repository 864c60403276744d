"""Rechecks a `guarantee` result, and its scores."""

from collections.abc import Generator
from functools import partial

from breakdown.findings.guarantee import proved_by, shown_by
from breakdown.results.guarantee_results import result_of, scores_of, watched_by
from breakdown.verification.bounds import check_grounds
from breakdown.verification.evidence import Evidence, Rebuilt, Rejected, require
from breakdown.verification.questions import check_question
from breakdown.verification.second_solver import second_opinion
from breakdown.verification.witnesses import check_shots, permitted_corruption
from breakdown.wording import counted


def check_guarantee(evidence: Evidence) -> Generator[str, None, Rebuilt]:
    request, result, table = evidence.request, evidence.result, evidence.table
    posed = yield from check_question(evidence)
    question, rows = posed.question, request.bad_rows(table.dataset.n_rows)
    watched = watched_by(request, question, table, evidence.test_table)
    proved = proved_by(
        question, watched, check_grounds(question, rows, evidence.certificate.grounds)
    )
    if evidence.certificate.grounds:
        yield f"The proof holds for up to {counted(rows, 'bad row')}."
    else:
        yield "There is no proof, so nothing may be given as proved."

    shots = yield from check_shots(evidence, question, rows)
    shown = shown_by(question, watched, shots)
    witness = shown.metrics["accuracy"][1]
    if len(witness.corruption):
        problem = witness.corruption.as_trained(witness.question)
        loss = request.model.loss
        yield from second_opinion("the witness's refit", loss, problem, witness.solution)

    try:
        expected = result_of(request, table, posed, watched, shown, proved, shots, result.truncated)
        scores = scores_of(question, watched, evidence.test_table, shown, proved)
    except AssertionError as error:
        raise Rejected(str(error)) from error
    require(expected.witness.proved >= result.witness.proved, "The witness is not `proved`.")
    expected.witness.proved = result.witness.proved
    permitted = partial(permitted_corruption, table=table, question=question)
    return Rebuilt(expected, posed.fitted, permitted, scores)
