"""The report of an `influence` job."""

from matplotlib.axes import Axes

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.influence import InfluenceRequest, InfluenceResult
from breakdown.reports import Subject
from breakdown.reports.blocks import Block, Body, Grid, Plots, Section
from breakdown.reports.drawing import GREY, ORANGE, Plot, label, legend, percent_ticks, series_style
from breakdown.reports.sections import plain_print
from breakdown.reports.wording import (
    counted_in,
    model_words,
    row_heading,
    row_names,
    threat_meaning,
)
from breakdown.results.sentences import full_name
from breakdown.wording import listed

_TURN = "Its turn is the angle between its coefficients on the clean rows and those of a refit."
_TURN_OF_PAIRS = (
    "Each pair of classes has a boundary, and the model's turn is the widest angle between one of "
    "those on the clean rows and the same one in a refit."
)
_NOT_PROMISED = (
    "Nothing here is proved: each figure comes from a refit, and worse rows may exist. For a "
    "proof, ask how many bad rows break the model.",
    "An influential row need not be a wrong one.",
)


def body(request: InfluenceRequest, result: InfluenceResult, subject: Subject) -> Body:
    plots = [maxbias_plot(request, result), damage_plot(request, result)]
    if result.points:
        plots.append(_added_plot(result, joined=request.added_points is None))
    assert request.contamination is not None
    tested = [
        f"{model_words(request.model, subject.own_estimator)} "
        f"{_TURN_OF_PAIRS if result.fit.classes else _TURN}",
        f"The bad rows of the attacks: {threat_meaning(request.contamination)}",
    ]
    return Body(
        f"Influence: {full_name(request.model)}",
        [],
        [
            Section("The most influential rows", [rows_table(result, subject.dataset)]),
            Section("Like rows that matter only together", groups_table(result, subject.dataset)),
            Section("Plots", [Plots(plots)]),
            *plain_print(tested, _NOT_PROMISED),
        ],
    )


def rows_table(result: InfluenceResult, dataset: Dataset | None) -> Grid:
    header = [row_heading(dataset, result.row_ids is not None), "label", "turn without it"]
    rows = [
        [row.row_id or str(row.row_index), row.label, f"{row.angle_degrees:.3g}°"]
        for row in result.rows
    ]
    if result.fit.classes:
        header.append("of the boundary between")
        for cells, row in zip(rows, result.rows, strict=True):
            cells.append(listed(row.turned_pair or []))
    what = "one copy of that row" if dataset and dataset.count_column else "that row"
    return Grid(header, rows, f"Each turn is measured by a refit without {what}.")


def groups_table(result: InfluenceResult, dataset: Dataset | None) -> list[Block]:
    heading = row_heading(dataset, result.row_ids is not None)
    rows = [
        [
            listed(row_names(group.row_indices, group.row_ids, group.counts), 12),
            group.label,
            f"{group.angle_degrees:.3g}°",
            f"{group.alone_degrees:.3g}°",
        ]
        for group in result.groups
    ]
    note = "Leaving out one of them changes little, so the list above understates them."
    return [Grid([heading, "label", "turn without all", "without one"], rows, note)] * bool(rows)


def maxbias_plot(request: InfluenceRequest, result: InfluenceResult) -> Plot:
    def draw(axes: Axes) -> None:
        rows, angles = [p.rows for p in result.maxbias], [p.angle_degrees for p in result.maxbias]
        axes.plot(rows, angles, "o-", color=ORANGE, label="largest turn found")
        axes.axhline(90, color=GREY, linestyle="--", label="broken")
        axes.set(xlabel=_bad_rows(request), ylabel="degrees", ylim=(0, max(90, *angles) * 1.08))
        axes.locator_params(axis="x", integer=True, nbins=6)
        legend(axes)

    note = "Each point is an attack that was refitted. A better attack may turn the model further."
    return Plot("Maxbias curve (a lower bound)", draw, note)


def damage_plot(request: InfluenceRequest, result: InfluenceResult) -> Plot:
    def draw(axes: Axes) -> None:
        rows, errors = [p.rows for p in result.maxbias], [p.clean_error for p in result.maxbias]
        axes.plot(rows, errors, "o-", color=ORANGE, label="attacked model")
        assert result.fit.training_error is not None
        axes.axhline(result.fit.training_error, color=GREY, linestyle="--", label="clean model")
        axes.set(xlabel=_bad_rows(request), ylabel="error on the clean training rows")
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="x", integer=True, nbins=6)
        percent_ticks(axes.yaxis)
        legend(axes)

    return Plot("Error under the same attacks", draw, "They aim at the angle, not at the error.")


def _bad_rows(request: InfluenceRequest) -> str:
    assert request.contamination is not None
    return label(counted_in(request.contamination))


def _added_plot(result: InfluenceResult, joined: bool) -> Plot:
    points = sorted(result.points, key=lambda point: point.distance)
    series = {
        "sensitivity curve": [(p.distance, p.sensitivity_curve.angular) for p in points],
        "influence function": [
            (p.distance, p.influence_function.angular) for p in points if p.influence_function
        ],
    }

    def draw(axes: Axes) -> None:
        for place, (name, pairs) in enumerate(series.items()):
            if pairs:
                style = series_style(place, joined=joined)
                axes.plot(*zip(*pairs, strict=True), **style, label=name)
        axes.set(xlabel="its distance from the mean row", ylabel="angular influence")
        axes.set_ylim(bottom=0)
        legend(axes)

    note = (
        "The sensitivity curve comes from refits. The influence function is a first-order rate, "
        "which holds the scaling, the class weights and λ as they are."
    )
    return Plot("The effect of one added row", draw, note)
