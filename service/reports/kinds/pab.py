"""The report of a `pab` job."""

from matplotlib.axes import Axes

from api_schemas.kinds.pab import PabRequest, PabResult
from api_schemas.perturbations import OutlierPerturbation
from service.reports import Subject
from service.reports.blocks import Body, Folded, Plots, Section, Table, Text
from service.reports.drawing import Plot, label, legend, percent_ticks, plain_ticks, series_style
from service.reports.wording import BROKEN, distinct_names, number, share

_MEASURES = {
    "pab": ("Proportion of angular breakdown", "refits broken", "Bands: 95% Wilson intervals."),
    "test_error": ("Test error", "mean error on clean rows", "Bands: ± 1.96 standard errors."),
    "angle_degrees": ("Angle to the reference", "mean angle, degrees", ""),
    "norm": ("Norm of the fit", "mean norm", "It can stay bounded while the model breaks."),
}


def body(request: PabRequest, result: PabResult, subject: Subject) -> Body:
    names = distinct_names([curve.model for curve in result.curves])
    header = [_level_name(request), "broken", "95% interval", "test error", "angle"]
    tables = []
    for name, curve in zip(names, result.curves, strict=True):
        rows = [
            [
                number(point.level),
                share(point.pab),
                f"{point.pab_low:.0%}–{point.pab_high:.0%}",
                share(point.test_error),
                f"{point.angle_degrees:.0f}°",
            ]
            for point in curve.points
        ]
        tables.append(Folded(name, [Table(header, rows)]))
    return Body(
        "How often the models break",
        [Text(f"{BROKEN} These shares are measured on random draws, and prove nothing.")],
        [
            Section("Plots", [Plots([curve_plot(request, result, key) for key in _MEASURES])]),
            Section("The numbers", tables),
        ],
    )


def curve_plot(request: PabRequest, result: PabResult, measure: str) -> Plot:
    title, unit, note = _MEASURES[measure]
    names = distinct_names([curve.model for curve in result.curves])
    levels = sorted(point.level for point in result.curves[0].points)
    steps = [level for level in levels if level > 0]

    def draw(axes: Axes) -> None:
        for place, (name, curve) in enumerate(zip(names, result.curves, strict=True)):
            points, style = sorted(curve.points, key=lambda p: p.level), series_style(place)
            axes.plot(levels, [getattr(p, measure) for p in points], **style, label=label(name, 44))
            if measure in ("pab", "test_error"):
                low = [getattr(point, f"{measure}_low") for point in points]
                high = [getattr(point, f"{measure}_high") for point in points]
                axes.fill_between(levels, low, high, color=style["color"], alpha=0.13, lw=0)
                percent_ticks(axes.yaxis)
        if steps and steps[-1] >= 200 * steps[0]:
            axes.set_xscale("symlog", linthresh=steps[0], linscale=0.6)
            plain_ticks(axes.xaxis)
        elif getattr(request.perturbation, "unit", None) == "fraction":
            percent_ticks(axes.xaxis)
        axes.set(xlabel=_level_name(request), ylabel=unit)
        axes.set_ylim((-0.03, 1.03) if measure == "pab" else (0, 1.05 * axes.get_ylim()[1]))
        legend(axes)

    return Plot(title, draw, note)


def _level_name(request: PabRequest) -> str:
    perturbation = request.perturbation
    assert perturbation is not None
    if isinstance(perturbation, OutlierPerturbation):
        return "outlier's severity"
    what = "labels flipped" if perturbation.type == "label_flip" else "rows attacked"
    return f"share of {what}" if perturbation.unit == "fraction" else what
