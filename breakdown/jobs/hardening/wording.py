"""The choice in a sentence, in warnings and in Python."""

from collections.abc import Iterator

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.api_schemas.models import Model
from breakdown.results.model_names import weighted_name
from breakdown.results.promises import floor_percent
from breakdown.results.sentences import bad_rows, giving_way, percent
from breakdown.wording import counted

QUALITIES = {"cv_accuracy": "accuracy", "cv_balanced_accuracy": "balanced accuracy"}
_NOTICEABLE = 0.05
_FATES = {"pass": "is proved to pass", "fail": "fails", "inconclusive": "is not proved to pass"}


def python_line(model: Model) -> str:
    fields = model.model_dump(exclude_defaults=True, exclude={"name"})
    if model.kernel is not None and model.kernel.type != "linear":
        fields["kernel"] = model.kernel.model_dump()
    else:
        fields.pop("kernel", None)
    arguments = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    return f"breakdown.RobustClassifier({arguments})"


def summary(request: HardenRequest, result: HardenResult) -> str:
    cut_short = " The time limit cut the search short, so a longer one may find more."
    return (
        _finding(request, result) + giving_way(result.weakest_pair) + cut_short * result.truncated
    )


def _finding(request: HardenRequest, result: HardenResult) -> str:
    threat, ranked = bad_rows(result.rows_tolerated, request.contamination), result.candidates
    choice = next((each for each in ranked if each.chosen), None)
    if choice is None:
        return _why_none(request, [each for each in ranked if each.better_than_majority], threat)
    own = next((each for each in ranked if each.own and each is not choice), None)
    lead = "Keep your model" if choice.own else "Train this model"
    if result.verdict not in (None, "pass"):
        lead = "The model that the training rows choose does not pass on the test rows"
    text = f"{lead}: {weighted_name(choice.model)}. "
    if request.criterion is None:
        text += (
            f"With any {threat}, its balanced accuracy on the training rows stays at or above "
            f"{floor_percent(choice.proved())}"
        )
        proved = floor_percent(own.proved()) if own and own.proved() else "nothing"
        text += f"; of yours, {proved} is proved." if own else "."
    elif result.test is not None and result.test.verdict is not None:
        text += f"With any {threat}, on the test rows it {_FATES[result.test.verdict]}"
        yours = result.own_test and result.own_test.verdict
        text += f"; yours {_FATES[yours]}." if own and yours else "."
    else:
        rows = " on the training rows" * (request.criterion.type == "metric")
        text += f"It is proved to pass{rows} with any {threat}"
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
            if request.contamination.type == "arbitrary"
            else "Lower `tolerate_fraction`, or raise `effort`."
        )
        return f"No model will do: no floor on accuracy is proved with {threat}. {cure}"
    if not request.families():
        return (
            f"No model will do: yours is not proved to pass with {threat}, and no other has its "
            "Wald test. The `sign` criterion allows a penalty."
        )
    best = max(useful, key=Candidate.proved)
    most = f"The most that is proved is {counted(int(best.proved()), 'row')}, of"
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
