"""Users' names and values inside messages, and how spellings are compared."""

import unicodedata
from collections.abc import Sequence

_SHOWN_CHARACTERS = 60


def tidy(text: str) -> str:
    """The text as it looks on the screen: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """Equal for spellings that differ only in case or spaces."""
    return tidy(text).casefold()


def clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def quoted(text: str) -> str:
    return repr(clipped(text))


def listed(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def named(names: Sequence[str], most: int = 8) -> str:
    return listed([quoted(name) for name in names], most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
