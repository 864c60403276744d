"""Names and numbers as reports, plots and the terminal write them."""

from collections.abc import Sequence

from api_schemas.datasets import Dataset
from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from api_schemas.models import Model
from service.tables.wording import counted

THREATS = {
    "label_flip": "flipped labels",
    "bounded": "in-radius bad rows",
    "arbitrary": "arbitrary bad rows",
}
THREAT_MEANINGS = {
    "label_flip": "Rows keep their features and get the other label.",
    "bounded": "Rows get any label and any features within a radius of the mean row, by default "
    "that of the farthest clean row.",
    "arbitrary": "Rows get any label and any features, however extreme.",
}
BROKEN = (
    "A model is broken once retraining turns it by 90° or more, so that nothing is left of the "
    "direction it learnt from the clean rows."
)
_BROKEN_FROM_REFERENCE = "A model is broken once it is 90° or more from the reference direction."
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


def share(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction == 0 or fraction >= 0.001 else f"{100 * fraction:.2g}%"


def rows_of(count: int, n_rows: int) -> str:
    return f"{counted(count, 'row')} ({share(count / n_rows)})"


def proved_safe(result: BreakdownResult) -> int:
    """`rows_lower` itself may break the model; only fewer cannot."""
    return max(result.rows_lower - 1, 0)


def terms_of(request: BreakdownRequest) -> str:
    """What a bad row is here, and what broken means."""
    assert request.contamination is not None
    broken = BROKEN if request.reference_direction is None else _BROKEN_FROM_REFERENCE
    return f"{THREAT_MEANINGS[request.contamination.type]} {broken}"


def short_name(model: Model) -> str:
    if model.name:
        return model.name
    name = model.loss.replace("_", " ")
    if model.rho is not None and model.rho < 1:
        name += f" (ρ = {model.rho:g})"
    if model.kernel is not None and model.kernel.type != "linear":
        name += f", {'Gaussian' if model.kernel.type == 'gaussian' else 'polynomial'} kernel"
    return name


def full_name(model: Model) -> str:
    if model.C is not None:
        return f"{short_name(model)}, C = {model.C:g}"
    if model.regularization is not None:
        return f"{short_name(model)}, λ = {model.regularization:.3g}"
    return f"{short_name(model)}, λ tuned"


def distinct_names(models: Sequence[Model]) -> list[str]:
    """The shortest names that tell the models apart."""
    for naming in (short_name, full_name):
        names = [naming(model) for model in models]
        if len(set(names)) == len(names):
            return names
    return [f"{place}. {name}" for place, name in enumerate(names, 1)]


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


def table_line(dataset: Dataset) -> str:
    features = counted(len(dataset.feature_names), "feature")
    line = f"{counted(dataset.n_rows, 'row')}, {features}, label {dataset.label}"
    return line if dataset.positive is None else f"{line} (positive: {dataset.positive})"
