"""The report of a `guarantee` job. In its plots, what is shown lies inside what is proved."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    GuaranteeRequest,
    GuaranteeResult,
    Scores,
)
from breakdown.api_schemas.metrics import METRICS, MetricLimits
from breakdown.arrays import Floats
from breakdown.reports import Subject
from breakdown.reports.blocks import (
    Block,
    Body,
    Finding,
    Findings,
    Folded,
    Grid,
    Plots,
    Section,
    Text,
)
from breakdown.reports.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALE_BLUE,
    PALE_ORANGE,
    Plot,
    label,
    legend,
    percent_ticks,
)
from breakdown.reports.refits import chance_blocks, failed_trainings, random_findings
from breakdown.reports.sections import (
    LEAD,
    NOT_SUSPECTS,
    SEPARATED,
    bad_row_blocks,
    fit_table,
    name_rows,
    resolved_model,
    several_classes,
    small_print,
)
from breakdown.reports.tables import (
    COEFFICIENT_HEADER,
    absent_metrics,
    by_weight,
    coefficient_rows,
    metric_table,
    metric_titles,
    predictions_sentence,
    proved_range,
    signs_sentence,
    turn_sentence,
)
from breakdown.reports.wording import (
    bad_rows,
    class_names,
    floor_share,
    measured_on,
    number,
    row_heading,
    share,
    what_was_tested,
)
from breakdown.results.phrases import on_rows
from breakdown.results.sentences import full_name
from breakdown.wording import counted

_MOST_LISTED_ROWS = 30
_PROVED_MEANS = "Proved means that no choice of bad rows can do worse. "
_SHOWN_MEANS = (
    "Shown means that particular bad rows were found, and the model retrained on them did that "
    "badly."
)
_MOST_COEFFICIENTS, _FEWEST_SCORES, _MOST_SCORES = 12, 30, 90
_SHOWN = {"facecolor": PALE_ORANGE, "edgecolor": ORANGE, "hatch": "///"}
_STATUS_STYLES = {
    "proved": ("cannot change", "o", BLUE, BLUE),
    "unknown": ("not known", "s", GREY, "white"),
    "changed": ("shown to change", "X", ORANGE, ORANGE),
}


def body(request: GuaranteeRequest, result: GuaranteeResult, subject: Subject) -> Body:
    header, *figures = metric_table(request, result, subject.dataset)
    rows, titles = on_rows(request), metric_titles(request, result, subject.dataset)
    meanings = [METRICS[name].definition() for name, limits in result.metrics if limits]
    absent = absent_metrics(request, result, subject.dataset)
    note = " ".join([*meanings, *absent])
    budget = bad_rows(result.rows, request.contamination.type)
    tested = [
        *what_was_tested(
            request.model, request.contamination, result.radius, subject.own_estimator
        ),
        *several_classes(request.model, result.fit),
        f"How many: up to {result.rows:,}, in a table of {counted(result.n_rows, 'row')} "
        f"({share(result.rows / result.n_rows)}).",
        measured_on(request.test_dataset_id, subject.test_dataset),
    ]
    separately = "Each figure is sought on its own. No one set of bad rows need reach them all."
    return Body(
        f"What {budget} can do: {full_name(request.model)}",
        [
            Findings(_claims(result, rows)),
            Plots([metrics_plot(result, titles, rows)]),
            Grid(header, figures, note),
            Text(_PROVED_MEANS * (result.method == "proof") + _SHOWN_MEANS),
            *chance_blocks(request, result, subject.dataset),
        ],
        [
            *small_print(tested, result.assumptions, [separately], result.method),
            Section("Predictions", _predictions(result, subject)),
            Section("Coefficients and direction", _coefficients(result)),
            Section("The rows that hurt accuracy most", _witness(result, subject, rows)),
            failed_trainings(result.failed_trainings, subject.dataset),
            resolved_model(request.model, result.model),
            Section("Details", [Folded("The fitted model", [fit_table({"clean": result.fit})])]),
        ],
    )


def _claims(result: GuaranteeResult, rows: str) -> list[Finding]:
    accuracy = result.metrics.accuracy
    floor, shown = floor_share(accuracy.proved or 0), share(accuracy.shown)
    reason = result.no_proof_reason or "The proved limits on the scores are too wide to give one."
    fall = f"from {share(accuracy.clean)} {rows}, with the worst bad rows that were found."
    proved = (
        Finding("proved", f"Accuracy of at least {floor}", f"{rows}, whichever the bad rows are.")
        if accuracy.proved
        else Finding("proved", "No floor on accuracy", reason)
    )
    return [
        *[proved] * (result.method == "proof"),
        Finding("shown", f"Accuracy falls to {shown}", fall)
        if accuracy.shown < accuracy.clean
        else Finding(
            "shown", f"Accuracy stays at {shown}", f"{rows}, with every bad row that was tried."
        ),
        *random_findings(result.random, "accuracy", "accuracy"),
    ]


def _predictions(result: GuaranteeResult, subject: Subject) -> list[Block]:
    blocks: list[Block] = [Text(predictions_sentence(result))]
    if subject.scores is None:
        return blocks
    scores = Scores.model_validate_json(subject.scores)
    cut = scores.score_threshold
    meaning = f"A score above {cut:.4g} predicts {class_names(subject.dataset)[True]}."
    blocks.append(Plots([scores_plot(scores, LEAD if scores.runner_up else meaning)]))
    listed = ("changed", "unknown") if result.method == "proof" else ("changed",)
    at_risk = [at for at, status in enumerate(scores.status) if status in listed]
    at_risk.sort(key=lambda at: (scores.status[at], abs(scores.scores[at] - cut)))
    rows = [
        [
            str((scores.row_ids or scores.row_indices)[at]),
            number(scores.scores[at]),
            proved_range(scores.proved_low[at], scores.proved_high[at]),
            "can change" if scores.status[at] == "changed" else "not known",
        ]
        for at in at_risk[:_MOST_LISTED_ROWS]
    ]
    if rows:
        name = scores.id_column or row_heading(None, scores.row_ids is not None)
        note = f"{len(rows)} of {len(at_risk):,}. The job's scores.csv has every row."
        width, which = (4, "is not proved") if result.method == "proof" else (2, "was changed")
        header = [name, "clean score", "proved within", "prediction"]
        grid = Grid(header[:width], [row[:width] for row in rows], note)
        blocks.append(Folded(f"The rows whose prediction {which}", [grid]))
    return blocks


def _coefficients(result: GuaranteeResult) -> list[Block]:
    blocks: list[Block] = [Text(turn)] if (turn := turn_sentence(result)) else []
    ranked = by_weight(result)
    if nonzero := [each for each in ranked if each.value]:
        blocks.append(Plots([coefficients_plot(nonzero)]))
    if ranked:
        rows = coefficient_rows(ranked)
        grid = Grid(COEFFICIENT_HEADER, rows, "In the table's units.")
        blocks += [Text(signs_sentence(ranked)), Folded("Each coefficient", [grid])]
    return blocks


def _witness(result: GuaranteeResult, subject: Subject, where: str) -> list[Block]:
    if not (rows := bad_row_blocks(result.witness, subject.dataset)):
        return []
    accuracy = share(result.metrics.accuracy.shown)
    effect = f"With the bad rows below, accuracy {where} is {accuracy}."
    return [Text(f"{SEPARATED if result.witness.separated else effect} {NOT_SUSPECTS}"), *rows]


def _ranges(lows: Sequence[float | None], highs: Sequence[float | None]) -> Floats:
    """An end that is not proved is infinite, so its bar runs off the plot."""
    ends = np.array([lows, highs], float).T
    return np.where(np.isnan(ends), [-np.inf, np.inf], ends)


def metrics_plot(result: GuaranteeResult, titles: dict[str, str], rows: str) -> Plot:
    metrics: list[MetricLimits] = [getattr(result.metrics, name) for name in titles]
    proves, places = result.method == "proof", -np.arange(len(metrics))
    lowest = min((limits.proved or 0) if proves else limits.shown for limits in metrics)
    seeded = [result.seed_spread.metrics[name] for name in titles] if result.seed_spread else []
    lowest = min([lowest, *(ends.low for ends in seeded)])
    start = max(0.0, lowest - max(0.3 * (1 - lowest), 0.02))

    def draw(axes: Axes) -> None:
        for place, (title, limits) in enumerate(zip(titles.values(), metrics, strict=True)):
            stretches: dict[str, tuple[float, float, dict[str, str]]] = {
                "proved to be kept": (0, limits.proved or 0, {"facecolor": BLUE}),
                "not known": (limits.proved or 0, limits.shown, {"facecolor": PALE}),
                "shown to be lost": (limits.shown, limits.clean, _SHOWN),
            }
            for name, (low, high, style) in [*stretches.items()][not proves :]:
                (patch,) = axes.barh(-place, high - low, 0.44, low, linewidth=0)
                patch.update({**style, "label": "" if place else name})
            caption = f"at least {floor_share(limits.proved)}" if limits.proved else "no proof"
            caption = caption if proves else f"{share(limits.shown)} shown"
            axes.text(start, 0.27 - place, f"{label(title, 26)}: {caption}", va="bottom")
        cleans = [limits.clean for limits in metrics]
        axes.plot(cleans, places, "|", color=INK, ms=18, mew=2, label="clean", clip_on=False)
        if result.random and result.random.metrics:
            worst = [result.random.metrics[name].worst for name in titles]
            name = "worst at random"
            axes.plot(worst, places, "D", color=INK, mfc="white", label=name, clip_on=False)
        for place, ends in enumerate(seeded):
            name, y = "" if place else "clean, by seed", [-place - 0.3] * 2
            axes.plot([ends.low, ends.high], y, color=GREY, lw=3, label=name, clip_on=False)
        axes.set(xlim=(start, 1), ylim=(0.6 - len(metrics), 0.7), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        percent_ticks(axes.xaxis)
        legend(axes)

    note = "The true worst case lies in the grey stretch, or at one of its ends."
    note = note if proves else "The true worst case may lie anywhere below what is shown."
    note += " The axis does not start at 0." if start else ""
    return Plot(f"How far each metric can fall {rows}", draw, note, 0.25 + 0.62 * len(metrics))


def coefficients_plot(coefficients: Sequence[CoefficientLimits]) -> Plot:
    """Each over its own size, since the table's units differ from column to column."""
    drawn = coefficients[:_MOST_COEFFICIENTS]
    shown = np.array([[c.shown_low, c.shown_high] for c in drawn])
    proved = _ranges([c.proved_low for c in drawn], [c.proved_high for c in drawn])
    values = np.array([[c.value] for c in drawn])
    shown, proved = np.sort(shown / values), np.sort(proved / values)
    has_proof = np.isfinite(proved).any(axis=1)
    ends = np.concatenate([shown.ravel(), proved[np.isfinite(proved)], [0, 1]])
    left, right = max(ends.min(), -3), min(ends.max(), 5)

    def draw(axes: Axes) -> None:
        places = np.arange(len(drawn))
        layers = (
            ("proved within", places[has_proof], proved, 0.7, PALE_BLUE),
            ("shown to reach", places, shown, 0.3, ORANGE),
        )
        for name, rows, ranges, height, colour in layers:
            low, high = np.clip(ranges[rows], left - 1, right + 1).T
            for patch in axes.barh(rows, high - low, height, low, color=colour)[:1]:
                patch.set_label(name)
        axes.axvline(0, color=INK, lw=1.2, ls="--", label="the sign changes")
        axes.axvline(1, color=INK, lw=0.8, label="clean")
        name_rows(axes, [each.feature for each in drawn])
        margin = 0.05 * (right - left)
        axes.set(xlim=(left - margin, right + margin), xlabel="share of the clean coefficient")
        percent_ticks(axes.xaxis)
        legend(axes)

    note = "The features that the model leans on most, each against its own worst bad rows."
    return Plot("How far each coefficient can move", draw, note, 0.6 + 0.26 * len(drawn))


