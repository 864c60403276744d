"""Reads what an earlier format stored with the meaning that it had."""

import json
import re
from typing import Any

_HAS_A_MODEL = re.compile(b'"standardize"')
_USERS_OWN_KEYS = ("row", "class_weight")


def from_format_1(body: memoryview) -> memoryview:
    """For lines of JSON that hold requests, models or results."""
    if not _HAS_A_MODEL.search(body):
        return body
    lines = bytes(body).split(b"\n")
    return memoryview(b"\n".join(map(_migrated_line, lines)))


def _migrated_line(line: bytes) -> bytes:
    if not _HAS_A_MODEL.search(line):
        return line
    return json.dumps(_migrated(json.loads(line)), separators=(",", ":")).encode()


def _migrated(value: Any) -> Any:
    """Standardising was done once, on the clean rows, and a gate asked only about its angle."""
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return [*map(_migrated, value)]
    if not isinstance(value, dict):
        return value
    fields = {
        name: each if name in _USERS_OWN_KEYS else _migrated(each) for name, each in value.items()
    }
    if fields.get("standardize") is True:
        fields["standardize"] = "fixed"
    is_gate = fields.get("kind") == "breakdown" and fields.get("tolerate_fraction") is not None
    if is_gate and fields.get("criterion") is None:
        fields["criterion"] = {"type": "angle", "degrees": 90.0}
    return fields
