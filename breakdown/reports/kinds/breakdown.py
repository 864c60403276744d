"""The report of a `breakdown` job, with the two boundaries drawn in the plane that they span."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.contamination import Threat
from breakdown.api_schemas.criteria import MetricCriterion, PredictionCriterion, is_right_angle
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import (
    Boundary,
    BreakdownRequest,
    BreakdownResult,
    Plane,
    PlanePoint,
)
from breakdown.api_schemas.metrics import MetricName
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
    request_block,
)
from breakdown.reports.drawing import CLASS_STYLES, INK, Bar, Plot, bracket_plot, label, legend
from breakdown.reports.refits import chance_blocks, failed_trainings, random_findings
from breakdown.reports.sections import (
    LEAD,
    NOT_WRONG,
    SEPARATED,
    bad_row_blocks,
    boundary_plot,
    coefficient_plot,
    fit_table,
    how_to_verify,
    resolved_model,
    several_classes,
    small_print,
)
from breakdown.reports.tables import harm_table
from breakdown.reports.wording import (
    NO_HARM,
    ONLY_ATTACKED,
    ONLY_THE_TURN,
    THREATS,
    asks_about_the_turn,
    asks_for_no_harm,
    broken_in,
    class_names,
    counted_in,
    feature_names,
    measured_on,
    metric_title,
    no_estimate,
    number,
    proved_safe,
    rows_of,
    rows_of_harm,
    share,
    unless_in,
    watched,
    what_was_tested,
)
from breakdown.results.phrases import bad_rows, bad_sets, suspects, unit
from breakdown.results.sentences import full_name, stopped_early
from breakdown.wording import counted

_HARDEN = "Search for a model that passes, with a harden job."
ONLY_THE_CRITERION = "Only what “broken” means above is watched. Anything else may change sooner."
_OR_NO_FIT = " So is one that has no fit at all."
_ONLY_TO_THE_VERDICT = (
    "A gate searches only until its verdict is known. Ask again with no share to survive, and "
    "less may be left unknown."
)
_FILES = "The job's rows.csv lists them all, and its witness.csv is the corrupted table."
_MOST_ADDED = 100
_WIDENING = 2.5


def body(request: BreakdownRequest, result: BreakdownResult, subject: Subject) -> Body:
    assert request.contamination is not None
    asked, threat, dataset = request.contamination, request.contamination.traits, subject.dataset
    advice = [
        Folded(idea.message, [request_block(idea.request)]) for idea in result.recommendations
    ]
    if result.harden_request is not None:
        advice.append(Folded(_HARDEN, [request_block(result.harden_request)]))
    bar = bracket_plot(
        f"The fewest bad {unit(asked)}s that break the model",
        [Bar.of(result)],
        f"{label(counted_in(asked))}, {'added to' if threat.adds_rows else 'of'} "
        f"{result.n_groups or result.n_rows:,}",
        tolerated=result.rows_tolerated,
        words=("proved safe" * (result.method == "proof"), "shown to break"),
        note=_ONLY_TO_THE_VERDICT * _stopped(result),
    )
    separated = result.witness is not None and result.witness.separated
    beyond_gate = result.verdict is not None and (result.rows_upper or 0) > (
        result.rows_tolerated or 0
    )
    rows_title = "What it would take to break it" if beyond_gate else "The rows that break it"
    plots = _witness_plots(request, result, subject)
    harm = _harm(request, result, dataset)
    # Where harm can decide the verdict, it stands before the bracket, which may look safe.
    decisive = asks_for_no_harm(request)
    under = bad_sets(asked) if asked.by else threat.name + suspects(asked)
    return Body(
        f"Breakdown under {under}: {full_name(request.model)}",
        [
            Text(broken_in(request, dataset) + _OR_NO_FIT * separated),
            *[Text(NO_HARM)] * decisive,
            *(harm if decisive else []),
            *([] if result.rows_upper == 0 else [Plots([bar])]),
            Findings([*bracket_claims(result, asked), *_at_random(request, result, dataset)]),
            *_criterion_values(request, result, dataset),
            *(harm if request.refitted else []),
            *chance_blocks(request, result, dataset),
        ],
        [
            Section(
                "What the tolerated rows can still do", [] if decisive or request.refitted else harm
            ),
            *_small_print(request, result, subject),
            Section(rows_title, witness_rows(result, dataset)),
            failed_trainings(result.failed_trainings, dataset),
            Section("Plots", [Plots(plots)] if plots else []),
            Section("What to try", advice),
            resolved_model(request.model, result.model),
            Section("Details", _details(result)),
            how_to_verify(subject),
        ],
        result.verdict,
        result.verdict_reason,
    )


def _stopped(result: BreakdownResult) -> bool:
    stopped = stopped_early(result.verdict, result.rows_lower, result.rows_upper)
    return stopped and result.method == "proof" and not _survives_all(result)


def _survives_all(result: BreakdownResult) -> bool:
    """Whether more are proved safe than can go bad."""
    return any(
        result.rows_lower > most for most in (result.n_suspect_rows, result.n_groups) if most
    )


def bracket_claims(result: BreakdownResult, asked: Threat) -> list[Finding]:
    sizes, safe, witness = (result.n_rows, result.n_groups), proved_safe(result), result.witness
    if result.rows_upper == 0:
        return [Finding("shown", "0 rows", "are needed: the fit on the clean rows is broken.")]
    why = (
        "The verdict needed no proof."
        if _stopped(result)
        else f"Not even one bad {unit(asked)} is proved safe."
    )
    reason = unless_in(result.summary, result.no_proof_reason)
    no_more = f" No more is proved. {reason}" if reason else ""
    among = f", if only rows{suspects(asked)} go bad" * asked.trusts_rows
    claims = [
        Finding(
            "proved",
            f"Up to {rows_of(safe, *sizes)}",
            f"cannot break it, whichever they are{among}.{no_more}",
        )
        if safe
        else Finding("proved", "Nothing", reason or why)
    ]
    claims = claims if result.method == "proof" else []
    if _survives_all(result):
        return claims
    if result.rows_estimate is not None:
        figure = f"About {rows_of(result.rows_estimate, *sizes)}"
        claims.append(Finding("estimated", figure, "may break it. This is not a guarantee."))
    if witness is None or result.rows_upper is None:
        meaning = "No set of rows was found that breaks it. That alone does not rule one out."
        return [*claims, Finding("shown", "Nothing", meaning)]
    check = "That is proved too" if witness.proved else "Retraining confirms it"
    check = f"With them, {lost}" if (lost := no_estimate(witness)) else check
    meaning = (
        f"{'breaks' if result.rows_upper == 1 else 'break'} it: the witness, listed below. {check}."
    )
    return [*claims, Finding("shown", rows_of(result.rows_upper, *sizes), meaning)]


def _at_random(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[Finding]:
    metric: MetricName = getattr(request.criterion, "metric", "accuracy")
    title = metric_title(metric, request.criterion, dataset, request.model)
    return random_findings(result, metric, title)


def _criterion_values(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[Block]:
    if result.criterion_values is None or is_right_angle(request.criterion):
        return []
    header = ["", "clean", "limit", "with the bad rows shown"]
    row = watched(request, result.criterion_values, dataset)
    width = 4 if result.rows_upper and result.witness and not result.witness.separated else 3
    scored = isinstance(request.criterion, PredictionCriterion)
    cut = f"{result.criterion_values.limit:.4g}"
    note = f"A score above {cut} predicts {class_names(dataset)[True]}." if scored else ""
    note = LEAD if scored and result.fit.classes else note
    return [Grid(header[:width], [row[:width]], note)]


def _harm(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[Block]:
    assert request.contamination is not None
    if not result.harm:
        return []
    header, *rows = harm_table(request, result, dataset)
    attack = bad_rows(rows_of_harm(result), request.contamination, lead="up to ")
    intro = (
        f"Each metric was attacked with {attack}, and the model retrained. Worse rows may exist: "
        "these figures are no floor."
    )
    folded = [
        Folded(f"The rows behind the {title}", blocks)
        for (title, *_), harm in zip(rows, result.harm, strict=True)
        if (blocks := bad_row_blocks(harm.bad_rows, dataset))
    ]
    return [Text(intro), Grid(header, rows), *folded]


def _small_print(
    request: BreakdownRequest, result: BreakdownResult, subject: Subject
) -> list[Section]:
    assert request.contamination is not None
    tested = what_was_tested(
        request.model, request.contamination, result.radius, subject.own_estimator
    )
    tested += several_classes(request.model, result.fit)
    limits = [ONLY_THE_TURN if asks_about_the_turn(request) else ONLY_THE_CRITERION]
    if asks_for_no_harm(request) and result.harm:
        limits = [ONLY_ATTACKED]
    if isinstance(request.criterion, MetricCriterion) or result.harm or request.refitted:
        tested.append(measured_on(request.test_dataset_id, subject.test_dataset))
    return small_print(tested, result.assumptions, limits, result.method)


def witness_rows(result: BreakdownResult, dataset: Dataset | None) -> list[Block]:
    witness = result.witness
    if witness is None or not (rows := bad_row_blocks(witness, dataset)):
        return []
    turn = "the retrained model's"
    if witness.angle_degrees is not None:
        how = f"turns by {witness.angle_degrees:.1f}°" if witness.fit.norm else "becomes constant"
        turn = f"the retrained model {how}, and its"
    effect = (
        f"With the bad rows below, {turn} error on the clean training rows goes from "
        f"{share(result.fit.training_error)} to {share(witness.clean_error)}."
    )
    return [Text(f"{SEPARATED if witness.separated else effect} {NOT_WRONG} {_FILES}"), *rows]


def _witness_plots(
    request: BreakdownRequest, result: BreakdownResult, subject: Subject
) -> list[Plot]:
    assert request.contamination is not None
    witness, plots = result.witness, []
    if witness is None or witness.separated or result.rows_upper == 0:
        return []
    if subject.plane is not None:
        plane = Plane.model_validate_json(subject.plane)
        plots.append(plane_plot(plane, class_names(subject.dataset), request.contamination.type))
    clean, broken = (fit.standardized_coefficients for fit in (result.fit, witness.fit))
    if clean and broken:
        names = feature_names(subject.dataset, len(clean))
        feature = getattr(request.criterion, "feature", None)
        plots.append(coefficient_plot({"clean": clean, "broken": broken}, names, feature))
    if result.weakest_pair and (each := result.fit.class_coefficients):
        names = feature_names(subject.dataset, len(each[0]))
        plots.append(boundary_plot(result.fit, witness.fit, result.weakest_pair, names))
    return plots


def _details(result: BreakdownResult) -> list[Block]:
    figures: dict[str, float | None] = (
        {}
        if (gap := result.gap) is None
        else {
            "least objective found within 90°": gap.plus,
            "least objective found at 90° or more": gap.minus,
            "their gap (an estimate)": gap.value,
            "the gap is proved to be at least": gap.certified,
        }
    )
    figures |= {
        "the paper's lower bound, in rows (not proved)": result.paper_lower_bound,
        "the paper's upper bound, in rows (not shown)": result.paper_upper_bound,
    }
    fits = {"clean fit": result.fit}
    if result.minus_fit:
        fits["best broken model, clean rows"] = result.minus_fit
    if result.witness and not result.witness.separated:
        fits["refit, corrupted rows"] = result.witness.fit
    rows = [[name, number(value)] for name, value in figures.items() if value is not None]
    bounds = [Folded("The gap and the paper's bounds", [Grid(["quantity", "value"], rows)])]
    return [*(bounds if rows else []), Folded("The fitted models", [fit_table(fits)])]


class _Window:
    """A square around most rows, widened for a boundary or a witness that is not far outside."""

    def __init__(self, plane: Plane) -> None:
        rows = np.array([(p.x, p.y) for p in plane.points if p.role != "added"])
        low, high = np.quantile(rows, [0.01, 0.99], axis=0)
        self._span(low, high)
        wanted = [np.array([p.x, p.y]) for p in plane.points if p.role == "added"]
        wanted += [self.foot(line) for line in (plane.clean, plane.broken) if _slopes(line).any()]
        near = [point for point in wanted if self.reach(point) <= _WIDENING]
        self._span(np.min([low, *near], axis=0), np.max([high, *near], axis=0))

    def _span(self, low: np.ndarray, high: np.ndarray) -> None:
        self.centre, self.half = (low + high) / 2, 0.6 * float(np.max(high - low)) or 1.0

    def reach(self, point: np.ndarray) -> float:
        """Above 1 outside the window."""
        return float(np.abs(point - self.centre).max() / self.half)

    def foot(self, line: Boundary) -> np.ndarray:
        """The line's nearest point to the centre."""
        slopes = _slopes(line)
        length = np.hypot(*slopes)
        return self.centre - (line.intercept + slopes @ self.centre) / length * slopes / length


