"""The report of a `pab` job."""

from matplotlib.axes import Axes

from breakdown.api_schemas.classes import class_sizes
from breakdown.api_schemas.criteria import is_right_angle
from breakdown.api_schemas.kinds.pab import PabCurve, PabRequest, PabResult
from breakdown.api_schemas.scenarios import OutlierPerturbation
from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Folded, Grid, Plots, Section, Text
from breakdown.reports.drawing import Plot, label, legend, percent_ticks, plain_ticks, series_style
from breakdown.reports.refits import failed_trainings
from breakdown.reports.sections import plain_print
from breakdown.reports.wording import (
    THREATS,
    broken_meaning,
    distinct_labels,
    measured_on,
    model_words,
    number,
    share,
)
from breakdown.results.sentences import distinct_names
from breakdown.results.study_sentences import level_words
from breakdown.wording import counted

_REFERENCE = "The reference is the fit on clean rows, or a simulation's true direction."
_MEASURES = {
    "pab": ("Proportion of angular breakdown", "refits broken", "Bands: 95% Wilson intervals."),
    "test_error": ("Error", "mean error on clean rows", "Bands: ± 1.96 standard errors."),
    "angle_degrees": ("Angle to the reference", "mean angle, degrees", _REFERENCE),
    "norm": ("Norm of the fit", "mean norm", "It can stay bounded while the model breaks."),
}
_NO_PROOF = "These shares are measured on refits, and prove nothing."
_NOT_PROMISED = (
    "A level at which no refit broke is not safe: other bad rows may break the model far sooner. "
    "To look for those, ask how many bad rows break it.",
    "More refits, or levels in between, may show it breaking at a lower level.",
)


def body(request: PabRequest, result: PabResult, subject: Subject) -> Body:
    names = distinct_names([curve.model for curve in result.curves])
    header = [
        _level_name(request),
        "broken",
        "95% interval",
        f"{_judged_on(request)} error",
        "angle",
    ]
    tables = []
    for name, curve in zip(names, result.curves, strict=True):
        rows = [
            [
                _level(request, point.level),
                share(point.pab),
                f"{point.pab_low:.0%}–{point.pab_high:.0%}",
                share(point.test_error),
                "–" if point.angle_degrees is None else f"{point.angle_degrees:.0f}°",
            ]
            for point in curve.points
        ]
        width = len(header) - (curve not in _having(result, "angle_degrees"))
        tables.append(Folded(name, [Grid(header[:width], [row[:width] for row in rows])]))
    fitted = "the whole table"
    if not request.whole_table:
        classes = len(class_sizes(subject.dataset)) if subject.dataset else 2
        fitted = f"samples of {counted(classes * (request.train_per_class or 0), 'row')}"
    where = f"on the {_judged_on(request)} rows"
    return Body(
        f"How often refits on {fitted} break",
        [
            Text(f"{broken_meaning(request.criterion, subject.dataset, where)} {_NO_PROOF}"),
            _onsets(request, result, names),
            Plots([curve_plot(request, result, key) for key in _MEASURES if _having(result, key)]),
        ],
        [
            *plain_print(_tested(request, subject), _NOT_PROMISED),
            Section("The numbers", tables),
            failed_trainings(result.failed_trainings, subject.dataset),
        ],
    )


def _having(result: PabResult, measure: str) -> list[PabCurve]:
    """A model that is only refitted has no angle and no norm."""
    return [curve for curve in result.curves if getattr(curve.points[0], measure) is not None]


def _judged_on(request: PabRequest) -> str:
    return "training" if request.whole_table and not request.test_dataset_id else "test"


def _onsets(request: PabRequest, result: PabResult, names: list[str]) -> Grid:
    rows = []
    for name, curve in zip(names, result.curves, strict=True):
        first = curve.first_broken()
        whole = [p.level for p in curve.points if first is None or p.level < first.level]
        start = [_level(request, first.level), share(first.pab)] if first else ["–", "–"]
        rows.append([name, _level(request, max(whole)) if whole else "–", *start])
    header = ["model", "none broke up to", "starts to break at", "refits broken there"]
    return Grid(header, rows, f"By the {_level_name(request)}.")


def _tested(request: PabRequest, subject: Subject) -> list[str]:
    assert request.models and request.perturbation
    measured = "Metrics are taken on clean rows that the refit never saw."
    if request.whole_table or request.test_dataset_id:
        measured = measured_on(request.test_dataset_id, subject.test_dataset)
    return [
        *map(model_words, request.models),
        f"The bad rows: up to {level_words(request, max(request.perturbation.levels))}.",
        measured,
    ]


def _level(request: PabRequest, level: float) -> str:
    in_shares = getattr(request.perturbation, "unit", None) == "fraction"
    return f"{100 * level:.6g}%" if in_shares else number(level)


def curve_plot(request: PabRequest, result: PabResult, measure: str) -> Plot:
    title, unit, note = _MEASURES[measure]
    if measure == "pab" and not is_right_angle(request.criterion):
        title = "Proportion of refits broken"
    if measure == "test_error":
        title = f"{_judged_on(request).capitalize()} error"
    names = distinct_labels(distinct_names([curve.model for curve in result.curves]), 44)
    levels = sorted(point.level for point in result.curves[0].points)
    steps = [level for level in levels if level > 0]

    def draw(axes: Axes) -> None:
        for place, (name, curve) in enumerate(zip(names, result.curves, strict=True)):
            if curve not in _having(result, measure):
                continue
            points, style = sorted(curve.points, key=lambda p: p.level), series_style(place)
            axes.plot(levels, [getattr(p, measure) for p in points], **style, label=name)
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
    what = "labels flipped"
    if perturbation.type == "adversarial":
        threat = THREATS[perturbation.contamination]
        what = f"rows {threat.verb} by an attack" if threat.changes_row_count else "rows attacked"
    if perturbation.by is not None:
        what = f"bad groups of {label(perturbation.by, 16)}"
    return f"share of {what}" if perturbation.unit == "fraction" else f"number of {what}"
