"""The limits of a guarantee and the candidates of `harden`, as text for a report or the terminal.

Rounding never adds to what is proved.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR
from itertools import chain

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    CurveMetric,
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.api_schemas.kinds.harden import Candidate, HardenRequest, HardenResult, Judged
from breakdown.api_schemas.metrics import METRICS, OF_ONE_CLASS, any_of, metrics_asked
from breakdown.api_schemas.refits import RandomDraws
from breakdown.reports.wording import (
    NO_PROOF,
    broken_in,
    metric_cell,
    metric_title,
    number,
    p_cell,
    proved_cell,
    share,
    threat_meaning,
)
from breakdown.results.phrases import figure, on_rows, rounded, unit
from breakdown.results.sentences import weighted_name
from breakdown.wording import clipped, counted, joined

COEFFICIENT_HEADER = ("feature", "clean", "shown to reach", "proved within", "sign")
GUESSING = "A * marks a bound that is no better than guessing."
_FEWEST_SHOWN = 3


def metric_header(rows: str, metrics: Iterable[str] = ("accuracy",)) -> list[str]:
    """`rows` says where the metrics are taken."""
    lower = {METRICS[name].lower_is_better for name in metrics}
    if lower == {False}:
        return [rows, "clean", "shown to fall to", "proved at least"]
    return [rows, "clean", "worst shown", "proved no worse than"]


def metric_notes(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[str]:
    """Why a metric is missing, unless the request left it out, and what a mark means."""
    lacking = [name for name in request.metric_names() if getattr(result.metrics, name) is None]
    has_no_class = bool(result.fit.classes) or (dataset is not None and not dataset.positive_named)
    sentences = []
    if (
        has_no_class
        and request.class_value is None
        and not any(getattr(result.metrics, name) for name in OF_ONE_CLASS)
    ):
        lacking = [name for name in lacking if name not in OF_ONE_CLASS]
        sentences.append(f"For the {any_of(OF_ONE_CLASS)} of one class, name it as `class_value`.")
    if lacking:
        sentences.append(f"The test rows lack a class, so there is no {any_of(lacking)}.")
    is_marked = any(row[-1].endswith("*") for row in metric_table(request, result, dataset))
    return sentences + [GUESSING] * is_marked


def metric_titles(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> dict[str, str]:
    """By name, without those that the test rows cannot give."""
    return {
        name: metric_title(name, request, dataset, request.model)
        for name in METRICS
        if getattr(result.metrics, name) is not None
    }


def point_cell(metric: str, point: CurveMetric) -> str:
    cell = proved_cell(metric, point.proved)
    return cell + "*" * (cell != NO_PROOF and not point.beats_guessing)


def metric_table(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[list[str]]:
    """The header, and a row for each metric."""
    titles = metric_titles(request, result, dataset)
    table = [metric_header(on_rows(request), titles)]
    for name, title in titles.items():
        limits = getattr(result.metrics, name)
        figures = (metric_cell(name, each) for each in (limits.clean, limits.shown))
        last = result.curve[-1].metrics.get(name) if result.curve else None
        proved = point_cell(name, last) if last else proved_cell(name, limits.proved)
        table.append([title, *figures, proved])
    return table if result.method == "proof" else [row[:-1] for row in table]


def harm_table(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[list[str]]:
    """Likewise, of what a gate's attacks did."""
    rows = [
        [metric_title(one.metric, one, dataset, request.model), share(one.clean), share(one.shown)]
        for one in result.harm
    ]
    return [metric_header(on_rows(request))[:-1], *rows]


def chance_table(
    request: BreakdownRequest | GuaranteeRequest,
    result: BreakdownResult | GuaranteeResult,
    dataset: Dataset | None,
) -> list[list[str]]:
    """Likewise, of the random draws and the other seeds. Empty if there are neither."""
    drawn = result.random.metrics if result.random else {}
    seeded = result.seed_spread.metrics if result.seed_spread else {}
    asker = getattr(request, "criterion", request)
    whose = getattr(asker, "class_value", None)
    is_named = whose is not None or dataset is None or dataset.positive_named
    header = ["random: median", "random: worst"] * bool(drawn) + ["by seed"] * bool(seeded)
    table = [[on_rows(request), *header]]
    for name, metric in METRICS.items():
        cells = [metric_cell(name, each) for _, each in drawn.get(name, ())]
        if name in seeded:
            low, high = (metric_cell(name, each) for _, each in seeded[name])
            cells.append(low if low == high else f"{low.removesuffix('%')}–{high}")
        if cells and (is_named or not metric.of_one_class):
            table.append([metric_title(name, asker, dataset, request.model), *cells])
    return table if header else []


