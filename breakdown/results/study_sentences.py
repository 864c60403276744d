"""The results of the `pab`, `influence` and `harden` jobs in plain words."""

from collections.abc import Iterator, Sequence

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.contamination import THREATS
from breakdown.api_schemas.criteria import AngleCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.api_schemas.kinds.influence import (
    InfluenceRequest,
    InfluenceResult,
    InfluentialGroup,
)
from breakdown.api_schemas.kinds.pab import PabCurve, PabRequest
from breakdown.api_schemas.models import Model
from breakdown.api_schemas.scenarios import OutlierPerturbation
from breakdown.data.table import Table
from breakdown.results.models import sorted_places
from breakdown.results.phrases import (
    bad_rows,
    bound,
    criterion_name,
    past_limit,
    percent,
    stays,
    suspects,
    units,
)
from breakdown.results.sentences import (
    crossing,
    distinct_names,
    giving_way,
    model_name,
    weighted_name,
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


QUALITIES = {"cv_accuracy": "accuracy", "cv_balanced_accuracy": "balanced accuracy"}
_NOTICEABLE = 0.05
_FATES = {"pass": "is proved to pass", "fail": "fails", "inconclusive": "is not proved to pass"}


def python_line(model: Model, table: Table) -> str:
    # A classifier's threshold is of the class that sorts last, whichever the table calls positive.
    model = model.for_other_class() if sorted_places(table)[0] else model
    fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    if model.kernel is not None and model.kernel.type != "linear":
        fields["kernel"] = model.kernel.model_dump()
    else:
        fields.pop("kernel", None)
    arguments = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    return f"breakdown.RobustClassifier({arguments})"


def harden_summary(request: HardenRequest, result: HardenResult) -> str:
    cut_short = " The time limit cut the search short, so a longer one may find more."
    return (
        _finding(request, result) + giving_way(result.weakest_pair) + cut_short * result.truncated
    )


def _finding(request: HardenRequest, result: HardenResult) -> str:
    ranked, tolerated = result.candidates, result.rows_tolerated
    choice = next((each for each in ranked if each.chosen), None)
    if choice is None:
        useful = [each for each in ranked if each.better_than_majority]
        return _why_none(request, useful, bad_rows(tolerated, request.contamination))
    threat = bad_rows(tolerated, request.contamination, lead="any ")
    own = next((each for each in ranked if each.own and each is not choice), None)
    lead = "Keep your model" if choice.own else "Train this model"
    if result.verdict not in (None, "pass"):
        lead = "The model that the training rows choose does not pass on the test rows"
    text = f"{lead}: {weighted_name(choice.model)}. "
    if request.criterion is None:
        text += (
            f"With {threat}, its balanced accuracy on the training rows "
            f"{stays('balanced_accuracy', choice.proved())}"
        )
        proved = bound("balanced_accuracy", own.proved()) if own and own.proved() else "nothing"
        text += f"; of yours, {proved} is proved." if own else "."
    elif result.test is not None and result.test.verdict is not None:
        text += f"With {threat}, on the test rows it {_FATES[result.test.verdict]}"
        yours = result.own_test and result.own_test.verdict
        text += f"; yours {_FATES[yours]}." if own and yours else "."
    else:
        rows = " on the training rows" * (request.criterion.type == "metric")
        text += f"It is proved to pass{rows} with {threat}"
        text += f"; yours {_FATES[own.verdict]}." if own and own.verdict else "."
    quality = request.quality()
    text += f" Its cross-validated {QUALITIES[quality]} is {percent(getattr(choice, quality))}"
    return text + (f", against your {percent(getattr(own, quality))}." if own else ".")


def _why_none(request: HardenRequest, useful: list[Candidate], threat: str) -> str:
    if not useful:
        return (
            "No model will do: in cross-validation, none was clearly better than always giving "
            "the majority class."
        )
    if request.criterion is None:
        cure = (
            "If you reject rows outside the usual range, ask about `bounded` rows."
            if request.contamination.reaches_anywhere
            else "Lower `tolerate_fraction`, or raise `effort`."
        )
        return f"No model will do: no floor on accuracy is proved with {threat}. {cure}"
    if not request.families():
        return (
            f"No model will do: yours is not proved to pass with {threat}, and no other has its "
            "Wald test. The `sign` criterion allows a penalty."
        )
    best = max(useful, key=Candidate.proved)
    most = f"The most that is proved is {units(int(best.proved()), request.contamination)}, of"
    nearest = f" {most} {weighted_name(best.model)}." if best.proved() else ""
    unsettled = request.effort != "thorough" and any(c.verdict != "fail" for c in useful)
    return (
        f"No model will do: none of {len(useful):,} is proved to pass with {threat}.{nearest} "
        f"Lower `tolerate_fraction`{', raise `effort`,' * unsettled} or ask for less."
    )


def choice_warnings(
    request: HardenRequest, ranked: list[Candidate], sizes: list[float], test: Judged | None
) -> Iterator[Notice]:
    choice, quality, majority = ranked[0], request.quality(), max(sizes) / sum(sizes)
    best = max(ranked, key=lambda each: getattr(each, quality))
    if getattr(best, quality) - getattr(choice, quality) >= _NOTICEABLE:
        message = (
            f"Robustness has a price here: the choice's cross-validated {QUALITIES[quality]} is "
            f"{percent(getattr(choice, quality))}, and that of {weighted_name(best.model)} is "
            f"{percent(getattr(best, quality))}."
        )
        yield Notice(code="robust_but_less_accurate", message=message)
    if choice.cv_accuracy <= majority:
        message = (
            f"The choice finds the rarer class at a price: its cross-validated accuracy is "
            f"{percent(choice.cv_accuracy)}, and the majority class alone has {percent(majority)}. "
            "If plain accuracy matters, give a `metric` criterion."
        )
        yield Notice(code="accuracy_below_majority", message=message)
    if choice.guarantee and choice.proved() <= 1 / len(sizes):
        message = (
            f"The proved balanced accuracy is no more than the {percent(1 / len(sizes))} of always "
            "giving one class. Lower `tolerate_fraction`, or raise `effort`."
        )
        yield Notice(code="weak_guarantee", message=message)
    if test is not None and test.verdict not in (None, "pass"):
        outcome = "fails" if test.verdict == "fail" else "is not proved to pass"
        message = f"The choice passes on the training rows, and {outcome} on the test rows."
        yield Notice(code="choice_not_passed_on_test", message=message)