def plane_plot(plane: Plane, classes: dict[bool, str], threat: str = "arbitrary") -> Plot:
    window, words = _Window(plane), THREATS[threat]
    lines = {"clean": plane.clean, "broken": plane.broken}
    drawn = {
        name: line
        for name, line in lines.items()
        if _slopes(line).any() and window.reach(window.foot(line)) < 1
    }
    added = [point for point in plane.points if point.role == "added"]
    notes = [f"Each arrow points to the side where that model predicts {classes[True]}."]
    for name in (name for name in lines if name not in drawn):
        side = classes[bool(lines[name].intercept + _slopes(lines[name]) @ window.centre > 0)]
        where = "here" if _slopes(lines[name]).any() else "everywhere"
        notes.append(f"The {name} model predicts {side} {where}, so it has no line to draw.")
    if far := [p for p in added if window.reach(np.array([p.x, p.y])) > 1]:
        notes.append(
            f"The witness puts {counted(sum(p.count for p in far), 'row')} up to "
            f"{number(max(np.hypot(p.x, p.y) for p in far))} units away (drawn at the edge)."
        )
    notes.append("A large table is sampled, and its most extreme rows may lie outside.")

    def draw(axes: Axes) -> None:
        marked = words.noun if words.removes_rows else "corrupted row"
        _draw_rows(axes, plane.points, classes, marked)
        verb = "added" if words.adds_rows else "moved"
        _draw_added(axes, added[:_MOST_ADDED], window, classes, verb)
        for name, line in drawn.items():
            _draw_boundary(axes, line, window, name)
        (left, bottom), (right, top) = window.centre - window.half, window.centre + window.half
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axes.set(xlabel="along the clean model", ylabel="across it")
        legend(axes)

    return Plot("The clean and the broken boundary", draw, " ".join(notes), height_inches=4.2)