def draws_of(random: RandomDraws, n_groups: int | None) -> str:
    bad = counted(random.rows, "bad group" if n_groups else "bad row")
    return f"{counted(random.draws, 'draw')} of {bad}"


def chance_notes(result: BreakdownResult | GuaranteeResult) -> list[str]:
    """What those columns hold."""
    notes = []
    if (random := result.random) and random.metrics:
        failed = f", of which {random.failed:,} gave no model" * bool(random.failed)
        notes.append(f"Random: {draws_of(random, result.n_groups)}{failed}.")
    if result.seed_spread:
        notes.append(
            f"By seed: the range over {result.seed_spread.seeds:,} seeds with no bad rows. A fall "
            "within it is noise."
        )
    return notes


def _rounded(value: float, rounding: str) -> str:
    return number(rounded(value, rounding, 3))


def proved_range(low: float | None, high: float | None) -> str:
    if low is None:
        return NO_PROOF if high is None else f"at most {_rounded(high, ROUND_CEILING)}"
    if high is None:
        return f"at least {_rounded(low, ROUND_FLOOR)}"
    return f"{_rounded(low, ROUND_FLOOR)} to {_rounded(high, ROUND_CEILING)}"


def proved_ceiling(high: float | None) -> str:
    return NO_PROOF if high is None else _rounded(high, ROUND_CEILING)


def p_value_table(coefficients: Sequence[CoefficientLimits]) -> list[list[str]]:
    """The header, and a row for each that has a test. Empty if none has."""
    rows = [
        [each.feature, p_cell(p.clean), p_cell(p.shown_high), proved_ceiling(p.proved_high)]
        for each in coefficients
        if (p := each.p_value)
    ]
    return [["feature", "clean", "shown to reach", "proved at most"], *rows] if rows else []


def sign_status(limits: CoefficientLimits) -> str:
    if not limits.value:
        return "none"
    if (limits.proved_low or 0) > 0 or (limits.proved_high or 0) < 0:
        return "holds"
    return "can change" if limits.shown_low <= 0 <= limits.shown_high else "not known"


def coefficient_rows(coefficients: Sequence[CoefficientLimits]) -> list[list[str]]:
    def short(value: float) -> str:
        return number(float(f"{value:.3g}"))

    return [
        [
            each.feature,
            short(each.value),
            f"{short(each.shown_low)} to {short(each.shown_high)}",
            proved_range(each.proved_low, each.proved_high),
            sign_status(each),
        ]
        for each in coefficients
    ]


def by_weight(result: GuaranteeResult) -> list[CoefficientLimits]:
    """The coefficients that the model leans on most come first. A class's bear its name."""
    fit = result.fit
    weights = fit.standardized_coefficients or [*chain(*fit.standardized_class_coefficients or ())]
    named = (
        each.model_copy(update={"feature": f"{each.class_value}: {each.feature}"})
        if each.class_value is not None
        else each
        for each in result.coefficients
    )
    # The limits may leave out empty columns, so the two lists agree only in what is not 0.
    nonzero = filter(None, weights)
    pairs = [(next(nonzero, each.value) if each.value else 0.0, each) for each in named]
    return [each for _, each in sorted(pairs, key=lambda pair: -abs(pair[0]))]


def turn_sentence(result: GuaranteeResult) -> str:
    """Empty for a model that has no direction."""
    if (angle := result.angle_degrees).shown is None:
        return ""
    what = "A boundary between two classes" if result.fit.classes else "The model's direction"
    shown = f"{what} was shown to turn by {angle.shown:.3g}°"
    if angle.proved is None or angle.proved >= 180:
        return f"{shown}. No limit on the turn is proved."
    if result.fit.classes:
        return f"{shown}, and none can turn by over {_rounded(angle.proved, ROUND_CEILING)}°."
    return f"{shown}, and is proved to turn by at most {_rounded(angle.proved, ROUND_CEILING)}°."


def predictions_sentence(result: GuaranteeResult) -> str:
    counts = result.predictions
    assert counts is not None
    if result.method == "refits":
        return (
            f"Of {counted(counts.n, 'prediction')}, each against its own worst bad rows: "
            f"{counts.changed:,} shown to change. The others may change too."
        )
    return (
        f"Of {counted(counts.n, 'prediction')}, each against its own worst bad rows: "
        f"{counts.proved:,} proved not to change, {counts.changed:,} shown to change, and "
        f"{counts.unknown:,} not known."
    )


