"""The lines as a table to read, and as CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import fields

from breakdown.data.spreadsheet import csv_field
from breakdown.reports.comparison.lines import NO_CRITERION, Line
from breakdown.reports.terms import NO_HARM
from breakdown.reports.wording import share

_BRACKETS = (
    "A bracket “A to B” counts bad rows: it is proved that fewer than A cannot break the model, "
    "and B were found that do."
)
_GATES = (
    "“Pass at N” is the verdict of a gate on N bad rows. A gate stops searching at its verdict, so "
    "its bracket may be wide."
)


def table_of(lines: Sequence[Line]) -> tuple[list[list[str]], list[str]]:
    """The header and the rows, and notes. What all lines share is said once, in a note."""
    columns = {
        "name": [line.name for line in lines],
        "verdict": [line.outcome() for line in lines],
        "bracket": [line.bracket() for line in lines],
        "accuracy": [_share(line.accuracy) + "*" * _is_trivial(line) for line in lines],
        "balanced": [_share(line.balanced_accuracy) for line in lines],
        "model": [line.model or "–" for line in lines],
    }
    notes = [_BRACKETS] if any(line.rows_lower is not None for line in lines) else []
    notes += [_GATES] * any(line.verdict for line in lines)
    notes += [f"{NO_HARM} Its bracket is of the turn alone."] * any(
        line.criterion == NO_CRITERION for line in lines
    )
    varying: dict[str, tuple[str, list[str | None]]] = {
        "question": ("Each job asks about: {}.", [line.question() for line in lines]),
        "measured on": ("Accuracy is measured on: {}.", [line.measured_on for line in lines]),
    }
    for title, (note, cells) in varying.items():
        if len(kinds := {*filter(None, cells)}) > 1:
            columns[title] = [cell or "–" for cell in cells]
        elif kinds:
            notes.append(note.format(*kinds))
    if any(_is_trivial(line) for line in lines):
        notes.append("* No better than always giving one class, so its robustness is worth little.")
    return [[*columns], *map(list, zip(*columns.values(), strict=True))], notes


def by_reason(lines: Sequence[Line]) -> list[str]:
    """Each gate's own reason for its verdict."""
    return [
        f"{line.name}: {line.verdict}. {line.verdict_reason}"
        for line in lines
        if line.verdict_reason
    ]


def _is_trivial(line: Line) -> bool:
    return any(warning.code == "no_better_than_majority" for warning in line.warnings)


def _share(fraction: float | None) -> str:
    return "–" if fraction is None else share(fraction)


def csv_lines(lines: Sequence[Line]) -> Iterator[bytes]:
    names = [field.name for field in fields(Line)]
    for cells in (names, *([getattr(line, name) for name in names] for line in lines)):
        yield (",".join(map(_cell, cells)) + "\n").encode()


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(dict.fromkeys(notice.code for notice in value))
    return csv_field(value) if isinstance(value, str) else "" if value is None else repr(value)
