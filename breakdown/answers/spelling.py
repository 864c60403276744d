"""Which cells are missing, and which spell the same level."""

from collections.abc import Collection

from api_schemas.spelling import level_key as level_key
from api_schemas.spelling import spelling as spelling

MISSING_LEVEL = "(missing)"
MISSING_WORDS = ("", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "\\n", MISSING_LEVEL)
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", "-", "--", "---", "–", "—", ".", "..", "-nan")
"""These can also be real levels or classes, such as the "none" of none, mild and severe."""
LARGEST = 1e100
"""Beyond this, squares and their sums overflow."""


def missing_keys(missing_values: Collection[str] | None) -> Collection[str]:
    """The `level_key` of each text that is missing in any column."""
    if missing_values is None:
        return MISSING_WORDS
    return {"", MISSING_LEVEL, *map(level_key, missing_values)}
