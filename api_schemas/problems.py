"""RFC 9457 problems, the one exception that carries them, and those that parsing a request finds.

pydantic's errors are reworded to name the field as the caller wrote it, the cause and the cure.
"""

import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import pydantic_core
from pydantic import Field

from breakdown.api_schemas.base import MOST_FAULTS, ResponseBody


class Fault(ResponseBody):
    """One field of a request, or one cell or column of a table, that is at fault."""

    message: str
    field: str | None = Field(default=None, description="Dotted path, such as `model.rho`.")
    column: str | None = None
    row: int | None = Field(default=None, description="Counts data rows from 0.")
    value: str | None = None
    code: str | None = Field(
        default=None,
        description="In a table, the kind of fault. One answer may list several.",
    )


class Problem(ResponseBody):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: programs may branch on it.")
    detail: str = Field(description="The cause and the cure.")
    errors: list[Fault] = Field(default_factory=list)


class ServiceError(Exception):
    def __init__(self, status: int, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(status, code, detail, errors)
        self.problem = Problem(
            title=HTTPStatus(status).phrase,
            status=status,
            code=code,
            detail=detail,
            errors=list(errors),
        )

    def __str__(self) -> str:
        return self.problem.detail


def refusal(code: str, field: str, detail: str) -> ServiceError:
    """A 422 that points at one field."""
    return ServiceError(422, code, detail, [Fault(field=field, message=detail)])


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


_EMPTY = re.compile(rb"\[[ \t\r\n]*\]|\{[ \t\r\n]*\}")
_MOST_LEVELS = 200


def parse_json(content: bytes, *, allow_inf_nan: bool) -> Any:
    """Unlike `json`, this refuses half a surrogate pair and nesting past 200 levels."""
    content = content.removeprefix(b"\xef\xbb\xbf")
    try:
        parsed = pydantic_core.from_json(content, allow_inf_nan=allow_inf_nan)
        # The parser counts a level only once it finds something in it.
        if _EMPTY.search(content) and _is_deeper(parsed, _MOST_LEVELS):
            raise ValueError(f"it is nested more than {_MOST_LEVELS} levels deep")
    except ValueError as error:
        detail = f"The body is not usable JSON: {error}. Correct it there, and send it as UTF-8."
        raise ServiceError(422, "invalid_json", detail) from None
    return parsed


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(v, levels - 1) for v in inside if type(v) in (list, dict))
