"""The result of a `harden` job in plain words, and its choice as Python."""

from collections.abc import Iterator
from typing import Any

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.estimators import NamedEstimator, Vote, is_vote
from breakdown.api_schemas.kinds.harden import Candidate, Floor, HardenRequest, HardenResult, Judged
from breakdown.api_schemas.models import Model
from breakdown.data.table import Table
from breakdown.results.models import sorted_places
from breakdown.results.phrases import bad_rows, bound, criterion_name, figure, percent, stays, units
from breakdown.results.sentences import giving_way, weighted_name
from breakdown.wording import share

QUALITIES = {"cv_accuracy": "accuracy", "cv_balanced_accuracy": "balanced accuracy"}
_NOTICEABLE = 0.05
_FATES = {"pass": "is proved to pass", "fail": "fails", "inconclusive": "is not proved to pass"}


def python_line(model: Any, table: Table) -> str:
    """The user's own estimator is called `model`."""
    # A classifier's threshold is of the class that sorts last, whichever the table calls positive.
    is_mirrored = bool(sorted_places(table)[0])
    if isinstance(model, Vote):
        return f"breakdown.VoteClassifier({python_line(model.vote, table)}, parts={model.parts})"
    if isinstance(model, NamedEstimator):
        call = f"{model.module}.{model.call()}"
        if model.threshold is None:
            return call
        threshold = 1 - model.threshold if is_mirrored else model.threshold
        return f"sklearn.model_selection.FixedThresholdClassifier({call}, threshold={threshold:g})"
    if not isinstance(model, Model):
        return f"breakdown.VoteClassifier(model, parts={model.parts})"
    model = model.for_other_class() if is_mirrored else model
    fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    if model.kernel is not None and model.kernel.type != "linear":
        fields["kernel"] = model.kernel.model_dump()
    else:
        fields.pop("kernel", None)
    arguments = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    return f"breakdown.RobustClassifier({arguments})"


def harden_summary(request: HardenRequest, result: HardenResult) -> str:
    choice = next((each for each in result.candidates if each.chosen), None)
    text = _why_none(request, result) if choice is None else _finding(request, result, choice)
    cut_short = " The time limit cut the search short, so a longer one may find more."
    return text + giving_way(result.weakest_pair) + cut_short * result.truncated


def _finding(request: HardenRequest, result: HardenResult, choice: Candidate) -> str:
    threat = bad_rows(result.rows_tolerated, request.contamination, lead="any ")
    own = next((each for each in result.candidates if each.own and each is not choice), None)
    lead = "Keep your model" if choice.own else "Train this model"
    if result.verdict not in (None, "pass"):
        lead = "The model that the training rows choose does not pass on the test rows"
    text, test = f"{lead}: {_a(choice.model)}. ", result.test
    if request.criterion is None:
        text += (
            f"With {threat}, its balanced accuracy on the training rows "
            f"{stays('balanced_accuracy', choice.proved())} {_clean(_balanced(choice))}"
        )
        if own is not None:
            proved = bound("balanced_accuracy", own.proved()) if own.proved() else "nothing"
            text += f"; of yours, {proved} is proved {_clean(_balanced(own))}"
    elif test is not None and test.verdict is not None:
        text += f"With {threat}, on the test rows it {_FATES[test.verdict]}"
        yours = result.own_test and result.own_test.verdict
        text += f"; yours {_FATES[yours]}" if own and yours else ""
    else:
        rows = " on the training rows" * (request.criterion.type == "metric")
        text += f"It is proved to pass{rows} with {threat}"
        text += f"; yours {_FATES[own.verdict]}" if own and own.verdict else ""
    text += "."
    if test and test.guarantee and (floor := test.guarantee.accuracy).proved:
        text += f" Its test accuracy {stays('accuracy', floor.proved)} {_clean(floor)}."
    text += _held_out(request, choice, own)
    if choice.usable_probabilities and not choice.own and _is_outdone(request, result, choice):
        text += " It is within half a point of the best, and is chosen for its probabilities."
    return text + " It has no usable probabilities." * (choice.usable_probabilities is False)


def _is_outdone(request: HardenRequest, result: HardenResult, choice: Candidate) -> bool:
    def merit(each: Candidate) -> float:
        return getattr(each, request.quality()) if request.criterion else each.proved()

    allowed = (each for each in result.candidates if each.is_within(request.max_cost))
    return any(c.better_than_majority and c.will_do() and merit(c) > merit(choice) for c in allowed)


def _balanced(candidate: Candidate) -> Floor:
    assert candidate.guarantee and candidate.guarantee.balanced_accuracy
    return candidate.guarantee.balanced_accuracy


def _clean(floor: Floor) -> str:
    return f"(clean {percent(floor.clean)})"


def _held_out(request: HardenRequest, choice: Candidate, own: Candidate | None) -> str:
    figures = {"balanced accuracy": ("balanced_accuracy", "cv_balanced_accuracy")}
    if isinstance(criterion := request.criterion, MetricCriterion):
        field = f"cv_{criterion.metric}" if f"cv_{criterion.metric}" in QUALITIES else "cv_metric"
        figures[criterion_name(criterion, None)] = criterion.metric, field
    text = ""
    for name, (metric, field) in figures.items():
        ours, yours = getattr(choice, field), getattr(own, field, None)
        if ours is not None:
            text += f" Its cross-validated {name} is {figure(metric, ours)}"
            text += "." if yours is None else f", against your {figure(metric, yours)}."
    return text


