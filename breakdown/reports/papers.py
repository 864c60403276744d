"""The jobs behind both papers' figures, and those figures drawn from their results."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.pab import PabRequest, PabResult
from breakdown.api_schemas.kinds.prediction_map import PredictionMapResult
from breakdown.api_schemas.kinds.stability import StabilityResult
from breakdown.reports.drawing import GREY, Plot, legend, save_sheet, series_style
from breakdown.reports.kinds.pab import curve_plot
from breakdown.reports.kinds.prediction_map import area_plot, draw_sample
from breakdown.reports.kinds.stability import error_plot, pattern_plot
from breakdown.reports.wording import class_names
from breakdown.results.sentences import short_name

_TOY_OUTLIERS = (90, 180, 240)
_CURVE_FIGURES = {"example1": 2, "example2": 4, "example3": 5, "example4": 6, "wdbc": 7}


def requests(replications: int | None) -> list[dict[str, Any]]:
    """`replications` None is each paper's own number."""
    repeated = {} if replications is None else {"replications": replications}
    return [
        *(
            {"name": name, "kind": "pab", "scenario": name, **repeated}
            for name in ("toy", *_CURVE_FIGURES)
        ),
        *(
            {
                "name": f"toy-{distance}",
                "kind": "prediction_map",
                "scenario": "toy",
                "added_points": [{"features": [-distance, 0], "label": "1"}],
            }
            for distance in _TOY_OUTLIERS
        ),
        {"name": "table1", "kind": "stability", "scenario": "table1", **repeated},
        {"name": "student_t", "kind": "prediction_map", "scenario": "student_t", "resolution": 121},
    ]


def draw_figures(jobs: Mapping[str, Job], folder: Path) -> None:
    """`jobs` have succeeded, and go by their names."""
    for name, (plots, columns) in (_angular(jobs) | _depth(jobs)).items():
        save_sheet(plots, folder / f"{name}.png", columns)


def _angular(jobs: Mapping[str, Job]) -> dict[str, tuple[list[Plot], int]]:
    def curves(scenario: str, *measures: str) -> list[Plot]:
        request, result = jobs[scenario].request, jobs[scenario].result
        assert isinstance(request, PabRequest) and isinstance(result, PabResult)
        return [curve_plot(request, result, measure) for measure in measures]

    toys = [_boundaries(jobs[f"toy-{_TOY_OUTLIERS[0]}"], None)]
    toys += [_boundaries(jobs[f"toy-{distance}"], distance) for distance in _TOY_OUTLIERS]
    return {
        "angular-figure1": (toys, 2),
        "angular-figure3": (curves("example1", "norm"), 1),
        **{
            f"angular-figure{figure}": (curves(scenario, "test_error", "pab"), 2)
            for scenario, figure in _CURVE_FIGURES.items()
        },
    }


def _boundaries(job: Job, distance: int | None) -> Plot:
    result = job.result
    assert isinstance(result, PredictionMapResult)

    def draw(axes: Axes) -> None:
        draw_sample(axes, result, class_names(None), len(result.sample))
        axes.axvline(0, color=GREY, lw=1, label="Bayes")
        for place, areas in enumerate(result.maps):
            style = series_style(place + 2)
            colour, dashes = style["color"], style["linestyle"]
            scores = areas.clean_scores if distance is None else areas.contaminated_scores
            axes.contour(result.x, result.y, scores, [0], colors=colour, linestyles=[dashes])
            axes.plot([], [], color=colour, linestyle=dashes, label=short_name(areas.model))
        legend(axes)

    return Plot("No outlier" if distance is None else f"One outlier at x1 = −{distance}", draw)


def _depth(jobs: Mapping[str, Job]) -> dict[str, tuple[list[Plot], int]]:
    table, maps = jobs["table1"].result, jobs["student_t"].result
    assert isinstance(table, StabilityResult) and isinstance(maps, PredictionMapResult)

    def areas(kernel: str) -> list[Plot]:
        return [
            replace(
                area_plot(
                    maps, entry, f"C = {entry.model.C:g}", class_names(None), contaminated=added
                ),
                height_inches=2.6,
            )
            for added in (False, True)
            for entry in maps.maps
            if entry.model.kernel and entry.model.kernel.type == kernel
        ]

    four_classes = table.experiments[-1]
    return {
        "depth-figure2": ([pattern_plot(four_classes)], 1),
        "depth-figure3": (
            [error_plot(four_classes, m) for m in ("training_error", "test_error")],
            2,
        ),
        "depth-figure4": (areas("gaussian"), 3),
        "depth-figure5": (areas("linear"), 3),
    }
