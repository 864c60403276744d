"""Checks a `harden` result: what it says of its choice, and of the user's own model.

The certificate has every search that those figures came from, and each is checked as a gate or a
guarantee is. The choice is true of its own figures whatever the others' are, so those are left out.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import reduce

from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.kinds.harden import Candidate, Judged
from breakdown.api_schemas.models import Model
from breakdown.data.suspects import suspect_counts
from breakdown.results import choices
from breakdown.results.brackets import rows_tolerated
from breakdown.results.certificates import Judging, without_a_fit
from breakdown.results.choice_sentences import harden_summary, python_line
from breakdown.results.retraining.specs import may_prove
from breakdown.verification.claims import check_grounds
from breakdown.verification.evidence import (
    NOT_CHECKED,
    NOTE,
    Evidence,
    Rebuilt,
    Rejected,
    prefixed,
    require,
)
from breakdown.verification.fits import check_question
from breakdown.verification.gates import of_gate
from breakdown.verification.results import check_result, compared, conclusion
from breakdown.verification.witnesses import check_refits
from breakdown.wording import counted


def check_choice(evidence: Evidence) -> Iterator[str]:
    request, result, file = evidence.request, evidence.result, evidence.certificate
    same = file == without_a_fit(request, judgings=file.judgings, refitted=file.refitted)
    require(same, "The certificate answers another question than the job's.")
    expected, dataset = result.model_copy(deep=True), evidence.table.dataset
    choice, own = (_only(expected.candidates, mark) for mark in ("chosen", "own"))
    if own is not None:
        forms = [request.model]
        if not request.refitted:
            forms = [*choices.own_models(request, own.regularization, evidence.table)]
        require(
            own.model in forms, "The candidate that is marked `own` is not the request's model."
        )
    for each in (one for one in expected.candidates if one.chosen or one.own):
        found = yield from _judged(evidence, each, on_test_rows=False)
        require(found, "The certificate has no proof about a model that the result reports on.")
        vars(each).update(reduce(choices.tighter, found))
    expected.test = expected.own_test = None
    if choice is not None:
        require(choice.will_do(), "The choice is not proved to do what is asked.")
        require(choice.is_within(request.max_cost), "The choice costs more than `max_cost`.")
        expected.beyond_cost = expected.within_cost = None
        if request.test_dataset_id is not None:
            expected.test, expected.own_test = yield from _on_test_rows(evidence, choice, own)
    expected.model, expected.weakest_pair = choice and choice.model, choice and choice.weakest_pair
    expected.python = choice and python_line(choice.model, evidence.table)
    expected.n_rows = dataset.n_rows
    expected.rows_tolerated = rows_tolerated(request, evidence.table)
    vars(expected).update(suspect_counts(request.contamination, evidence.table))
    expected.verdict = choices.verdict_on(request, choice, expected.test)
    expected.summary = harden_summary(request, expected)
    yield from compared(evidence, Rebuilt(expected, None), shared_warnings=False)

    others = counted(sum(not (c.chosen or c.own) for c in expected.candidates), "other candidate")
    yield (
        f"{NOTE} these are outside the check: the figures of {others}, "
        "the cross-validated figures and costs, the warnings and assumptions, and that no choice "
        "is better."
    )
    if choice is None:
        yield f"{NOT_CHECKED} that no model will do, and what would, which rest on the search."
    else:
        yield from conclusion(expected, [], "figure")


def _only(candidates: list[Candidate], mark: str) -> Candidate | None:
    marked = [each for each in candidates if getattr(each, mark)]
    require(len(marked) <= 1, f"Several candidates are marked `{mark}`.")
    return marked[0] if marked else None


def _on_test_rows(
    evidence: Evidence, choice: Candidate, own: Candidate | None
) -> Generator[str, None, tuple[Judged, Judged | None]]:
    """The result's `test` and `own_test`. Of the criteria, only a metric depends on those rows."""
    gates = isinstance(evidence.request.criterion, MetricCriterion)
    failure = "The certificate lacks a proof on the test rows."
    found = yield from _judged(evidence, choice, on_test_rows=True)
    require([each.bracket is not None for each in found] == [False, *[True] * gates], failure)
    test = found[-1].model_copy(update={"guarantee": found[0].guarantee})
    if own is None or not gates:
        return test, None
    if own is choice:
        return test, test
    found = yield from _judged(evidence, own, on_test_rows=True)
    require([each.bracket is not None for each in found] == [True], failure)
    return test, found[0]


def _judged(
    evidence: Evidence, candidate: Candidate, on_test_rows: bool
) -> Generator[str, None, list[Judged]]:
    """What each search about it supports."""
    whose, rows = (
        "the choice" if candidate.chosen else "your model",
        "test" if on_test_rows else "training",
    )
    opening, found = f"Of {whose}, on the {rows} rows: ", []
    by_gates = evidence.request.criterion is not None
    for each in evidence.certificate.judgings:
        if (each.model, each.on_test_rows) != (candidate.model, on_test_rows):
            continue
        fits = on_test_rows or by_gates == (each.gate is not None or each.by_criterion)
        require(fits, "The certificate answers another question than the job's.")
        test = evidence.given_test if on_test_rows else None
        own = replace(evidence, given_test=test, effort=each.effort)
        try:
            check = _check_floors if each.gate is None else _check_gate
            check = check if isinstance(each.model, Model) else _check_refits
            found.append((yield from prefixed(opening, check(own, each))))
        except Rejected as failure:
            raise Rejected(f"{opening}{failure}") from failure
    return found


def _check_refits(evidence: Evidence, judging: Judging) -> Generator[str, None, Judged]:
    # This loads scikit-learn, which a spec does without.
    from breakdown.verification.refitted import check_judging

    return check_judging(evidence, judging)


def _check_gate(evidence: Evidence, judging: Judging) -> Generator[str, None, Judged]:
    request, model, table = evidence.request, judging.model, evidence.table
    assert judging.gate is not None
    own = of_gate(evidence, choices.gate_request(request, model, judging.fully), judging.gate)
    gate, findings = yield from check_result(own, whole_job=False)
    yield from findings
    gate = choices.as_gate(request, model, gate, table) if judging.fully else gate
    return choices.judged(gate, judging.effort)


def _check_floors(evidence: Evidence, judging: Judging) -> Generator[str, None, Judged]:
    file, tables = judging.floors, (evidence.table, evidence.test_table)
    require(file, "The certificate has a search with no proof.")
    assert file is not None
    require(file.edition == evidence.certificate.edition, "A proof is of another edition.")
    asked = choices.guarantee_request(evidence.request, judging.model)
    own, rows = (
        replace(evidence, request=asked, certificate=file),
        asked.bad_rows(tables[0].dataset),
    )
    question = (yield from check_question(own)).question
    covered = may_prove(asked, tables[0], rows)
    require(covered or not file.grounds, "No proof covers a step that training works out again.")
    limits = check_grounds(question, rows, file.grounds)
    if file.grounds:
        yield "The proof of its floors holds."
    refits = (yield from check_refits(own, question, rows)) if judging.fully else None
    try:
        return choices.judged_by_floors(asked, question, tables, limits, refits, judging.effort)
    except AssertionError as error:
        raise Rejected(str(error)) from error