def _slopes(line: Boundary) -> np.ndarray:
    return np.array([line.along, line.across])


def _draw_rows(
    axes: Axes, points: Sequence[PlanePoint], classes: dict[bool, str], ringed: str
) -> None:
    for positive, style in CLASS_STYLES.items():
        rows = [p for p in points if p.role != "added" and p.positive == positive]
        x, y, name = [p.x for p in rows], [p.y for p in rows], label(classes[positive], 21)
        axes.plot(x, y, **style, ms=3.5, alpha=0.55, mew=0, label=name)
    if replaced := [point for point in points if point.role == "replaced"]:
        x, y = [p.x for p in replaced], [p.y for p in replaced]
        axes.plot(x, y, "o", color=INK, mfc="none", ms=6, mew=0.7, label=ringed)


def _draw_added(
    axes: Axes, points: Sequence[PlanePoint], window: _Window, classes: dict[bool, str], verb: str
) -> None:
    for positive, marker in ((True, "*"), (False, "X")):
        places = [np.array([p.x, p.y]) for p in points if p.positive == positive]
        if places:
            inside = [(at - window.centre) / max(window.reach(at) / 0.95, 1) for at in places]
            x, y = (window.centre + inside).T
            colour, size = CLASS_STYLES[positive]["color"], 14 if positive else 11
            name = f"{verb}, as {label(classes[positive], 11)}"
            axes.plot(x, y, marker, color=colour, mec=INK, ms=size, label=name, zorder=4)


def _draw_boundary(axes: Axes, line: Boundary, window: _Window, name: str) -> None:
    normal = _slopes(line) / np.hypot(*_slopes(line))
    foot, along = window.foot(line), np.array([-normal[1], normal[0]]) * window.half
    x, y = np.array([foot - 3 * along, foot + 3 * along]).T
    axes.plot(x, y, "-" if name == "clean" else "--", color=INK, lw=1.8, label=f"{name} model")
    tail = min(foot + 0.6 * along, foot - 0.6 * along, key=window.reach)
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0}
    axes.annotate("", tuple(tail + 0.2 * window.half * normal), tuple(tail), arrowprops=arrow)
