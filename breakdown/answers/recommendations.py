"""What to try next. After a gate, each idea is run before it is offered."""

from collections.abc import Iterator

from api_schemas.criteria import AngleCriterion
from api_schemas.kinds.breakdown import BreakdownRequest, Recommendation, TriedGate
from api_schemas.kinds.harden import HardenRequest
from api_schemas.models import BOUNDED_LOSSES
from breakdown.answers.gate import Verdict, rows_tolerated, verdict_of
from breakdown.answers.harm import majority_warnings
from breakdown.answers.posing import fit_asked, pose
from breakdown.answers.sentences import percent
from breakdown.answers.sparse_support import model_obstacle
from breakdown.answers.table import Table
from breakdown.budget import Budget
from breakdown.errors import MethodError
from breakdown.overtime import OutOfTime
from breakdown.studies.bracket import Bracket, find_bracket
from breakdown.wording import counted

_BEST_FIRST = ("pass", "inconclusive", "fail")


def recommend(
    request: BreakdownRequest, table: Table, test: Table, bracket: Bracket, budget: Budget
) -> list[Recommendation]:
    """One that has no answer, or whose model is no better than the majority class, is left out."""
    problem, lower, upper = bracket.question.problem, bracket.rows_lower, bracket.rows_upper
    tolerated = rows_tolerated(request.tolerate_fraction, problem.n_rows)
    verdict = None if tolerated is None else verdict_of(lower, upper, tolerated)
    untried = ideas(request, problem.regularization, upper, verdict)
    if table.dataset.stored_entries is not None:
        untried = [idea for idea in untried if not model_obstacle(idea.request.model)]
    if tolerated is None:
        return untried
    tried = []
    for done, idea in enumerate(untried):
        budget.progress(done / len(untried), "trying other models")
        asked = idea.request.model_copy(update={"effort": "quick"})
        if budget.expired() or not (gate := _run(asked, table, test, tolerated, budget)):
            continue
        message = f"{idea.message} {_outcome(gate)}"
        tried.append(Recommendation(message=message, request=asked, result=gate))
    return sorted(tried, key=lambda idea: _BEST_FIRST.index(idea.result and idea.result.verdict))


def _run(
    request: BreakdownRequest, table: Table, test: Table, tolerated: int, whole: Budget
) -> TriedGate | None:
    budget = whole.aside(request.effort)
    try:
        posed = pose(request, fit_asked(request, table, budget), table, test, budget)
        if majority_warnings(posed.question):
            return None
        found = find_bracket(posed.question, posed.turn, budget, tolerated)
    except MethodError:
        return None
    except OutOfTime:
        whole.expired()
        return None
    return TriedGate(
        verdict=verdict_of(found.rows_lower, found.rows_upper, tolerated),
        rows_lower=found.rows_lower,
        rows_upper=found.rows_upper,
        training_error=posed.question.error(posed.question.fit.theta),
    )


def _outcome(gate: TriedGate) -> str:
    if gate.verdict == "pass":
        return f"It was run, and passes, with a training error of {percent(gate.training_error)}."
    if gate.verdict == "fail":
        return f"It was run, and fails with {counted(gate.rows_upper or 0, 'bad row')}."
    return f"It was run, and a quick search proves only {counted(gate.rows_lower - 1, 'row')} safe."


def harden_request(request: BreakdownRequest, verdict: Verdict | None) -> HardenRequest | None:
    if verdict in (None, "pass") or _needs_wald_test(request):
        return None
    criterion = request.criterion or AngleCriterion(type="angle")
    return HardenRequest.model_validate(
        request.model_dump() | {"kind": "harden", "criterion": criterion}
    )


def _needs_wald_test(request: BreakdownRequest) -> bool:
    """No other model has one."""
    return request.criterion is not None and request.criterion.type == "significance"


def ideas(
    request: BreakdownRequest, regularization: float, upper: int | None, verdict: Verdict | None
) -> list[Recommendation]:
    """Without a gate, only a model that one row breaks gets any."""
    if verdict == "pass" or upper == 0 or (verdict is None and upper != 1):
        return []
    changes = () if _needs_wald_test(request) else _changes(request, regularization)
    return [
        Recommendation(
            message=message, request=BreakdownRequest.model_validate(request.model_dump() | change)
        )
        for message, change in changes
    ]


def _changes(
    request: BreakdownRequest, regularization: float
) -> Iterator[tuple[str, dict[str, object]]]:
    """Each keeps the user's way of giving the penalty, so that it can be added to a command."""
    assert request.contamination is not None
    model, strength = request.model, regularization or 0.01
    penalised = model.model_dump() | ({"regularization": 0.01} if model.regularization == 0 else {})
    unbounded = model.loss not in BOUNDED_LOSSES and model.rho in (None, 1)
    # Past λ = 0.1 a bounded loss tends to the constant classifier.
    stronger = 10 * strength if unbounded else min(10 * strength, 0.1)
    if unbounded:
        yield (
            "Try the sigmoid loss. It is bounded, so no single row can outweigh the rest.",
            {"model": penalised | {"loss": "sigmoid", "rho": None}},
        )
    if unbounded and request.contamination.type == "arbitrary":
        yield (
            "If you reject rows outside the usual range, ask about rows within it.",
            {"contamination": {"type": "bounded"}},
        )
        yield (
            "If only labels can be wrong, ask about flipped labels.",
            {"contamination": {"type": "label_flip"}},
        )
    elif regularization < stronger <= 1e12 and not model.regularization_grid:
        name, field, value = "λ", "regularization", stronger
        if model.C is not None:
            name, field, value = "C", "C", max(model.C * regularization / stronger, 1e-12)
        yield (
            f"Try a stronger penalty, {name} = {value:.3g}. It leaves bad rows less room to turn "
            "the model, at some cost in accuracy.",
            {"model": penalised | {field: float(f"{value:.3g}")}},
        )
    elif model.class_weight is None and not unbounded:
        yield (
            "Try balanced class weights, which make the constant classifier a worse rival.",
            {"model": penalised | {"class_weight": "balanced"}},
        )
