"""The report of a `prediction_map` job."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from breakdown.api_schemas.kinds.prediction_map import (
    MapPoint,
    PredictionMap,
    PredictionMapRequest,
    PredictionMapResult,
)
from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Grid, Plots, Section, Text
from breakdown.reports.drawing import CLASS_STYLES, INK, PALE_BLUE, Plot, label, legend
from breakdown.reports.sections import plain_print
from breakdown.reports.wording import class_names, model_words, number, share
from breakdown.results.sentences import distinct_names
from breakdown.wording import joined

_MOST_MARKS = 6000  # In all the plots together, which keeps the page small.
_SHADES = ListedColormap(["white", PALE_BLUE])
_NOT_PROMISED = (
    "Nothing is proved: other added rows may do more, and a model of all the columns may behave "
    "otherwise."
)


def body(request: PredictionMapRequest, result: PredictionMapResult, subject: Subject) -> Body:
    names, classes = distinct_names([m.model for m in result.maps]), class_names(subject.dataset)
    changes = [
        [name, share(m.changed_share), share(m.changed_rows_share), f"{m.angle_degrees:.1f}°"]
        for name, m in zip(names, result.maps, strict=True)
    ]
    added = [[classes[point.positive], number(point.x), number(point.y)] for point in result.added]
    plots = [
        area_plot(result, areas, name, classes, contaminated=contaminated)
        for name, areas in zip(names, result.maps, strict=True)
        for contaminated in (False, True)
    ]
    shading = (
        f"A model predicts {classes[True]} in the shaded area. Added rows are large and outlined; "
        "one that lies outside a plot is drawn at its edge."
    )
    tested = [
        *(model_words(areas.model) for areas in result.maps),
        f"Each model saw only {joined(result.features)}, and was trained without the added rows "
        "and with them. Its turn is the angle between the two fits.",
    ]
    return Body(
        "What a few added rows do to the predictions",
        [Grid(["model", "area changed", "rows changed", "turn"], changes)],
        [
            Section("The added rows", [Grid(["label", *result.features], added, most=20)]),
            Section("Prediction areas", [Text(shading), Plots(plots)]),
            *plain_print(tested, [_NOT_PROMISED]),
        ],
    )


def area_plot(
    result: PredictionMapResult,
    areas: PredictionMap,
    name: str,
    classes: dict[bool, str],
    *,
    contaminated: bool,
) -> Plot:
    scores = np.array(areas.contaminated_scores if contaminated else areas.clean_scores)
    most = _MOST_MARKS // (2 * len(result.maps))

    def draw(axes: Axes) -> None:
        # Scores are interpolated before they are coloured, so the edge is smooth, and the image's
        # size does not depend on how ragged the areas are.
        half_x, half_y = (result.x[1] - result.x[0]) / 2, (result.y[1] - result.y[0]) / 2
        left, right, bottom, top = result.x[0], result.x[-1], result.y[0], result.y[-1]
        axes.imshow(
            scores / (np.abs(scores).max() or 1),
            _SHADES,
            aspect="auto",
            interpolation="bilinear",
            interpolation_stage="data",
            vmin=-1,
            vmax=1 + 1e-9,  # A score of 0 is negative.
            origin="lower",
            extent=(left - half_x, right + half_x, bottom - half_y, top + half_y),
        )
        draw_sample(axes, result, classes, most)
        if contaminated:
            _draw_added(axes, result, most // 4)
        legend(axes)

    state = "rows added" if contaminated else "clean"
    return Plot(f"{name}: {state}", draw, height_inches=3.2)


def draw_sample(
    axes: Axes, result: PredictionMapResult, classes: dict[bool, str], most: int
) -> None:
    sample = _thinned(result.sample, most)
    for positive, style in CLASS_STYLES.items():
        rows = [point for point in sample if point.positive == positive]
        x, y = [point.x for point in rows], [point.y for point in rows]
        axes.plot(x, y, **style, ms=3.2, alpha=0.7, mew=0, label=label(classes[positive], 21))
    axes.set(xlim=(result.x[0], result.x[-1]), ylim=(result.y[0], result.y[-1]))
    axes.set(xlabel=label(result.features[0]), ylabel=label(result.features[1]))
    axes.locator_params(nbins=5)


def _thinned(sample: list[MapPoint], most: int) -> list[MapPoint]:
    """The outermost rows are all kept, since each can shape an area of its own."""
    if len(sample) <= most:
        return sample
    places = np.array([(point.x, point.y) for point in sample])
    offsets = (places - places.mean(axis=0)) / np.where(places.std(axis=0), places.std(axis=0), 1)
    order = np.argsort(-np.hypot(*offsets.T))
    inner = np.linspace(most // 4, len(sample) - 1, most - most // 4).astype(int)
    return [sample[at] for at in (*order[: most // 4], *order[inner])]


def _draw_added(axes: Axes, result: PredictionMapResult, most: int) -> None:
    for positive, style in CLASS_STYLES.items():
        rows = [point for point in result.added if point.positive == positive][:most]
        x = np.clip([point.x for point in rows], result.x[0], result.x[-1])
        y = np.clip([point.y for point in rows], result.y[0], result.y[-1])
        if rows:
            axes.plot(x, y, **style, ms=10, mec=INK, mew=1.5, clip_on=False, zorder=4)
