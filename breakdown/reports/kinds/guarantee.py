"""The report of a `guarantee` job. In its plots, what is shown lies inside what is proved."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    GuaranteeRequest,
    GuaranteeResult,
    Scores,
)
from breakdown.api_schemas.metrics import METRICS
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
from breakdown.reports.coefficient_plots import coefficient_plots
from breakdown.reports.coefficients import guarantee_curves
from breakdown.reports.curve_plot import curve_plot
from breakdown.reports.curves import Curve, curve_of, curves_of, how_to_read
from breakdown.reports.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    Plot,
    legend,
    percent_ticks,
)
from breakdown.reports.kinds.regression import SEPARATELY, curve_tables
from breakdown.reports.refits import chance_blocks, failed_trainings, random_findings
from breakdown.reports.sections import (
    LEAD,
    NOT_WRONG,
    SEPARATED,
    bad_row_blocks,
    fit_table,
    how_to_verify,
    name_rows,
    resolved_model,
    several_classes,
    small_print,
)
from breakdown.reports.tables import (
    COEFFICIENT_HEADER,
    by_weight,
    coefficient_rows,
    metric_notes,
    metric_table,
    metric_titles,
    p_value_table,
    predictions_sentence,
    proved_range,
    signs_sentence,
    turn_sentence,
)
from breakdown.reports.wording import (
    class_names,
    coefficient_units,
    counted_in,
    measured_on,
    metric_cell,
    number,
    proved_cell,
    row_heading,
    share,
    table_line,
    unless_in,
    what_was_tested,
)
from breakdown.results.guarantee_sentences import leading_metrics
from breakdown.results.phrases import bad_rows, on_rows, units
from breakdown.results.sentences import full_name
from breakdown.wording import capitalized, counted

_MOST_LISTED_ROWS = 30
_PROVED_MEANS = "Proved means that no choice of bad rows can do worse. "
_SHOWN_MEANS = (
    "Shown means that particular bad rows were found, and the model retrained on them did that "
    "badly."
)
_MOST_COEFFICIENTS, _FEWEST_SCORES, _MOST_SCORES = 12, 30, 90
_STATUS_STYLES = {
    "proved": ("cannot change", "o", BLUE, BLUE),
    "unknown": ("not known", "s", GREY, "white"),
    "changed": ("shown to change", "X", ORANGE, ORANGE),
}


def body(request: GuaranteeRequest, result: GuaranteeResult, subject: Subject) -> Body:
    threat, dataset = request.contamination, subject.dataset
    header, *figures = metric_table(request, result, dataset)
    curves = curves_of(request, result, dataset) if result.rows else []
    seeded = result.seed_spread.metrics if result.seed_spread else {}
    plots = [curve_plot(each, counted_in(threat), seeded.get(each.metric)) for each in curves]
    return Body(
        f"What {bad_rows(result.rows, threat, result.n_groups)} can do: {full_name(request.model)}",
        [
            *([Plots(plots)] if plots else []),
            Text(_PROVED_MEANS * (result.method == "proof") + _SHOWN_MEANS),
            Grid(header, figures, " ".join(metric_notes(request, result, dataset))),
            Findings(_claims(request, result, dataset)),
            *chance_blocks(request, result, dataset),
        ],
        [
            Section(
                "The curve in numbers", _curve_tables(curves, result) if result.curve[1:] else []
            ),
            *small_print(
                _tested(request, result, subject), result.assumptions, [SEPARATELY], result.method
            ),
            Section("The rows behind each figure", _witnesses(request, result, dataset)),
            Section("Predictions", _predictions(result, subject)),
            Section("Coefficients and direction", _coefficients(request, result)),
            failed_trainings(result.failed_trainings, dataset),
            resolved_model(request.model, result.model),
            Section("Details", [Folded("The fitted model", [fit_table({"clean": result.fit})])]),
            how_to_verify(subject),
        ],
    )


def _claims(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[Finding]:
    """Of the metric that the summary leads with."""
    if not result.rows:
        return []
    metric, rows = leading_metrics(request, result)[0], on_rows(request)
    curve = curve_of(metric, request, result, dataset)
    title, figure = capitalized(METRICS[metric].title), curve.points[result.rows].shown
    if most := max(curve.proved, default=0):
        bad = bad_rows(most, request.contamination, result.n_groups, "any ")
        bound = f"{title} of {curve.side} {proved_cell(metric, curve.proved[most])}"
        proved = Finding("proved", bound, f"{rows}, with {bad}.")
    else:
        reason = unless_in(result.summary, result.no_proof_reason)
        reason = reason or "What is proved is no better than guessing."
        proved = Finding("proved", f"No useful bound on {METRICS[metric].title}", reason)
    verb, how = "stays at", f"{rows}, with every bad row that was tried."
    if figure != curve.clean:
        verb = "rises to" if METRICS[metric].lower_is_better else "falls to"
        how = f"from {metric_cell(metric, curve.clean)} {rows}, with the worst bad rows found."
    return [
        *[proved] * curve.sought_proof,
        Finding("shown", f"{title} {verb} {metric_cell(metric, figure)}", how),
        *random_findings(result, metric, title),
    ]


def _curve_tables(curves: Sequence[Curve], result: GuaranteeResult) -> list[Block]:
    grids = [
        Grid(rows[0], rows[1:], caption=capitalized(c.title)) for c in curves if (rows := c.table())
    ]
    return [Text(how_to_read(result)), *grids]


def _tested(request: GuaranteeRequest, result: GuaranteeResult, subject: Subject) -> list[str]:
    threat, total = request.contamination, result.n_groups or result.n_rows
    how_many = (
        f"How many: up to {result.rows:,}, in a table of {units(total, threat)} "
        f"({share(result.rows / total)})."
    )
    if (suspect := result.n_suspect_rows) is not None:
        how_many += (
            f" Of its {counted(result.n_rows, 'row')}, {suspect:,} can go bad and "
            f"{result.n_rows - suspect:,} are trusted."
        )
    training = table_line(subject.dataset) if subject.dataset else "it has since been deleted"
    test_id = f" Its id is {request.test_dataset_id}." * bool(request.test_dataset_id)
    return [
        *what_was_tested(request.model, threat, result.radius, subject.own_estimator),
        *several_classes(request.model, result.fit),
        how_many,
        f"The training table: {training}. Its id is {request.dataset_id}.",
        measured_on(request.test_dataset_id, subject.test_dataset) + test_id,
        " ".join(METRICS[name].definition() for name, limits in result.metrics or () if limits),
    ]


def _witnesses(
    request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset | None
) -> list[Block]:
    """Those of the summary's metrics stand open, since a printout drops what is folded."""
    witnesses = result.witnesses or {"accuracy": result.witness}
    titles, leading = metric_titles(request, result, dataset), leading_metrics(request, result)
    blocks: list[Block] = []
    for name in dict.fromkeys([*leading, *titles]):
        if name not in witnesses or not (rows := bad_row_blocks(witnesses[name], dataset)):
            continue
        shown = metric_cell(name, getattr(result.metrics, name).shown)
        effect = f"With the bad rows below, {titles[name]} {on_rows(request)} is {shown}."
        effect = SEPARATED if witnesses[name].separated else effect
        effect += f" The job's rows.csv{f'?of={name}' * (name != 'accuracy')} lists them all."
        own: list[Block] = [Text(effect), *rows]
        is_open = name in leading or not result.witnesses
        blocks.append(Folded(capitalized(titles[name]), own, is_open))
    return [Text(NOT_WRONG), *blocks] if blocks else []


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


def _coefficients(request: GuaranteeRequest, result: GuaranteeResult) -> list[Block]:
    blocks: list[Block] = [Text(turn)] if (turn := turn_sentence(result)) else []
    ranked = by_weight(result)
    if nonzero := [each for each in ranked if each.value]:
        blocks.append(Plots([coefficients_plot(nonzero)]))
    if ranked:
        rows = coefficient_rows(ranked)
        grid = Grid(COEFFICIENT_HEADER, rows, f"{coefficient_units(request.model).capitalize()}.")
        blocks += [Text(signs_sentence(ranked)), Folded("Each coefficient", [grid])]
    if tests := p_value_table(ranked):
        blocks.append(Folded("Each p-value", [Grid(tests[0], tests[1:])]))
    if request.features and (curves := guarantee_curves(request, result)):
        blocks += [Plots(coefficient_plots(curve)) for curve in curves]
        blocks.append(Folded("Those curves in numbers", curve_tables(curves)))
    return blocks


def _ranges(lows: Sequence[float | None], highs: Sequence[float | None]) -> Floats:
    """An end that is not proved is infinite, so its bar runs off the plot."""
    ends = np.array([lows, highs], float).T
    return np.where(np.isnan(ends), [-np.inf, np.inf], ends)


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
