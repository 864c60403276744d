"""Runs again what a gate reports and the certificate cannot show."""

from collections.abc import Iterator

from breakdown.api_schemas.kinds.breakdown import (
    BreakdownRequest,
    BreakdownResult,
    Recommendation,
    TriedGate,
)
from breakdown.api_schemas.problems import ServiceError
from breakdown.budget import Budget
from breakdown.jobs.bracketing import bracketed, find
from breakdown.jobs.recommendations import outcome_of, untried_ideas
from breakdown.results.admission import Described, fitting_its_tables
from breakdown.results.gate import rows_tolerated, verdict_of
from breakdown.verification.editions import request_as_meant
from breakdown.verification.evidence import NOT_CHECKED, Evidence, Rejected, require

_OUTCOME = ("verdict", "rows_lower", "rows_upper")


def check_no_harm(evidence: Evidence) -> Iterator[str]:
    """Attacks that did harm could have been left out of the certificate."""
    if evidence.result.verdict == "pass" and evidence.request.criterion is None:
        found = _run(evidence, evidence.request.model_copy(update={"prove": False}))
        require(found.verdict != "fail", f"The gate fails when run again. {found.verdict_reason}")
        yield "The attacks were run again, and find no harm."


def check_recommendations(evidence: Evidence) -> Iterator[str]:
    stated, file = evidence.result.recommendations, evidence.certificate
    # Earlier editions did not always copy them to the certificate.
    same = stated == file.recommendations or not (evidence.is_current or file.recommendations)
    require(same, "The result's `recommendations` are not the certificate's.")
    if evidence.is_current:
        _require_own_ideas(evidence)
    for place, idea in enumerate(stated):
        if idea.result is None:
            continue
        request = idea.request if evidence.is_current else _earlier_request(evidence, idea)
        if _confirmed(evidence, request, idea.result, f"`recommendations.{place}`"):
            yield f"`recommendations.{place}` was run again, and holds."
        else:
            yield (
                f"{NOT_CHECKED} `recommendations.{place}`. Its proof and witness were not saved, "
                "and it came out otherwise when run again."
            )


def _require_own_ideas(evidence: Evidence) -> None:
    ideas = untried_ideas(evidence.request, evidence.table, evidence.result)
    for place, stated in enumerate(evidence.result.recommendations):
        due = ideas
        if evidence.result.verdict is not None:
            due = [_as_tried(idea, stated.result) for idea in ideas] if stated.result else []
        require(stated in due, f"`recommendations.{place}` is not one that this result gets.")


def _as_tried(idea: Recommendation, gate: TriedGate) -> Recommendation:
    request = idea.request.model_copy(update={"effort": "quick"})
    return Recommendation(
        message=f"{idea.message} {outcome_of(gate)}", request=request, result=gate
    )


def _earlier_request(evidence: Evidence, idea: Recommendation) -> BreakdownRequest:
    request, table = request_as_meant(idea.request), evidence.table
    kept = {"model", "contamination", "effort"}
    same = request.model_dump(exclude=kept) == evidence.request.model_dump(exclude=kept)
    is_gate = request.tolerate_fraction is not None and not table.dataset.has_several_classes
    require(same and is_gate, "A recommendation was tried on another question than the job's.")
    try:
        resolved = fitting_its_tables(request, Described(table.dataset, table.encoding), None)[0]
    except ServiceError as error:
        raise Rejected(f"A recommendation cannot run on this table. {error}") from error
    assert isinstance(resolved, BreakdownRequest)
    return resolved


def _confirmed(evidence: Evidence, request: BreakdownRequest, gate: TriedGate, name: str) -> bool:
    """False if new runs neither bear it out nor refute it."""
    tolerated = rows_tolerated(request.tolerate_fraction, evidence.result.n_rows) or 0
    by_bracket = verdict_of(gate.rows_lower, gate.rows_upper, tolerated)
    follows = gate.verdict in (by_bracket, "inconclusive")
    by_harm = gate.verdict == "fail" and request.criterion is None
    require(follows or by_harm, f"In {name}, the verdict does not follow from the counts.")
    runs = [found := _run(evidence, request)]
    same_fit = abs(found.fit.training_error - gate.training_error) <= 1e-9
    if same_fit and all(getattr(found, field) == getattr(gate, field) for field in _OUTCOME):
        return True
    opposite = {found.verdict, gate.verdict} == {"pass", "fail"}
    require(not opposite, f"The gate of {name} does not {gate.verdict}.")
    # Another search may end in another minimum of a bounded loss, or tune λ otherwise.
    is_unique = not (request.model.has_bounded_loss() or evidence.result.truncated)
    require(same_fit or not is_unique, f"In {name}, `training_error` is not the model's.")
    if not same_fit:
        return False
    for rows in filter(None, (gate.rows_lower - 1, gate.rows_upper)):
        if not _bear_out(runs, gate, name):
            # A gate searches until it has settled just its own number of rows.
            share = min((rows + 0.5) / evidence.result.n_rows, 1)
            aimed = request.model_copy(update={"tolerate_fraction": share, "effort": "standard"})
            runs.append(_run(evidence, aimed))
    # Today's code repeats its own search exactly, unless a time limit cut that short.
    may_differ = evidence.result.truncated or not evidence.is_current
    settled = gate.verdict in (by_bracket, found.verdict, "inconclusive")
    return _bear_out(runs, gate, name) and may_differ and settled


def _bear_out(runs: list[BreakdownResult], gate: TriedGate, name: str) -> bool:
    """Whether they prove as many rows safe, and break the model with as few."""
    lower = max(run.rows_lower for run in runs)
    upper = min((run.rows_upper for run in runs if run.rows_upper is not None), default=None)
    require(upper is None or gate.rows_lower <= upper, f"A witness refutes the bound of {name}.")
    if gate.rows_upper is None:
        return gate.rows_lower <= lower
    require(lower <= gate.rows_upper, f"A proof refutes the witness of {name}.")
    return gate.rows_lower <= lower and upper is not None and upper <= gate.rows_upper


def _run(evidence: Evidence, request: BreakdownRequest) -> BreakdownResult:
    tables, budget = (evidence.table, evidence.test_table), Budget(request.effort, request.seed)
    if evidence.is_current:
        return bracketed(request, *tables, budget)[0]
    # Earlier editions answered for the stand-in, by its bracket alone.
    found = find(request, *tables, True, budget)[0]
    found.verdict = verdict_of(found.rows_lower, found.rows_upper, found.rows_tolerated or 0)
    return found
