"""Which texts spell the same class or level."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Literal

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]*))(?:\.0+|,0{1,2})?")
_SCIENTIFIC = re.compile(r"[-+]?[0-9][.,][0-9]+[eE][-+]?[0-9]{1,2}")
_LETTERS = re.compile(r"[^\W\d_]+")
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+")
_SHORT_WORDS = {"no", "ok", "on", "up", "ja", "si", "sí", "da", "ne"}
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
"""Yes and no, true and false, male and female."""
_LETTERS_OF_A_BRAND = 5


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


def by_key(spellings: Iterable[str]) -> dict[str, list[str]]:
    """The spellings that differ only in case, under their `level_key`, in the order given."""
    groups = defaultdict(list)
    for text in spellings:
        groups[level_key(text)].append(text)
    return dict(groups)


def case_meaning(
    spellings: Collection[str], keys: Collection[str]
) -> Literal["same", "distinct", "unknown"]:
    """Whether spellings that differ only in case are one level, in a column that has these `keys`.

    A word is the same in any case, and a genotype is not. A short code, such as `a` beside `A`, may
    be an allele or a slip.
    """
    if len(spellings) == 1 or any({*keys} == pair for pair in _INITIALS if len(keys) == 2):
        return "same"
    runs = zip(*map(_LETTERS.findall, spellings), strict=False)
    differing = [forms for forms in map(set, runs) if len(forms) > 1]
    if any(map(_is_word, differing)):
        return "same"
    # Only a heterozygote shows that the column holds genotypes: AA beside aa may be a slip.
    heterozygous = any(text not in (text.lower(), text.upper()) for text in spellings)
    if not (heterozygous and _GENOTYPE.fullmatch(min(spellings).casefold())):
        return "unknown"
    genotypes = all(len(key) > 2 or _GENOTYPE.fullmatch(key) for key in keys)
    return "distinct" if genotypes else "unknown"


def _is_word(forms: set[str]) -> bool:
    """People write a word in small letters, in capitals or capitalised, or as iPhone is."""
    key = min(forms).casefold()
    if len(key) < 3 or len({*key}) == 1 or _GENOTYPE.fullmatch(key):
        return key in _SHORT_WORDS
    # A slip of the shift key gives YEs or yES.
    usual = [{f.lower(), f.upper(), f.capitalize(), f.capitalize().swapcase()} for f in forms]
    odd = forms.difference(*usual, {f[:2].upper() + f[2:].lower() for f in forms})
    return len(odd) <= (len(key) >= _LETTERS_OF_A_BRAND)


class KnownLevels:
    """Finds a text among a dataset's levels or classes."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._places = {level: place for place, level in enumerate(levels)}

    @cached_property
    def _spelled(self) -> dict[str, int]:
        return {spelling(level): place for level, place in self._places.items()}

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        return by_key(self._places)

    def place(self, text: str) -> int | None:
        """Where some levels differ only in case, only a word is found in another case."""
        if text in self._places:
            return self._places[text]
        if (spelled := spelling(text)) in self._spelled:
            return self._spelled[spelled]
        alike = self._alike.get(level_key(text), [])
        if len(alike) != 1:
            return None
        case_matters = len(self._alike) < len(self._places)
        if case_matters and case_meaning([spelled, *alike], ()) != "same":
            return None
        return self._places[alike[0]]


def class_named(value: object, classes: Sequence[str]) -> str | None:
    """As the dataset spells it. Every option that names a class goes through here."""
    place = KnownLevels(classes).place(str(value))
    return None if place is None else classes[place]


def says_which_is_positive(classes: Sequence[str]) -> bool:
    """Whether the labels leave no doubt, as 0/1, ±1 and false/true do."""
    return {*map(level_key, classes)} in ({"0", "1"}, {"-1", "1"}, {"false", "true"})