def scores_plot(scores: Scores, meaning: str) -> Plot:
    values, status, cut = np.array(scores.scores), np.array(scores.status), scores.score_threshold
    wanted = max(_FEWEST_SCORES, 2 * int(np.sum(status != "proved")))
    nearest = np.argsort(np.abs(values - cut), kind="stable")[:wanted]
    ordered = nearest[np.argsort(values[nearest], kind="stable")]
    rows = ordered[np.unique(np.linspace(0, len(ordered) - 1, _MOST_SCORES).round().astype(int))]
    proved = _ranges(scores.proved_low, scores.proved_high)[rows]
    reach = 4 * float(np.abs(values[rows] - cut).max()) or 1.0

    def draw(axes: Axes) -> None:
        axes.use_sticky_edges = False
        places, bounded = np.arange(len(rows)), np.isfinite(proved).any(axis=1)
        lows, highs = np.clip(proved[bounded], cut - 2 * reach, cut + 2 * reach).T
        for patch in axes.bar(places[bounded], highs - lows, 0.8, lows, color=PALE_BLUE)[:1]:
            patch.set_label("proved within")
        for key, (name, marker, edge, face) in _STATUS_STYLES.items():
            if (own := status[rows] == key).any():
                x, y = places[own], values[rows][own]
                axes.plot(x, y, marker, mec=edge, mfc=face, mew=0.7, ms=4, label=name)
        axes.axhline(cut, color=INK, lw=1)
        bottom, top = axes.get_ylim()
        axes.set(xticks=[], xlabel="rows, in order of their clean score", ylabel="score")
        axes.set_ylim(max(bottom, cut - reach), min(top, cut + reach))
        legend(axes)

    which = (
        f"The {len(nearest):,} rows nearest the boundary" if wanted < len(values) else "All rows"
    )
    sampled = f", thinned to {len(rows)}" if len(rows) < len(nearest) else ""
    note = f"{which}{sampled}. {meaning}"
    title = "How far each row's score can move" if np.isfinite(proved).any() else "Each row's score"
    return Plot(title, draw, note)
