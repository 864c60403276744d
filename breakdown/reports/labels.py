"""Labels for plots and tables: brackets, and short names that can still be told apart."""

from collections.abc import Sequence
from itertools import takewhile

from breakdown.reports.wording import printable

_LEAD_IN = 4


def span(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"at least {lower:,}"
    return f"exactly {upper:,}" if lower >= upper else f"{lower:,} to {upper:,}"


def distinct_labels(names: Sequence[str], most: int) -> list[str]:
    """A long name keeps its start, and its end or else the part where it differs from the rest."""
    whole = [printable(name) for name in names]
    ends = [_shortened(name, len(name), most) for name in whole]
    labels = [
        label if ends.count(label) == 1 else _shortened(name, _shared(name, whole) - _LEAD_IN, most)
        for name, label in zip(whole, ends, strict=True)
    ]
    return [
        label if labels.count(label) == 1 else f"{label} ({place})"
        for place, label in enumerate(labels, 1)
    ]


def _shared(name: str, names: Sequence[str]) -> int:
    """The longest start that it has in common with another."""
    pairs = (zip(name, other, strict=False) for other in names if other != name)
    return max((len([*takewhile(lambda two: two[0] == two[1], p)]) for p in pairs), default=0)


def _shortened(name: str, resume_at: int, most: int) -> str:
    if len(name) <= most:
        return name
    head = most // 3
    room = most - head - 1
    start = max(head, min(resume_at, len(name) - room))
    rest = name[start:] if len(name) - start <= room else f"{name[start : start + room - 1]}…"
    return f"{name[:head]}{'…' * (start > head)}{rest}"
