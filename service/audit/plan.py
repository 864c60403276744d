"""Which jobs an audit runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from breakdown.api_schemas.contamination import WITH_RADIUS
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.models import BOUNDED_LOSSES, DEFAULT_REGULARIZATION, LossName, Model
from breakdown.api_schemas.problems import ServiceError, validation_problem
from breakdown.reports.wording import USUAL_THREATS
from breakdown.results.sentences import short_name

USUAL_LOSSES: tuple[LossName, ...] = ("logistic", "hinge", "sigmoid", "truncated_hinge")

_REQUESTS: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)


@dataclass(frozen=True)
class AuditChoices:
    """What the caller said. Each mapping holds only the fields that were given."""

    model: Mapping[str, Any]
    contamination: str | None
    limits: Mapping[str, Any]
    """The `radius` and `within` of a threat that brings new rows."""
    breakdown: Mapping[str, Any]
    """Further fields of a `breakdown` request."""
    job: Mapping[str, Any]
    """Fields that every kind of request takes."""
    threat_fields: Mapping[str, Any] = field(default_factory=dict)
    """Those of `contamination` that say which rows can be bad, and a wrong outcome's range."""

    def contamination_body(self, threat: str) -> dict[str, Any]:
        limits = self.limits if threat in WITH_RADIUS else {}
        return {"type": threat, **limits, **self.threat_fields}


def parse_request(body: object) -> JobRequest:
    try:
        return _REQUESTS.validate_python(body)
    except ValidationError as error:
        raise validation_problem(error.errors(), body) from None


def plan(
    choices: AuditChoices,
    dataset_id: str,
    test_id: str | None = None,
    *,
    sparse: bool = False,
    several: bool = False,
) -> list[JobRequest]:
    """A named model gets its brackets alone. A comparison is many jobs, so they are quick ones.

    Only a dense table of two classes, and not of `several`, gets the jobs beside the brackets.
    """
    _check(choices)
    named = bool(choices.model.keys() & {"loss", "estimator", "vote"})
    shared = {"dataset_id": dataset_id, "effort": "standard" if named else "quick", **choices.job}
    losses = [loss for loss in USUAL_LOSSES if not (sparse and loss in BOUNDED_LOSSES)]
    models = [dict(choices.model)] if named else [_usual(choices, loss, sparse) for loss in losses]
    threats = [choices.contamination] if choices.contamination else USUAL_THREATS
    bodies = [
        {
            "kind": "breakdown",
            "model": model,
            "contamination": choices.contamination_body(threat),
            "test_dataset_id": test_id,
            **choices.breakdown,
        }
        for model in models
        for threat in threats
    ]
    if not (named or sparse or several):
        usual = choices.contamination if choices.contamination in USUAL_THREATS else "bounded"
        threat = choices.contamination_body(usual)
        bodies += [
            {"kind": "overlap"},
            {"kind": "influence", "model": models[0], "contamination": threat, "top": 5},
        ]
    return [parse_request(body | shared) for body in bodies]


def part_name(request: JobRequest) -> str:
    if isinstance(request, BreakdownRequest) and request.contamination:
        return f"{short_name(request.model)} under {request.contamination.traits.name}"
    return {"overlap": "the separation check", "influence": "the influential rows"}[request.kind]


def _usual(choices: AuditChoices, loss: LossName, sparse: bool) -> dict[str, Any]:
    """More is proved with a fixed scaling, and any scaling ruins a sparse table's proof."""
    defaults: dict[str, Any] = {"standardize": False if sparse else "fixed"}
    if not choices.model.keys() & {"C", "regularization_grid"}:
        defaults["regularization"] = DEFAULT_REGULARIZATION
    model = {**defaults, **choices.model, "loss": loss}
    if loss in BOUNDED_LOSSES:
        model["rho"] = None
    # With no loss named, a threshold is a probability. The logistic loss refuses any other.
    if isinstance(chance := model.get("threshold"), float) and 0 < chance < 1:
        logistic = Model(loss="logistic", threshold=chance)
        model["threshold"] = logistic.with_loss(loss, model.get("rho")).threshold
    return model


def _check(choices: AuditChoices) -> None:
    if "tolerate_fraction" in choices.breakdown and not choices.contamination:
        detail = (
            "--tolerate gates against one kind of bad row. Name it, as in --contamination "
            "label_flip."
        )
        raise ServiceError(422, "invalid_request", detail)
    check_limits(choices)


def check_limits(choices: AuditChoices) -> None:
    for name in choices.limits if choices.contamination not in (None, *WITH_RADIUS) else ():
        detail = f"--{name} belongs to --contamination {' or '.join(WITH_RADIUS)}. Leave it out."
        raise ServiceError(422, "invalid_request", detail)
