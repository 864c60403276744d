"""Checks what a gate reports beyond its own bracket: its recommendations, and "no harm found".

A recommendation that was tried has its own result and certificate inside the gate's certificate,
and they are checked like any others. Two statements have no such evidence, and need a `Search`:
that the attacks do no harm to a gate with no criterion, and the outcome of a recommendation whose
evidence was not stored. Whatever a search finds is checked before it counts. So a faulty search can
overlook harm, but it can neither confirm a false bound nor have a true result rejected.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol

from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    Recommendation,
    TriedGate,
)
from breakdown.data.table import Table
from breakdown.results.brackets import rows_tolerated, verdict_of
from breakdown.results.certificates import EDITION, GateEvidence
from breakdown.results.recommendations import as_tried, outcome_in, untried_ideas, with_table_rows
from breakdown.verification.evidence import (
    NOT_CHECKED,
    Evidence,
    Rejected,
    check_kinds,
    require,
    returned_by,
)
from breakdown.verification.results import check_result


class Search(Protocol):
    def __call__(
        self, request: BreakdownRequest, table: Table, test: Table, *, frozen: bool
    ) -> GateEvidence:
        """Runs a gate. If `frozen`, it is about the stand-in, and has no verdict or sentences."""


CheckedRun = Callable[[BreakdownRequest], BreakdownResult | None]
"""The result of a new search, once its evidence has held. None if there is no such result."""


def check_gate(evidence: Evidence, search: Search | None) -> Iterator[str]:
    yield from _check_no_harm(evidence, search)
    stated, file = evidence.result.recommendations, evidence.certificate
    same = stated == file.recommendations
    require(same, "The result's `recommendations` are not the certificate's.")
    _require_own_ideas(evidence)
    tried = [idea for idea in stated if idea.result is not None]
    if file.tried_gates:
        one_each = len(file.tried_gates) == len(tried)
        require(one_each, "The certificate's `tried_gates` are not one for each recommendation.")
    for place, idea in enumerate(tried):
        name = f"`recommendations.{place}`"
        if file.tried_gates:
            yield from _check_tried(evidence, idea, file.tried_gates[place], name, search)
        else:
            run = partial(_checked_run, evidence, search)
            yield check_by_new_runs(evidence, idea.request, idea.result, name, run)


def of_gate(evidence: Evidence, request: BreakdownRequest, gate: GateEvidence) -> Evidence:
    """The evidence of another gate on the same tables, which have been checked already."""
    try:
        gate = with_table_rows(gate, evidence.table)
    except ValueError as error:
        raise Rejected(str(error)) from error
    result, file = gate.result, gate.certificate
    other = replace(evidence, request=request, result=result, certificate=file, contaminated=None)
    check_kinds(other)
    require(file.edition == EDITION, "A gate within the certificate is of an earlier edition.")
    own = (evidence.certificate.dataset_id, None)
    require((file.dataset_id, file.columns) == own, "The certificate is about another table.")
    return other


def _check_no_harm(evidence: Evidence, search: Search | None) -> Iterator[str]:
    """Attacks that did harm could have been left out of the certificate."""
    if evidence.result.verdict != "pass" or evidence.request.criterion is not None:
        return
    unchecked = f"{NOT_CHECKED} that the attacks find no harm."
    if search is None:
        yield f"{unchecked} They were not run again."
        return
    request = evidence.request.model_copy(update={"prove": False})
    found = search(request, evidence.table, evidence.test_table, frozen=False)
    if found.result.verdict != "fail":
        yield "The attacks were run again, and find no harm."
    elif _holds(evidence, request, found):
        raise Rejected(f"The gate fails when run again. {found.result.verdict_reason}")
    else:
        yield f"{unchecked} A new run reports some, but its evidence does not hold."


def _require_own_ideas(evidence: Evidence) -> None:
    forms = untried_ideas(evidence.request, evidence.table, evidence.result)
    ideas = [idea for each in forms for idea in each]
    for place, stated in enumerate(evidence.result.recommendations):
        due = ideas
        if evidence.result.verdict is not None:
            gate, limit = stated.result, evidence.request.max_cost
            is_within = limit is None or (stated.cost or 0) <= limit
            due = [as_tried(idea, gate, stated.cost) for idea in ideas if gate and is_within]
        require(stated in due, f"`recommendations.{place}` is not one that this result gets.")


def _check_tried(
    evidence: Evidence, idea: Recommendation, gate: GateEvidence, name: str, search: Search | None
) -> Iterator[str]:
    try:
        own = of_gate(evidence, idea.request, gate)
        in_time = evidence.result.truncated or not gate.result.truncated
        require(in_time, "A time limit cut it short, and the job is not `truncated`.")
        findings = returned_by(check_result(own, whole_job=False))[1]
        findings += check_gate(own, search)
        require(outcome_in(gate.result) == idea.result, "Its `result` is not that of its evidence.")
    except Rejected as failure:
        raise Rejected(f"In {name}: {failure}") from failure
    unchecked = [line for line in findings if line.startswith(NOT_CHECKED)]
    yield from (line.replace(NOT_CHECKED, f"{NOT_CHECKED} in {name},") for line in unchecked)
    yield f"The proof and the witnesses of {name} hold."


def _checked_run(
    evidence: Evidence, search: Search | None, request: BreakdownRequest
) -> BreakdownResult | None:
    if search is None:
        return None
    found = search(request, evidence.table, evidence.test_table, frozen=False)
    return found.result if _holds(evidence, request, found) else None


def _holds(evidence: Evidence, request: BreakdownRequest, found: GateEvidence) -> bool:
    try:
        returned_by(check_result(of_gate(evidence, request, found), whole_job=False))
    except Rejected:
        return False
    return True


def check_by_new_runs(
    evidence: Evidence, request: BreakdownRequest, gate: TriedGate, name: str, run: CheckedRun
) -> str:
    """For a recommendation whose proof and witness were not stored."""
    tolerated = rows_tolerated(request, evidence.table) or 0
    by_bracket = verdict_of(gate.rows_lower, gate.rows_upper, tolerated)
    follows = gate.verdict in (by_bracket, "inconclusive")
    by_harm = gate.verdict == "fail" and request.criterion is None
    require(follows or by_harm, f"In {name}, the verdict does not follow from the counts.")
    found = run(request)
    # A run that finds no harm refutes nothing, so a gate that failed by harm is not rejected here.
    opposite = follows and found and {found.verdict, gate.verdict} == {"pass", "fail"}
    require(not opposite, f"The gate of {name} does not {gate.verdict}.")
    if found is not None and _of_same_fit(evidence, request, gate, found, name):
        assert request.contamination is not None
        runs, total = [found], request.contamination.units_in(evidence.table.dataset)
        for rows in filter(None, (gate.rows_lower - 1, gate.rows_upper)):
            if not _bear_out(runs, gate, name):
                # A gate searches only until it has settled its own number of rows.
                share = min((rows + 0.5) / total, 1)
                aimed = {"tolerate_fraction": share, "effort": "standard"}
                runs += filter(None, [run(request.model_copy(update=aimed))])
        if _bear_out(runs, gate, name) and (follows or found.verdict == "fail"):
            return f"{name} was run again, and holds."
    return (
        f"{NOT_CHECKED} {name}. Its proof and witness were not saved, and no new run bears it out."
    )


def _of_same_fit(
    evidence: Evidence,
    request: BreakdownRequest,
    gate: TriedGate,
    found: BreakdownResult,
    name: str,
) -> bool:
    assert found.fit.training_error is not None
    same_fit = abs(found.fit.training_error - gate.training_error) <= 1e-9
    # Another search may end in another minimum of a bounded loss, or tune λ otherwise.
    is_unique = not (request.model.has_bounded_loss() or evidence.result.truncated)
    require(same_fit or not is_unique, f"In {name}, `training_error` is not the model's.")
    return same_fit


def _bear_out(runs: list[BreakdownResult], gate: TriedGate, name: str) -> bool:
    """Whether they prove as many rows safe, and break the model with as few."""
    lower = max(run.rows_lower for run in runs)
    upper = min((run.rows_upper for run in runs if run.rows_upper is not None), default=None)
    require(upper is None or gate.rows_lower <= upper, f"A witness refutes the bound of {name}.")
    if gate.rows_upper is None:
        return gate.rows_lower <= lower
    require(lower <= gate.rows_upper, f"A proof refutes the witness of {name}.")
    return gate.rows_lower <= lower and upper is not None and upper <= gate.rows_upper
