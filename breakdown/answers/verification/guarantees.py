"""Rechecks a `guarantee` result, and its scores."""

from collections.abc import Iterator

from breakdown.answers.guarantee_results import result_of, scores_of, watched_by
from breakdown.answers.verification.bounds import check_grounds
from breakdown.answers.verification.evidence import Evidence, Rejected, require
from breakdown.answers.verification.figures import check_figures, check_scores
from breakdown.answers.verification.questions import check_question
from breakdown.answers.verification.second_solver import second_opinion
from breakdown.answers.verification.witnesses import check_file, check_shots
from breakdown.studies.guarantee import proved_by, shown_by
from breakdown.wording import counted


def check_guarantee(evidence: Evidence) -> Iterator[str]:
    request, result, table = evidence.request, evidence.result, evidence.table
    posed = yield from check_question(evidence)
    question, rows = posed.question, request.bad_rows(table.dataset.n_rows)
    watched = watched_by(request, question, table, evidence.test_table)
    proved = proved_by(question, watched, check_grounds(evidence, question, rows))
    if evidence.certificate.grounds:
        yield f"The proof holds for up to {counted(rows, 'bad row')}."
    else:
        yield "There is no proof, so nothing may be given as proved."

    shots = yield from check_shots(evidence, question, rows)
    shown = shown_by(question, watched, shots)
    witness = shown.metrics["accuracy"][1]
    check_file(evidence, witness.corruption, question)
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
    yield from check_scores(evidence, scores, posed.fitted)
    yield from check_figures(evidence, expected, posed.fitted)
