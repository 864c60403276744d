"""Names and numbers as reports, plots and the terminal write them."""

from collections.abc import Sequence

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.wording import counted
from breakdown.wording import share as share

THREATS = {
    "label_flip": "flipped labels",
    "bounded": "in-radius bad rows",
    "arbitrary": "arbitrary bad rows",
    "drop": "dropped rows",
    "insert": "inserted rows",
}
USUAL_THREATS = ("label_flip", "bounded", "arbitrary")
THREAT_MEANINGS = {
    "label_flip": "Rows keep their features and get another label.",
    "bounded": "Rows get any label and any features within a radius of the mean row, by default "
    "that of the farthest clean row.",
    "arbitrary": "Rows get any label and any features, however extreme.",
    "drop": "Rows are left out.",
    "insert": "Rows are added, with any label and any features within a radius of the mean row, by "
    "default that of the farthest clean row.",
}
BROKEN = (
    "A model is broken once retraining turns it by 90° or more, so that nothing is left of the "
    "direction it learnt from the clean rows."
)
TRUNCATED = "The time limit cut a search short. The answer is valid, and may be weaker for it."


def printable(text: str, most: int = 2000) -> str:
    """Control characters are spelt out, so that they cannot act on a terminal or a page."""
    shown = "".join(
        char if char.isprintable() or char in "\xa0\u200c\u200d" else repr(char)[1:-1]
        for char in text[:most]
    )
    return shown if len(text) <= most else shown + "…"


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"


def rows_of(count: int, n_rows: int) -> str:
    return f"{counted(count, 'row')} ({share(count / n_rows)})"


def bad_rows(count: int, threat: str) -> str:
    return counted(count, THREATS[threat].removesuffix("s"))


def proved_safe(result: BreakdownResult) -> int:
    """`rows_lower` itself may break the model; only fewer cannot."""
    return max(result.rows_lower - 1, 0)


def class_names(dataset: Dataset | None) -> dict[bool, str]:
    """By whether the class is the positive one."""
    if dataset is None or dataset.positive is None:
        return {True: "positive", False: "negative"}
    others = [entry.value for entry in dataset.classes if entry.value != dataset.positive]
    negative = others[0] if len(others) == 1 else f"not {dataset.positive}"
    return {True: f"class {dataset.positive}", False: f"class {negative}"}


def feature_names(dataset: Dataset | None, count: int) -> list[str]:
    return dataset.feature_names if dataset else [f"feature {at}" for at in range(count)]


def row_heading(dataset: Dataset | None, has_ids: bool) -> str:
    if not has_ids:
        return "row number (the first data row is 0)"
    return (dataset and dataset.id_column) or "id"


def row_names(
    indices: Sequence[int], ids: Sequence[str] | None, counts: Sequence[int] | None
) -> list[str]:
    """With the number of a weighted row's copies."""
    names = [str(name) for name in ids or indices]
    return [f"{name} (×{n:,})" for name, n in zip(names, counts, strict=True)] if counts else names


def table_line(dataset: Dataset) -> str:
    features = counted(len(dataset.feature_names), "feature")
    rows = counted(dataset.n_rows, "row")
    if dataset.count_column is not None:
        rows += f" (the copies of {dataset.n_weighted_rows:,}, counted by {dataset.count_column})"
    elif dataset.weight_column is not None:
        rows += f" (weighted by {dataset.weight_column})"
    line = f"{rows}, {features}, label {dataset.label}"
    return line if dataset.positive is None else f"{line} (positive: {dataset.positive})"
