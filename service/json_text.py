"""Parsing a request's JSON."""

import re
from typing import Any

import pydantic_core

from breakdown.api_schemas.problems import ServiceError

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
