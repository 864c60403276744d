"""Telling numeric columns from categories and from what cannot be a feature, and reading levels."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from breakdown.api_schemas.datasets import UNEXPANDED_GROUPS
from breakdown.api_schemas.problems import Fault
from breakdown.arrays import Floats
from breakdown.data.encoding import ABSENT, Codes, level_codes
from breakdown.data.levels import Levels, in_order, levels_in, spellings_in
from breakdown.data.spelling import MISSING_AMONG_NUMBERS, missing_keys, spelling
from breakdown.service.tables.cells import Cells, Findings, Flaw
from breakdown.service.tables.limits import TableLimits
from breakdown.service.tables.numbers import Kind, Numbers
from breakdown.service.tables.selection import Selection
from breakdown.wording import named, quoted

_ID_LIKE = Flaw(
    "id_like_column",
    "These look like names or ids, which a model cannot learn from: {}. Name each in `exclude`, "
    "or one of them as `id_column`.",
)
_FREE_TEXT = Flaw(
    _ID_LIKE.code,
    "Free text cannot be a feature as it is: {}. Name it in `exclude`, or turn it into word counts "
    "or TF-IDF and upload those as LIBSVM or sparse npz. In Python, `breakdown.audit` takes the "
    "texts themselves, with a pipeline that starts with TfidfVectorizer.",
)
_DATES = Flaw(
    "date_column",
    "Dates and times are not features: {}. Name each such column in `exclude`, or replace it by a "
    "number, such as the days since a start.",
)
_UNITS = Flaw(
    "number_with_unit",
    "Numbers carry a unit, or a mark that is not read: {}. Save the column as plain numbers, or "
    "name it in `exclude` or `categorical`.",
)
_EMPTY = Flaw("empty_column", "Left out for having no values: {}.")
_RESPELLED = Flaw("merged_spellings", "Spellings that differ in case were read as one: {}.")
_SPELLING_IN_DOUBT = Flaw(
    "ambiguous_spelling",
    "Values differ only in letter case, width or a full stop: {}. If they are different values, "
    "name the column in `categorical`. If they are one, spell it one way.",
)
_LABELLED_NUMBERS = Flaw(
    "labelled_numbers",
    "Read as numbers, since few of their values have a label: {}. If a labelled value stands for "
    "no answer, make it a missing value. If all are codes, name the column in `categorical`.",
)
_NOT_EXPANDED = Flaw(
    UNEXPANDED_GROUPS,
    "Too many groups for a feature each: {}. A model takes such a column in `fixed_effects`. To "
    "use it only for clusters or suspect rows, name it in `exclude`.",
)
_SHARE_OF_DUMMIES = 0.1
"""Of the limit on cells. As fixed effects, the same groups take next to no memory."""
_WORD_AS_LEVEL = Flaw(
    "missing_word_as_level",
    "Read as a value of its own: {}. Empty these cells if they stand for missing values.",
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*\.?"
_DATE = "(?i)^(?:" + "|".join((
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[T ].*)?",
    r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d{4}|\d{2})(?:,? .*)?",
    rf"(?:\pL+, )?\d{{1,2}}\.?[- ]{_MONTH}[- ]\d{{2,4}}(?:,? .*)?",
    rf"(?:\pL+,? )?{_MONTH} \d{{1,2}},? \d{{4}}(?:,? .*)?",
    r"\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?",
)) + ")$"  # fmt: skip
_AMOUNT = r"[-+−]?[.,]?\d[\d.,'’\s]*"
_WITH_UNIT = (
    rf"^(?:[-+−(]?\p{{Lu}}{{0,2}}\p{{Sc}}\s?{_AMOUNT}\pL{{0,2}}\)?|{_AMOUNT}[%\p{{Sc}}-]|\({_AMOUNT}\)"
    rf"|(?:USD|EUR|GBP|CHF)\s?{_AMOUNT}|[-+−]?\d+[.,]\d+\s?[\pL°/]+|['=]\x22?{_AMOUNT}\x22?)$"
)
_FEWEST_IDS = _WORDS_OF_A_TEXT = 5


@dataclass
class ColumnTypes:
    """By position among the selected features."""

    numeric: list[int] = field(default_factory=list)
    categories: dict[int, Levels] = field(default_factory=dict)


def column_types(
    cells: Cells, selection: Selection, numbers: Numbers, limits: TableLimits, findings: Findings
) -> ColumnTypes:
    types, most_levels = ColumnTypes(), limits.max_category_levels
    for position, column in enumerate(selection.features):
        counts = numbers.counts[position].tolist()
        n_numbers, n_texts = sum(counts[: Kind.MISSING]), counts[Kind.TEXT]
        is_named = column in selection.categorical
        name = cells.name(column)
        if counts[Kind.MISSING] == cells.n_rows:
            findings.warn(_EMPTY, name, quoted(name))
            continue
        if n_numbers and not n_texts and not is_named:
            types.numeric.append(position)
            if column in cells.value_labels:
                warn_of_labels(cells, column, numbers.values[:, position], findings)
            continue
        if column in selection.effects:
            count = len(read_levels(cells, column).names)
            if count > most_levels or count * cells.n_rows > limits.max_cells * _SHARE_OF_DUMMIES:
                findings.warn(_NOT_EXPANDED, name, f"{quoted(name)} ({count:,} groups)")
            elif levels := checked_levels(cells, column, most_levels, is_named, findings):
                types.categories[position] = levels
            continue
        text = cells.column(column)
        is_text = numbers.kinds[:, position] == Kind.TEXT
        if not is_named and _refused_as_feature(cells, column, text, is_text, n_numbers, findings):
            continue
        if n_numbers and not is_named:
            distinct = len(np.unique(numbers.values[:, position]))
            # Codes such as A, B and 1 are mostly text, by their cells and by their levels.
            if n_numbers >= n_texts or distinct - 1 >= text.filter(is_text).n_unique():
                types.numeric.append(position)
                continue
        if levels := checked_levels(cells, column, most_levels, is_named, findings):
            types.categories[position] = levels
    return types


def warn_of_labels(
    cells: Cells, column: int, values: Floats, findings: Findings, flaw: Flaw = _LABELLED_NUMBERS
) -> None:
    name, labels = cells.name(column), cells.value_labels[column]
    present = {spelling(str(value)) for value in np.unique(values).tolist()}
    for code in filter(present.__contains__, labels):
        findings.warn(flaw, name, f"{quoted(name)} ({code} is {quoted(labels[code])})")


def _refused_as_feature(
    cells: Cells,
    column: int,
    text: pl.Series,
    is_text: NDArray[np.bool_],
    n_numbers: int,
    found: Findings,
) -> bool:
    rows = np.flatnonzero(is_text)
    words = text.gather(rows)
    present = len(rows) + n_numbers
    if 2 * len(rows) > present and words.str.contains(r"\d").any():
        for flaw, pattern in ((_DATES, _DATE), (_UNITS, _WITH_UNIT)):
            matching = rows[words.str.contains(pattern).to_numpy()]
            if 2 * len(matching) > len(rows):
                found.refuse(flaw, cells.fault(matching[0], column))
                return True
    distinct = words.n_unique()
    mostly_distinct = distinct >= 2 * _FEWEST_IDS and 2 * distinct > len(rows) > present / 10
    if mostly_distinct or distinct == present >= _FEWEST_IDS:
        name = cells.name(column)
        entry = f"{quoted(name)} ({distinct:,} different texts, such as {quoted(words[0])})"
        wordy = np.median(words.str.count_matches(r"\S+").to_numpy()) >= _WORDS_OF_A_TEXT
        found.refuse(_FREE_TEXT if wordy else _ID_LIKE, Fault(column=name, message=entry))
        return True
    return False


def checked_levels(
    cells: Cells,
    column: int,
    most: int,
    is_named: bool,
    findings: Findings,
    cure: str = "`exclude` leaves a feature out, and it can still be one of `group_columns`",
) -> Levels | None:
    """`is_named` says that the user or the file calls it a category, so no code is in doubt."""
    name, text = cells.name(column), cells.column(column)
    # Counted roughly first: sorting the spellings of a million different values is slow.
    count = text.n_unique() if len(text) > 10 * most else 0
    levels = read_levels(cells, column) if count <= 10 * most else None
    if levels is None or len(levels.names) > most:
        flaw = Flaw(
            "too_many_levels",
            f"A category or the label may have {most:,} different values, but {{}}. Group the "
            f"rare ones or use another column; {cure}.",
        )
        count = len(levels.names) if levels else count
        findings.refuse(flaw, Fault(column=name, message=f"{quoted(name)} has {count:,}"))
        return None
    if levels.in_doubt and not is_named:
        alike = levels.in_doubt[0]
        row = int((levels.codes == levels.names.index(alike[-1])).argmax())
        findings.refuse(
            _SPELLING_IN_DOUBT, cells.fault(row, column, f", beside {named(alike[:-1])}")
        )
    for written, level in levels.respelled:
        findings.warn(_RESPELLED, name, f"{quoted(written)} as {quoted(level)} in {quoted(name)}")
    for level in levels.names if cells.missing_values is None else ():
        if level.casefold() in MISSING_AMONG_NUMBERS and level != "none":
            findings.warn(_WORD_AS_LEVEL, name, f"{quoted(level)} in {quoted(name)}")
    return levels


def read_levels(cells: Cells, column: int) -> Levels:
    labels, missing = cells.value_labels.get(column), missing_keys(cells.missing_values)
    if not labels:
        return levels_in(cells.column(column), missing)
    spellings, written = spellings_in(cells.column(column))
    given = [
        name
        for name in spellings.unique()
        if name.casefold() not in missing and labels.get(name, name).casefold() not in missing
    ]
    levels = _labelled(in_order(pl.Series(given, dtype=pl.String)).to_list(), labels)
    names = [*levels.values()]
    places = {level: place for place, level in enumerate(names)}
    codes = [places[levels[name]] if name in levels else ABSENT for name in spellings]
    return Levels(names, np.array(codes, np.int32)[written], value_labels=levels)


def _labelled(codes: list[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Codes that share a label stay apart, each with its code in its name."""
    names = {code: labels.get(code, code) for code in codes}
    uses = Counter(names.values())
    return {code: f"{name} ({code})" if uses[name] > 1 else name for code, name in names.items()}


def places_among(
    cells: Cells, column: int, find: Callable[[str], int | None], trained_labels: Mapping[str, str]
) -> Codes:
    """The `level_codes` of a column of new rows."""
    spellings, written = spellings_in(cells.column(column))
    labels, missing = cells.value_labels.get(column), missing_keys(cells.missing_values)
    codes = level_codes(spellings, find, missing, trained_labels, labels, column in cells.typed)
    return codes[written]
