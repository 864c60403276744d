"""Counts, lists and users' own text inside messages, and how spellings are compared."""

import textwrap
from collections.abc import Sequence

from breakdown.api_schemas.spelling import folded as folded
from breakdown.api_schemas.spelling import tidy as tidy

_SHOWN_CHARACTERS = 60


def clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def quoted(text: str) -> str:
    return repr(clipped(text))


def listed(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def named(names: Sequence[str], most: int = 8) -> str:
    return listed([quoted(name) for name in names], most)


def joined(items: Sequence[str], conjunction: str = "and", most: int = 8) -> str:
    """As in a sentence: "a, b and c"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the rest as it is."""
    return text[:1].upper() + text[1:]


def plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(count, noun)}"


def share(fraction: float | None) -> str:
    if fraction is None:
        return "–"
    return f"{fraction:.1%}" if fraction == 0 or fraction >= 0.001 else f"{100 * fraction:.2g}%"


def cause_of(error: Exception) -> str:
    return f"{type(error).__name__}: {textwrap.shorten(str(error), 200)}"
