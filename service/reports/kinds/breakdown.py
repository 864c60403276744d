"""The report of a `breakdown` job."""

from collections import defaultdict

from api_schemas.datasets import Dataset
from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult, Plane, Witness
from service.reports import Subject
from service.reports.blocks import (
    Block,
    Body,
    Claim,
    Claims,
    Folded,
    Plots,
    RowNames,
    Section,
    Table,
    Text,
    request_block,
)
from service.reports.bracket import Bar, bracket_plot
from service.reports.drawing import Plot
from service.reports.fits import coefficient_plot, fit_table
from service.reports.plane import plane_plot
from service.reports.wording import (
    THREATS,
    class_names,
    feature_names,
    full_name,
    number,
    proved_safe,
    row_heading,
    rows_of,
    share,
    terms_of,
)
from service.tables.wording import counted


def body(request: BreakdownRequest, result: BreakdownResult, subject: Subject) -> Body:
    assert request.contamination is not None
    threat = request.contamination.type
    advice = [
        Folded(idea.message, [request_block(idea.request)]) for idea in result.recommendations
    ]
    return Body(
        f"Breakdown under {THREATS[threat]}: {full_name(request.model)}",
        [Plots([_bar_plot(request, result)]), Claims(_claims(result))],
        [
            Section("The rows responsible", witness_rows(result, subject.dataset)),
            Section("Plots", [Plots(plots)] if (plots := _witness_plots(result, subject)) else []),
            Section("What to try", advice),
            Section("Details", _details(result)),
        ],
        result.verdict,
        result.verdict_reason,
    )


def _bar_plot(request: BreakdownRequest, result: BreakdownResult) -> Plot:
    assert request.contamination is not None
    threat = request.contamination.type
    return bracket_plot(
        "The fewest bad rows that break the model",
        [Bar.of(result)],
        f"{THREATS[threat]}, of {result.n_rows:,}",
        tolerated=result.rows_tolerated,
        note=terms_of(request),
    )


def _claims(result: BreakdownResult) -> list[Claim]:
    n, safe, witness = result.n_rows, proved_safe(result), result.witness
    claims = [
        Claim("proved", f"Up to {rows_of(safe, n)}", "cannot break it, whichever they are.")
        if safe
        else Claim("proved", "Nothing", "Not even one bad row is proved safe.")
    ]
    if result.rows_estimate is not None:
        figure = f"About {rows_of(result.rows_estimate, n)}"
        claims.append(Claim("estimated", figure, "may break it. This is not a guarantee."))
    if witness is None or result.rows_upper is None:
        return [*claims, Claim("shown", "Nothing", "No set of rows was found that breaks it.")]
    check = "Duality proves the refit broken" if witness.proved else "A refit confirms it"
    meaning = f"{'breaks' if result.rows_upper == 1 else 'break'} it. {check}."
    return [*claims, Claim("shown", rows_of(result.rows_upper, n), meaning)]


def witness_rows(result: BreakdownResult, dataset: Dataset | None) -> list[Block]:
    witness = result.witness
    if witness is None or not witness.replacements:
        return []
    turn = f"turns by {witness.angle_degrees:.1f}°" if witness.fit.norm else "becomes constant"
    effect = (
        f"With the rows below corrupted, the retrained model {turn}, and its error on the clean "
        f"rows goes from {share(result.fit.training_error)} to {share(witness.clean_error)}. "
        "These rows are not suspects: they are where corruption would hurt. The job's "
        "witness.csv is the corrupted table."
    )
    return [Text(effect), *_row_groups(witness, dataset)]


def _row_groups(witness: Witness, dataset: Dataset | None) -> list[Block]:
    groups: dict[tuple[bool, str], list[str | int]] = defaultdict(list)
    for change in witness.replacements:
        groups[change.features is None, change.label] += change.row_ids or change.row_indices
    heading = row_heading(dataset, witness.replacements[0].row_ids is not None)
    return [
        RowNames(
            f"{counted(len(names), 'row')} given {'' if flipped else 'new features and '}the "
            f"label “{label}”, by {heading}:",
            names,
        )
        for (flipped, label), names in groups.items()
    ]


def _witness_plots(result: BreakdownResult, subject: Subject) -> list[Plot]:
    plots = []
    if subject.plane is not None:
        plane = Plane.model_validate_json(subject.plane)
        plots.append(plane_plot(plane, class_names(subject.dataset)))
    clean = result.fit.standardized_coefficients
    if clean and result.witness and (broken := result.witness.fit.standardized_coefficients):
        names = feature_names(subject.dataset, len(clean))
        plots.append(coefficient_plot({"clean": clean, "broken": broken}, names))
    return plots


def _details(result: BreakdownResult) -> list[Block]:
    gap = result.gap
    figures = {
        "least objective found within 90°": gap.plus,
        "least objective found at 90° or more": gap.minus,
        "their gap (an estimate)": gap.value,
        "the gap is proved to be at least": gap.certified,
        "the paper's lower bound, in rows (not proved)": result.paper_lower_bound,
        "the paper's upper bound, in rows (not shown)": result.paper_upper_bound,
        "radius of the bad rows": result.radius,
    }
    fits = {"clean fit": result.fit, "best broken model, clean rows": result.minus_fit}
    if result.witness:
        fits["refit, corrupted rows"] = result.witness.fit
    rows = [[name, number(value)] for name, value in figures.items() if value is not None]
    return [
        Folded("The gap and the paper's bounds", [Table(["quantity", "value"], rows)]),
        Folded("The fitted models", [fit_table(fits)]),
    ]
