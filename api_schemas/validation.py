"""pydantic's errors, reworded to name the field as the caller wrote it, the cause and the cure."""

from collections.abc import Mapping, Sequence
from typing import Any

from breakdown.api_schemas.base import MOST_FAULTS
from breakdown.api_schemas.problems import Fault, ServiceError

_FAULTS_IN_DETAIL = 3
_PLACES = ("body", "query", "path", "header")


def validation_problem(errors: Sequence[Mapping[str, Any]], body: object = None) -> ServiceError:
    """Given the parsed body, paths leave out the names that pydantic gives a union's members."""
    messages: dict[str, list[str]] = {}
    values: dict[str, str | None] = {}
    for error in errors[:MOST_FAULTS]:
        field = _field(error, body)
        messages.setdefault(field, []).append(_message(error))
        values[field] = _value(error)
    faults = [
        Fault(field=field or None, message=" Or: ".join(dict.fromkeys(found)), value=values[field])
        for field, found in messages.items()
    ]
    shown = [f"`{f.field}`: {f.message}" if f.field else f.message for f in faults]
    detail = " ".join(shown[:_FAULTS_IN_DETAIL])
    if len(shown) > _FAULTS_IN_DETAIL:
        detail += " `errors` lists more."
    return ServiceError(422, "invalid_request", detail, faults)


def _field(error: Mapping[str, Any], body: object) -> str:
    steps = list(error["loc"])
    place = steps.pop(0) if steps and steps[0] in _PLACES else "body"
    if place == "body" and isinstance(body, dict | list):
        steps = _steps_in(body, steps, missing=error["type"] == "missing")
    if error["type"].startswith("union_tag"):
        steps.append(error["ctx"]["discriminator"].strip("'"))
    return _text(".".join(map(str, steps)))


def _steps_in(node: Any, steps: list[Any], *, missing: bool) -> list[Any]:
    kept, tagged = [], None
    for step in steps[:-1] if missing else steps:
        if isinstance(node, dict) and node is not tagged and node.get("type") == step:
            tagged = node  # A union's tag is a step too, and `metric` is also a field's name.
            continue
        in_object = isinstance(node, dict) and step in node
        if in_object or (isinstance(node, list) and isinstance(step, int) and step < len(node)):
            kept.append(step)
            node = node[step]
    return kept + steps[-1:] if missing else kept


def _message(error: Mapping[str, Any]) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "missing" if tuple(error["loc"]) == ("body",):
            return "The request has no body. Send a JSON object; /docs has examples."
        case "missing" | "union_tag_not_found":
            return "This field is required. Add it."
        case "extra_forbidden":
            return "There is no such field here. Check its spelling against /docs, or remove it."
        case "union_tag_invalid":
            return f"Input should be one of {context['expected_tags']}."
        case "model_attributes_type" | "model_type" | "dict_type":
            return "Input should be a JSON object."
    message = error["msg"].removeprefix("Value error, ").replace(" after validation", "")
    return _text(message, 500).rstrip(".") + "."


def _value(error: Mapping[str, Any]) -> str | None:
    given = error.get("ctx", {}).get("tag", error.get("input"))
    return _text(str(given)) if isinstance(given, str | int | float) else None


def _text(text: str, most: int = 200) -> str:
    return text[:most].encode(errors="replace").decode()
