"""The report of a `breakdown` job."""

from breakdown.api_schemas.criteria import MetricCriterion, PredictionCriterion, is_right_angle
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane
from breakdown.reports import Subject, terms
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
from breakdown.reports.bracket import Bar, bracket_plot
from breakdown.reports.classes import LEAD, boundary_plot, several_classes
from breakdown.reports.drawing import Plot
from breakdown.reports.fits import coefficient_plot, fit_table
from breakdown.reports.plane import plane_plot
from breakdown.reports.witnesses import (
    NOT_SUSPECTS,
    SEPARATED,
    bad_row_blocks,
    resolved_model,
    small_print,
)
from breakdown.reports.wording import (
    THREATS,
    bad_rows,
    class_names,
    feature_names,
    number,
    proved_safe,
    rows_of,
    share,
)
from breakdown.results.model_names import full_name
from breakdown.results.sentences import on_rows, stopped_early

_HARDEN = "Search λ, class weights, the loss and ρ for a model that passes, with a harden job."
_ONLY_THE_CRITERION = "Only what “broken” means above is watched. Anything else may change sooner."
_OR_NO_FIT = " So is one that has no fit at all."
_ONLY_TO_THE_VERDICT = (
    "A gate searches only until its verdict is known. Ask again with no share to survive, and "
    "less may be left unknown."
)


def body(request: BreakdownRequest, result: BreakdownResult, subject: Subject) -> Body:
    assert request.contamination is not None
    threat, dataset = request.contamination.type, subject.dataset
    advice = [
        Folded(idea.message, [request_block(idea.request)]) for idea in result.recommendations
    ]
    if result.harden_request is not None:
        advice.append(Folded(_HARDEN, [request_block(result.harden_request)]))
    bar = bracket_plot(
        "The fewest bad rows that break the model",
        [Bar.of(result)],
        f"{THREATS[threat]}, {'added to' if threat == 'insert' else 'of'} {result.n_rows:,}",
        tolerated=result.rows_tolerated,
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
    decisive = terms.asks_for_no_harm(request)
    return Body(
        f"Breakdown under {THREATS[threat]}: {full_name(request.model)}",
        [
            Text(terms.broken_in(request, dataset) + _OR_NO_FIT * separated),
            *[Text(terms.NO_HARM)] * decisive,
            *(harm if decisive else []),
            *([] if result.rows_upper == 0 else [Plots([bar])]),
            Findings(_claims(result)),
            *_criterion_values(request, result, dataset),
        ],
        [
            Section("What the tolerated rows can still do", [] if decisive else harm),
            *_small_print(request, result, subject),
            Section(rows_title, witness_rows(result, dataset)),
            Section("Plots", [Plots(plots)] if plots else []),
            Section("What to try", advice),
            resolved_model(request.model, result.model),
            Section("Details", _details(result)),
        ],
        result.verdict,
        result.verdict_reason,
    )


def _stopped(result: BreakdownResult) -> bool:
    return stopped_early(result.verdict, result.rows_lower, result.rows_upper)


def _claims(result: BreakdownResult) -> list[Finding]:
    n, safe, witness = result.n_rows, proved_safe(result), result.witness
    if result.rows_upper == 0:
        return [Finding("shown", "0 rows", "are needed: the fit on the clean rows is broken.")]
    why = (
        "The verdict needed no proof."
        if _stopped(result)
        else "Not even one bad row is proved safe."
    )
    no_more = f" No more is proved. {result.no_proof_reason}" if result.no_proof_reason else ""
    claims = [
        Finding(
            "proved", f"Up to {rows_of(safe, n)}", f"cannot break it, whichever they are.{no_more}"
        )
        if safe
        else Finding("proved", "Nothing", result.no_proof_reason or why)
    ]
    if result.rows_estimate is not None:
        figure = f"About {rows_of(result.rows_estimate, n)}"
        claims.append(Finding("estimated", figure, "may break it. This is not a guarantee."))
    if witness is None or result.rows_upper is None:
        meaning = "No set of rows was found that breaks it. That does not prove that there is none."
        return [*claims, Finding("shown", "Nothing", meaning)]
    check = "That is proved too" if witness.proved else "Retraining confirms it"
    check = "The classes are then separated, so there is no fit" if witness.separated else check
    meaning = (
        f"{'breaks' if result.rows_upper == 1 else 'break'} it: the witness, listed below. {check}."
    )
    return [*claims, Finding("shown", rows_of(result.rows_upper, n), meaning)]


def _criterion_values(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[Block]:
    if result.criterion_values is None or is_right_angle(request.criterion):
        return []
    header = ["", "clean", "limit", "with the bad rows shown"]
    row = terms.watched(request, result.criterion_values, dataset)
    width = 4 if result.rows_upper and result.witness and not result.witness.separated else 3
    scored = isinstance(request.criterion, PredictionCriterion)
    note = f"A score above 0 predicts {class_names(dataset)[True]}." if scored else ""
    note = LEAD if scored and result.fit.classes else note
    return [Grid(header[:width], [row[:width]], note)]


def _harm(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> list[Block]:
    assert request.contamination is not None
    if not result.harm:
        return []
    threat = request.contamination.type
    titles = [terms.metric_title(harm.metric, harm.class_value, dataset) for harm in result.harm]
    harms = [*zip(titles, result.harm, strict=True)]
    intro = (
        f"Each metric was attacked with up to {bad_rows(result.rows_tolerated or 0, threat)}, and "
        "the model retrained. Worse rows may exist: these figures are no floor."
    )
    rows = [[title, share(harm.clean), share(harm.shown)] for title, harm in harms]
    folded = [
        Folded(f"The rows behind the {title}", blocks)
        for title, harm in harms
        if (blocks := bad_row_blocks(harm.bad_rows, dataset))
    ]
    return [Text(intro), Grid([on_rows(request), "clean", "shown to fall to"], rows), *folded]


def _small_print(
    request: BreakdownRequest, result: BreakdownResult, subject: Subject
) -> list[Section]:
    assert request.contamination is not None
    tested = terms.what_was_tested(
        request.model, request.contamination, result.radius, subject.own_estimator
    )
    tested += several_classes(request.model, result.fit)
    limits = [terms.ONLY_THE_TURN if is_right_angle(request.criterion) else _ONLY_THE_CRITERION]
    if terms.asks_for_no_harm(request) and result.harm:
        limits = [terms.ONLY_ATTACKED]
    if isinstance(request.criterion, MetricCriterion) or result.harm:
        tested.append(terms.measured_on(request.test_dataset_id, subject.test_dataset))
    return small_print(tested, result.assumptions, limits)


def witness_rows(result: BreakdownResult, dataset: Dataset | None) -> list[Block]:
    witness = result.witness
    if witness is None or not (rows := bad_row_blocks(witness, dataset)):
        return []
    turn = f"turns by {witness.angle_degrees:.1f}°" if witness.fit.norm else "becomes constant"
    effect = (
        f"With the bad rows below, the retrained model {turn}, and its error on the clean "
        f"training rows goes from {share(result.fit.training_error)} to "
        f"{share(witness.clean_error)}."
    )
    return [Text(f"{SEPARATED if witness.separated else effect} {NOT_SUSPECTS}"), *rows]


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
        watched = getattr(request.criterion, "feature", None)
        plots.append(coefficient_plot({"clean": clean, "broken": broken}, names, watched))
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
