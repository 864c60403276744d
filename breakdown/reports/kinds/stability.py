"""The report of a `stability` job."""

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.kinds.stability import (
    ErrorSpread,
    StabilityExperiment,
    StabilityRequest,
    StabilityResult,
)
from breakdown.reports import Subject
from breakdown.reports.blocks import Block, Body, Grid, Plots, Section
from breakdown.reports.drawing import Plot, label, legend, percent_ticks, series_style
from breakdown.reports.sections import plain_print
from breakdown.reports.wording import share

_BACKDROP = "#c4cad1"
_NOT_PROMISED = (
    "The spread comes from the choice of rows alone. No row was corrupted, neither model was "
    "tuned, and nothing is proved."
)


def body(request: StabilityRequest, result: StabilityResult, subject: Subject) -> Body:
    plots = [
        error_plot(experiment, measure)
        for experiment in result.experiments
        for measure in ("training_error", "test_error")
    ]
    if (last := result.experiments[-1]).sample:
        plots.append(pattern_plot(last))
    missed = [
        [missing.label, _name(experiment), entry.classifier.upper(), f"{missing.replications:,}"]
        for experiment in result.experiments
        for entry in experiment.classifiers
        for missing in entry.never_predicted
    ]
    header = ["class", "experiment", "classifier", f"splits, of {result.replications:,}"]
    never: list[Block] = [Grid(header, missed)] if missed else []
    return Body(
        "Stability of an SVM and QDA over random splits",
        [error_table(result)],
        [
            Section("Classes never predicted", never),
            Section("Plots", [Plots(plots)]),
            *plain_print(_tested(request), [_NOT_PROMISED]),
        ],
    )


def _tested(request: StabilityRequest) -> list[str]:
    return [
        f"The models: a support vector machine (SVM) with a Gaussian kernel, C = {request.C:g} and "
        f"γ = {request.gamma:.3g}, and quadratic discriminant analysis (QDA).",
        f"Each split drew {request.rows:,} rows, tested both models on "
        f"{share(request.test_fraction)} of them, and trained on the rest, standardised.",
    ]


def error_table(result: StabilityResult) -> Grid:
    printed = result.experiments[0].classifiers[0].paper_test_error is not None
    header = ["experiment", "classifier", "training error", "test error"]
    rows = [
        [
            _name(experiment),
            entry.classifier.upper(),
            _spread(entry.training_error),
            _spread(entry.test_error),
            *(
                [f"{entry.paper_training_error:.3f} / {entry.paper_test_error:.3f}"]
                if printed
                else []
            ),
        ]
        for experiment in result.experiments
        for entry in experiment.classifiers
    ]
    note = f"Means of {result.replications:,} splits, with standard deviations in brackets."
    return Grid(header + ["the paper's"] * printed, rows, note)


def _spread(errors: ErrorSpread) -> str:
    return f"{errors.mean:.3f} ({errors.sd:.3f})"


def _name(experiment: StabilityExperiment) -> str:
    return experiment.name.replace("_", ", ")


def error_plot(experiment: StabilityExperiment, measure: str) -> Plot:
    values = {c.classifier.upper(): getattr(c, measure).values for c in experiment.classifiers}
    edges = np.linspace(0, 1.05 * max(0.02, *map(max, values.values())), 31)

    def draw(axes: Axes) -> None:
        for place, (name, errors) in enumerate(values.items()):
            colour, counts = series_style(place)["color"], np.histogram(errors, edges)[0]
            hatch = "////" if place else None
            axes.stairs(counts, edges, fill=not place, color=colour, hatch=hatch, label=name)
        axes.set(xlabel=measure.replace("_", " "), ylabel="splits")
        axes.locator_params(axis="y", integer=True)
        axes.locator_params(axis="x", nbins=5)
        percent_ticks(axes.xaxis)
        legend(axes)

    return Plot(f"{measure.replace('_', ' ').capitalize()}: {_name(experiment)}", draw, "", 2.2)


def pattern_plot(experiment: StabilityExperiment) -> Plot:
    def draw(axes: Axes) -> None:
        for place, name in enumerate(sorted(experiment.classes, key=lambda c: c == "complement")):
            rows = [point for point in experiment.sample[:2000] if point.label == name]
            style = series_style(place, joined=False)
            if name == "complement":
                style.update(color=_BACKDROP, zorder=1)
            axes.plot([p.x for p in rows], [p.y for p in rows], **style, mew=0, label=label(name))
        axes.set(xlabel="x1", ylabel="x2", aspect="equal")
        axes.locator_params(nbins=5)
        legend(axes)

    return Plot("The simulated classes", draw, height_inches=3.6)
