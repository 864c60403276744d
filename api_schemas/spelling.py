"""Which texts spell the same class or level."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]*))(?:\.0+|,0{1,2})?")
_SCIENTIFIC = re.compile(r"[-+]?[0-9][.,][0-9]+[eE][-+]?[0-9]{1,2}")


def tidy(text: str) -> str:
    """The text as it looks on the screen: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """Equal for spellings that differ only in case or spaces."""
    return tidy(text).casefold()


def spelling(text: str) -> str:
    """1, +1, 1.0 and 1.0e+00 are one level. 01 is another, since codes keep their zeros."""
    text = tidy(text).replace("−", "-") if text[1:2].isdigit() else tidy(text)
    if _SCIENTIFIC.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')).normalize():f}"
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1].removeprefix("+") if whole else text


def level_key(text: str) -> str:
    return folded(spelling(text))


def class_named(value: object, classes: Sequence[str]) -> str | None:
    """As the dataset spells it. Every option that names a class goes through here."""
    if (typed := str(value)) in classes:
        return typed
    return next((name for name in classes if level_key(name) == level_key(typed)), None)
