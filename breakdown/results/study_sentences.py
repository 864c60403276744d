"""The results of the `pab` and `influence` jobs in plain words."""

from collections.abc import Sequence

from breakdown.api_schemas.contamination import THREATS
from breakdown.api_schemas.criteria import AngleCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.influence import (
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
)
from breakdown.api_schemas.kinds.pab import PabCurve, PabRequest
from breakdown.api_schemas.scenarios import OutlierPerturbation
from breakdown.results.phrases import (
    criterion_name,
    past_limit,
    percent,
    suspects,
)
from breakdown.results.sentences import (
    crossing,
    distinct_names,
    model_name,
)
from breakdown.wording import counted, joined, listed, plural, quoted


def level_words(request: PabRequest, level: float) -> str:
    """As in "10% of the labels flipped at random"."""
    asked = request.perturbation
    assert asked is not None
    if isinstance(asked, OutlierPerturbation):
        return f"{counted(asked.count, 'outlier')} of severity {level:g}"
    noun, how = "label", "flipped at random"
    if asked.type == "adversarial":
        threat = THREATS[asked.contamination]
        noun, how = "label" if threat.only_relabels else "row", f"{threat.verb} by an attack"
        how += " within the columns' ranges" * bool(asked.within)
    amount = f"{100 * level:.6g}% of the {noun}s"
    if asked.by is not None:
        groups = f"{100 * level:.6g}% of the groups"
        groups = groups if asked.unit == "fraction" else counted(int(level), "group")
        return f"{groups} of {quoted(asked.by)} {how}, each in all its rows{suspects(asked)}"
    amount = amount if asked.unit == "fraction" else counted(int(level), noun)
    return f"{amount} {how}" + f", all of them{suspects(asked)}" * asked.trusts_rows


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
    if criterion.type == "sign":
        return crossing(criterion, None, "s")
    if criterion.type == "metric":
        return f"takes its {criterion_name(criterion, None)} {past_limit(criterion)}"
    return f"fails the {criterion.type} criterion"


def influence_summary(request: InfluenceRequest, result: InfluenceResult, dataset: Dataset) -> str:
    row, groups = result.rows[0], result.groups
    name = f"Row {row.row_index}" if row.row_id is None else f"Row {row.row_id}"
    reach = (
        "The influence of an added row is bounded, however far out it lies."
        if result.influence_bounded
        else "The influence of an added row is unbounded: it can grow with the row's distance."
    )
    left_out = "one copy of it" if dataset.count_column else "it"
    turned = f"the {model_name(request.model)} model"
    together = _together(groups, "the model" if row.turned_pair else "it")
    if row.turned_pair:
        turned += (
            f"'s boundary between {quoted(row.turned_pair[0])} and {quoted(row.turned_pair[1])}"
        )
    return (
        f"{name} has the most influence: leaving {left_out} out turns "
        f"{turned} by {row.angle_degrees:.3g}°. {together}{reach}"
    )


def _together(groups: list[InfluentialGroup], turned: str) -> str:
    if not groups:
        return ""
    group = groups[0]
    names = group.row_ids or [*map(str, group.row_indices)]
    rows = f"{plural(len(names), 'row')} {listed(names, 8)}"
    like = f"{group.size:,} copies of {rows}" if group.counts else f"like {rows}"
    return (
        f"The {like} matter only together: leaving them all out turns {turned} by "
        f"{group.angle_degrees:.3g}°, and one of them by {group.alone_degrees:.3g}°. "
    )
