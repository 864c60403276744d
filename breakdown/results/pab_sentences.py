"""A PAB study in plain words: where each model starts to break, and what was fitted."""

from collections.abc import Sequence

from breakdown.api_schemas.criteria import AngleCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.pab import PabCurve, PabRequest
from breakdown.api_schemas.scenarios import OutlierPerturbation
from breakdown.results.model_names import distinct_names
from breakdown.results.sentences import percent
from breakdown.wording import counted, joined, plural, quoted

_ATTACKS = {"label_flip": "flipped", "drop": "dropped", "insert": "inserted"}


def level_words(request: PabRequest, level: float) -> str:
    """As in "10% of the labels flipped at random"."""
    asked = request.perturbation
    assert asked is not None
    if isinstance(asked, OutlierPerturbation):
        return f"{counted(asked.count, 'outlier')} of severity {level:g}"
    noun, how = "label", "flipped at random"
    if asked.type == "adversarial":
        noun = "label" if asked.contamination == "label_flip" else "row"
        how = f"{_ATTACKS.get(asked.contamination, 'replaced')} by an attack"
    if asked.unit == "fraction":
        return f"{100 * level:.6g}% of the {noun}s {how}"
    return f"{counted(int(level), noun)} {how}"


def what_was_fitted(request: PabRequest, dataset: Dataset | None) -> str:
    size = f" of {counted(dataset.n_rows, 'row')}" if dataset else ""
    if request.whole_table:
        return f"Each refit used the whole table{size}."
    rows = f"{counted(request.train_per_class or 0, 'row')} of each class"
    if request.scenario is not None:
        return f"Each refit used a new draw of {rows}."
    return (
        f"Each refit used a sample of {rows}, not the whole table{size}. To perturb that, set "
        "`whole_table`."
    )


def onsets(request: PabRequest, curves: Sequence[PabCurve], replications: int) -> str:
    names = distinct_names([curve.model for curve in curves])
    starts = [
        f"The model “{name}” {_onset(request, curve, replications)}{_pair(curve)}."
        for name, curve in zip(names, curves, strict=True)
    ]
    return " ".join([*starts, f"A refit is broken once it {_breaking(request)}."])


def _onset(request: PabRequest, curve: PabCurve, replications: int) -> str:
    first, refits = curve.first_broken(), plural(replications, "refit")
    if first is None:
        highest = level_words(request, max(point.level for point in curve.points))
        return f"broke in 0 of {replications:,} {refits} at each level, up to {highest}"
    how_often = f"{round(first.pab * replications):,} of {replications:,} {refits}"
    if first.level == 0:
        return f"is broken on clean rows already, in {how_often} ({percent(first.pab)})"
    where = f"{level_words(request, first.level)}, in {how_often}"
    if first.level == min(point.level for point in curve.points):
        return f"already breaks at the lowest level tried, {where}"
    return f"starts to break at {where}"


def _pair(curve: PabCurve) -> str:
    first = curve.first_broken()
    if first is None or first.weakest_pair is None:
        return ""
    return f", most often between {joined([*map(quoted, first.weakest_pair)])}"


def _breaking(request: PabRequest) -> str:
    criterion = request.criterion
    if criterion is None or isinstance(criterion, AngleCriterion):
        return f"turns by {getattr(criterion, 'degrees', 90):g}° or more"
    return f"fails the {getattr(criterion, 'metric', criterion.type).replace('_', ' ')} criterion"
