"""Which jobs an audit runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from api_schemas.kinds import JobRequest
from api_schemas.kinds.breakdown import BreakdownRequest
from api_schemas.models import BOUNDED_LOSSES
from api_schemas.problems import ServiceError
from service.reports.wording import THREATS, short_name
from service.validation import validation_problem

USUAL_LOSSES = ("logistic", "hinge", "sigmoid", "truncated_hinge")

_REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)


@dataclass(frozen=True)
class Question:
    """What the caller said. Each mapping holds only the fields that were given."""

    model: Mapping[str, Any]
    contamination: str | None
    radius: float | None
    breakdown: Mapping[str, Any]
    """Further fields of a `breakdown` request."""
    job: Mapping[str, Any]
    """Fields that every kind of request takes."""


def parse_request(body: object) -> JobRequest:
    try:
        return _REQUESTS.validate_python(body)
    except ValidationError as error:
        raise validation_problem(error.errors(), body) from None


def plan(question: Question, dataset_id: str) -> list[JobRequest]:
    """A named loss gets its brackets alone. A comparison is many jobs, so they are quick ones."""
    _check(question)
    named = "loss" in question.model
    shared = {"dataset_id": dataset_id, "effort": "standard" if named else "quick", **question.job}
    models = [dict(question.model)] if named else [_usual(question, loss) for loss in USUAL_LOSSES]
    threats = [question.contamination] if question.contamination else [*THREATS]
    bodies = [
        {
            "kind": "breakdown",
            "model": model,
            "contamination": _contamination(threat, question.radius),
            **question.breakdown,
        }
        for model in models
        for threat in threats
    ]
    if not named:
        threat = _contamination(question.contamination or "bounded", question.radius)
        bodies += [
            {"kind": "overlap"},
            {"kind": "influence", "model": models[0], "contamination": threat, "top": 5},
        ]
    return [parse_request(body | shared) for body in bodies]


def part_name(request: JobRequest) -> str:
    if isinstance(request, BreakdownRequest) and request.contamination:
        return f"{short_name(request.model)} under {THREATS[request.contamination.type]}"
    return {"overlap": "the separation check", "influence": "the influential rows"}[request.kind]


def _usual(question: Question, loss: str) -> dict[str, Any]:
    uncappable = {"rho": None} if loss in BOUNDED_LOSSES else {}
    return {**question.model, "loss": loss, **uncappable}


def _contamination(threat: str, radius: float | None) -> dict[str, Any]:
    return {"type": threat, "radius": radius} if threat == "bounded" else {"type": threat}


def _check(question: Question) -> None:
    if "tolerate_fraction" in question.breakdown and not (
        "loss" in question.model and question.contamination
    ):
        detail = (
            "--tolerate gates one model against one kind of bad row. Name both, as in --loss "
            "logistic --contamination label_flip."
        )
    elif question.radius is not None and question.contamination not in (None, "bounded"):
        detail = "--radius belongs to --contamination bounded. Leave it out."
    else:
        return
    raise ServiceError(422, "invalid_request", detail)
