"""Which cells are missing, which spell the same level, and which are amounts with a sign."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from breakdown.api_schemas.spelling import KnownLevels as KnownLevels
from breakdown.api_schemas.spelling import by_key, case_meaning
from breakdown.api_schemas.spelling import level_key as level_key
from breakdown.api_schemas.spelling import spelling as spelling

MISSING_LEVEL = "(missing)"
MISSING_WORDS = ("", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "\\n", MISSING_LEVEL)
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", "-", "--", "---", "–", "—", ".", "..", "-nan")
"""These can also be real levels or classes, such as the "none" of none, mild and severe."""
LARGEST = 1e100
"""Beyond this, squares and their sums overflow."""

PERCENT = "%"
_CURRENCY = "(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?[$]|[£¥€₹₩₽₺₪₫₴₦₱฿￥]"
_CURRENCY_NAMES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|"
    "kr[.]?|Rs[.]?|zł|Kč"
)
# A name before the digits needs a space, since EUR12 may be a product's code.
UNIT_BEFORE = rf"^(?P<sign>[-+−(]?)\s*(?P<unit>{_CURRENCY}|%|(?:{_CURRENCY_NAMES})\s)\s*"
UNIT_AFTER = rf"\s*(?P<unit>{_CURRENCY}|%|{_CURRENCY_NAMES})\s*(?P<sign>[-)]?)$"
"""Where a unit stands in an amount. Both `re` and polars read these patterns."""


def missing_keys(missing_values: Collection[str] | None) -> Collection[str]:
    """The `level_key` of each text that is missing in any column."""
    if missing_values is None:
        return MISSING_WORDS
    return {"", MISSING_LEVEL, *map(level_key, missing_values)}


class Spellings(NamedTuple):
    levels: dict[str, str]
    """The level of each spelling."""
    in_doubt: list[list[str]]
    """Spellings that were kept apart, though their case, width or full stop may be a slip."""


def levels_of(counts: Mapping[str, int]) -> Spellings:
    """From the rows that each text has. A level takes the name of its most frequent spelling."""
    spelled = Counter[str]()
    for text, count in counts.items():
        spelled[spelling(text)] += count
    groups = by_key(sorted(spelled, key=lambda name: (-spelled[name], name)))
    found = Spellings({}, [])
    for group in groups.values():
        meaning = case_meaning(group, groups)
        found.levels.update({name: group[0] if meaning == "same" else name for name in group})
        if meaning == "unknown":
            found.in_doubt.append(group)
    alike = defaultdict(list)
    for key, group in groups.items():
        alike[loosely(key)].append(group[0])
    found.in_doubt.extend(names for names in alike.values() if len(names) > 1)
    return found


def loosely(key: str) -> str:
    """Equal for keys that differ only in width or a full stop."""
    return unicodedata.normalize("NFKC", key).removesuffix(".")