def signs_sentence(coefficients: Sequence[CoefficientLimits]) -> str:
    holding = sum(sign_status(each) == "holds" for each in coefficients)
    changing = [clipped(each.feature) for each in coefficients if sign_status(each) == "can change"]
    total = counted(len(coefficients), "coefficient")
    proved = f"The sign is proved to hold for {holding:,} of {total}."
    return f"{proved} It was shown to change for {joined(changing)}." if changing else proved


def notable_candidates(request: HardenRequest, result: HardenResult) -> list[Candidate]:
    """The frontier, the user's own and the best few, by cross-validated quality."""
    kept = [
        each
        for place, each in enumerate(result.candidates)
        if each.on_frontier or each.own or place < _FEWEST_SHOWN
    ]
    return sorted(kept, key=lambda each: getattr(each, request.quality()), reverse=True)


def candidates_title(shown: Sequence[Candidate], result: HardenResult) -> str:
    return (
        f"The best trade-offs and your own model: {len(shown)} of {len(result.candidates)} judged"
    )


def candidate_header(request: HardenRequest) -> list[str]:
    verdict = "training verdict" if request.test_dataset_id else "verdict"
    floors = ["proved (clean)", "balanced (clean)"]
    own = [METRICS[name].title for name in _own_metric(request)]
    return [
        "model",
        "accuracy",
        "balanced",
        *own,
        *(["safe", verdict] if request.criterion else floors),
    ]


def _own_metric(request: HardenRequest) -> list[str]:
    """The criterion's, if that needs a column."""
    shown = ("accuracy", "balanced_accuracy", "agreement")
    return [name for name in metrics_asked(request) if name not in shown]


def candidate_rows(request: HardenRequest, candidates: Sequence[Candidate]) -> list[list[str]]:
    return [
        [
            "CHOICE: " * each.chosen
            + "yours: " * each.own
            + "over the cost: " * (not each.is_within(request.max_cost))
            + weighted_name(each.model),
            share(each.cv_accuracy),
            share(each.cv_balanced_accuracy),
            *(
                "–" if each.cv_metric is None else figure(name, each.cv_metric)
                for name in _own_metric(request)
            ),
            *_proofs(each),
        ]
        for each in candidates
    ]


def _proofs(candidate: Candidate) -> list[str]:
    if candidate.guarantee is not None:
        return [
            f"{proved_cell(name, floor.proved)} ({share(floor.clean)})"
            for name, floor in candidate.guarantee
        ]
    assert candidate.bracket is not None
    return [f"{candidate.proved():,}", _verdict(candidate)]


def _verdict(judged: Judged) -> str:
    upper = judged.bracket and judged.bracket.rows_upper
    return (
        f"fail at {upper:,}"
        if judged.verdict == "fail" and upper is not None
        else f"{judged.verdict}"
    )


def how_judged(request: HardenRequest, dataset: Dataset | None) -> str:
    names = ["Accuracy", "balanced accuracy", *(METRICS[n].title for n in _own_metric(request))]
    proofs = (
        "The proved figures are floors on the training rows, with each model's clean figure there."
        if request.criterion is None
        else f"“Safe” counts the bad {unit(request.contamination)}s that are proved not to "
        f"break it. {broken_in(request, dataset)}"
    )
    return (
        f"{joined(names)} are cross-validated on the training rows. {proofs} "
        f"{threat_meaning(request.contamination)}"
    )


def floor_rows(test: Judged) -> list[list[str]]:
    return [
        [
            name.replace("_", " "),
            share(floor.clean),
            "–" if floor.shown is None else share(floor.shown),
            proved_cell(name, floor.proved),
        ]
        for name, floor in test.guarantee or ()
        if floor is not None
    ]


def verdicts_on_test(result: HardenResult) -> list[list[str]]:
    """A header and a row for each model that was gated there, or nothing."""
    kept = any(each.own and each.chosen for each in result.candidates)
    judged = {"the choice": result.test, "yours": result.own_test}
    rows = [
        [name, f"{max(each.bracket.rows_lower - 1, 0):,}", _verdict(each)]
        for name, each in ({"yours, the choice": result.test} if kept else judged).items()
        if each and each.bracket
    ]
    return [["the gate on the test rows", "safe", "verdict"], *rows] if rows else []


def short_python(result: HardenResult, most: int) -> str:
    """The line that constructs the choice, with `...` for constants that make it too long."""
    assert result.python is not None and result.model is not None
    if len(result.python) <= most:
        return result.python
    return re.sub(r"(standardize|transform)=\{.*?\}", r"\1=...", result.python)