def _points(cost: float | None) -> str:
    points = f"{100 * (cost or 0):.1f}".removesuffix(".0")
    return f"{points} point{'s' * (points != '1')}"


def _a(model: Model) -> str:
    """Its name within a sentence."""
    return "a " * is_vote(model) + weighted_name(model)


def _why_none(request: HardenRequest, result: HardenResult) -> str:
    useful = [each for each in result.candidates if each.better_than_majority]
    threat, beyond = bad_rows(result.rows_tolerated, request.contamination), result.beyond_cost
    if not useful:
        return (
            "No model will do: in cross-validation, none was clearly better than always giving "
            "the majority class."
        )
    if not (request.families() or request.refitted):
        return (
            f"No model will do: yours is not proved to pass with {threat}, and no other has its "
            "Wald test. The `sign` criterion allows a penalty."
        )
    if beyond is not None:
        wanted = "a floor" if request.criterion is None else "a pass"
        return (
            f"No model will do within a `max_cost` of {_points(request.max_cost)}: with {threat}, "
            f"{wanted} would cost {_points(beyond.cost)} of cross-validated "
            f"{_what_falls(request, result)}, and {_most_proved(request, result)}. "
            f"{_names(request, result)} Lower `tolerate_fraction`, or raise `max_cost`."
        )
    at_any_cost = " at any cost" * (request.max_cost is not None)
    if request.criterion is None:
        lack, cure = (
            "no floor on accuracy is proved",
            "Lower `tolerate_fraction`, or raise `effort`.",
        )
        if request.contamination.reaches_anywhere and not request.refitted:
            cure = "If you reject rows outside the usual range, ask about `bounded` rows."
    else:
        lack = f"none of {len(useful):,} is proved to pass"
        unsettled = request.effort != "thorough" and any(c.verdict != "fail" for c in useful)
        effort = ", raise `effort`," * (unsettled and not request.refitted)
        cure = f"Lower `tolerate_fraction`{effort} or ask for less."
    most = "."
    if result.within_cost:
        most = f", and {_most_proved(request, result)}. {_names(request, result)}"
    return f"No model will do{at_any_cost}: {lack} with {threat}{most} {cure}"


def _what_falls(request: HardenRequest, result: HardenResult) -> str:
    """Whichever figure is behind the cost of `beyond_cost`."""
    assert result.beyond_cost is not None
    dear = next((c for c in result.candidates if c.model == result.beyond_cost.model), None)
    own, criterion = next((each for each in result.candidates if each.own), None), request.criterion
    if not (dear and own and isinstance(criterion, MetricCriterion)):
        return "balanced accuracy"
    by_metric = (dear.cost or 0) > own.cv_balanced_accuracy - dear.cv_balanced_accuracy + 1e-9
    return criterion_name(criterion, None) if by_metric else "balanced accuracy"


def _most_proved(request: HardenRequest, result: HardenResult) -> str:
    where = "within the cost " * (request.max_cost is not None)
    if (within := result.within_cost) is None:
        return f"{where}nothing is proved"
    rows = f"{units(within.rows, request.contamination)} ({share(within.fraction)})"
    if request.criterion is None:
        return f"{where}a floor clearly above a guess is proved for at most {rows}"
    return f"{where}the most that is proved is {rows}"


def _names(request: HardenRequest, result: HardenResult) -> str:
    """Each compromise, with the figures by which the user would weigh it."""
    cases = {"At the higher cost": result.beyond_cost, "For fewer bad rows": result.within_cost}
    own, sentences = next((each for each in result.candidates if each.own), None), []
    for case, model in ((case, one.model) for case, one in cases.items() if one):
        found = next((each for each in result.candidates if each.model == model), None)
        if found is not None and found is own:
            sentences.append(f"{case}, the model is your own.")
        else:
            figures = _held_out(request, found, own) if found else ""
            sentences.append(f"{case}, the model is {_a(model)}.{figures}")
    return " ".join(sentences)


def choice_warnings(
    request: HardenRequest, ranked: list[Candidate], sizes: list[float], test: Judged | None
) -> Iterator[Notice]:
    choice, quality, majority = ranked[0], request.quality(), max(sizes) / sum(sizes)
    best = max(ranked, key=lambda each: getattr(each, quality))
    if getattr(best, quality) - getattr(choice, quality) >= _NOTICEABLE:
        message = (
            f"Robustness has a price here: the choice's cross-validated {QUALITIES[quality]} is "
            f"{percent(getattr(choice, quality))}, and that of {_a(best.model)} is "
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
            "giving one class. Lower `tolerate_fraction`, or raise `effort` or `max_cost`."
        )
        yield Notice(code="weak_guarantee", message=message)
    own = next((each for each in ranked if each.own), None)
    if choice.usable_probabilities is False and own and own.usable_probabilities is not False:
        flat = isinstance(choice.model, Model) and choice.model.gives_probabilities()
        lack = (
            "probabilities are far from what held-out rows bear out"
            if flat
            else "scores are no probabilities"
        )
        message = (
            f"The choice's {lack}, so use its classes. `CalibratedClassifierCV` gives it good "
            "ones, by one more fit that no proof covers."
        )
        yield Notice(code="no_usable_probabilities", message=message)
    if test is not None and test.verdict not in (None, "pass"):
        outcome = "fails" if test.verdict == "fail" else "is not proved to pass"
        message = f"The choice passes on the training rows, and {outcome} on the test rows."
        yield Notice(code="choice_not_passed_on_test", message=message)
