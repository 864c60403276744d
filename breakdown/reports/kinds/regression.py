"""The reports of a regression's `breakdown`, `guarantee` and `fit`, led by its coefficients."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from breakdown.api_schemas.coefficients import coefficient_key, p_value_key
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.fit import FitRequest, FitResult
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.api_schemas.models import Fit
from breakdown.api_schemas.witnesses import Witness
from breakdown.reports import Subject
from breakdown.reports.blocks import (
    Block,
    Body,
    Bullets,
    Findings,
    Folded,
    Grid,
    Plots,
    RowNames,
    Section,
    Text,
    request_block,
)
from breakdown.reports.coefficient_plots import coefficient_plots
from breakdown.reports.coefficients import (
    HOW_TO_READ,
    CoefficientCurve,
    bracket_curve,
    estimate_table,
    guarantee_curves,
    model_title,
    specification,
)
from breakdown.reports.kinds.breakdown import ONLY_THE_CRITERION, bracket_claims
from breakdown.reports.sections import (
    NOT_WRONG,
    how_to_verify,
    resolved_model,
    small_print,
    with_groups_and_points,
)
from breakdown.reports.tables import (
    COEFFICIENT_HEADER,
    coefficient_rows,
    p_value_table,
    signs_sentence,
)
from breakdown.reports.wording import (
    broken_in,
    feature_names,
    no_estimate,
    number,
    p_cell,
    row_heading,
    threat_meaning,
    watched,
)
from breakdown.results.phrases import bad_rows, bad_sets
from breakdown.wording import capitalized, clipped, counted

_MOST_OPEN_ROWS = 30
SEPARATELY = "Each figure is sought on its own. No one set of bad rows need reach them all."
_ONLY_A_FIT = "A fit says nothing of what bad rows can do."


def breakdown_body(request: BreakdownRequest, result: BreakdownResult, subject: Subject) -> Body:
    threat, dataset = request.contamination, subject.dataset
    assert threat is not None
    curves = [*filter(None, [bracket_curve(request, result, dataset)])]
    advice = [
        Folded(each.message, [request_block(each.request)]) for each in result.recommendations
    ]
    return Body(
        f"Breakdown under {bad_sets(threat)}: {model_title(request)}",
        [
            Text(broken_in(request, dataset)),
            *_plots(curves),
            Findings(bracket_claims(result, threat)),
        ],
        [
            Section("The curve in numbers", curve_tables(curves)),
            Section("The rows that break it", _breaking_rows(request, result, subject)),
            *_small_print(request, result, subject, ONLY_THE_CRITERION),
            Section("What to try", advice),
            *_closing(request, result, subject),
        ],
        result.verdict,
        result.verdict_reason,
    )


def guarantee_body(request: GuaranteeRequest, result: GuaranteeResult, subject: Subject) -> Body:
    curves = guarantee_curves(request, result)
    some = bad_rows(result.rows, request.contamination, result.n_groups)
    limits = coefficient_rows(result.coefficients)
    lead: list[Block] = [
        *_plots(curves),
        Grid(
            COEFFICIENT_HEADER, limits, signs_sentence(result.coefficients), caption="Coefficients"
        ),
    ]
    if tests := p_value_table(result.coefficients):
        lead.append(Grid(tests[0], tests[1:], caption="Their p-values"))
    return Body(
        f"What {some} can do: {model_title(request)}",
        lead,
        [
            Section("The curves in numbers", curve_tables(curves)),
            Section("The rows behind each figure", _rows_of_each(result, subject)),
            *_small_print(request, result, subject, SEPARATELY),
            *_closing(request, result, subject),
        ],
    )


def fit_body(request: FitRequest, result: FitResult, subject: Subject) -> Body:
    return Body(
        f"Fit: {model_title(request)}",
        [_estimates(request, result.fit, subject)],
        [
            _specification(request, result.fit, subject),
            resolved_model(request.model, result.model),
            Section("What is not promised", [Bullets([_ONLY_A_FIT])]),
        ],
    )


def _plots(curves: Sequence[CoefficientCurve]) -> list[Block]:
    return [Plots(coefficient_plots(curve)) for curve in curves]


def curve_tables(curves: Sequence[CoefficientCurve]) -> list[Block]:
    tables = (each for curve in curves for each in curve.tables().items())
    grids = [Grid(rows[0], rows[1:], caption=title) for title, rows in tables]
    return [Text(HOW_TO_READ), *grids] if grids else []


def _estimates(request: Any, fit: Fit, subject: Subject) -> Grid:
    names = feature_names(subject.dataset, len(fit.coefficients or ()))
    header, *rows = estimate_table(request, fit, names)
    return Grid(header, rows, "In the table's units.")


def _specification(request: Any, fit: Fit, subject: Subject) -> Section:
    return Section("The specification", [Bullets(specification(request, fit, subject.dataset))])


def _small_print(
    request: Any, result: BreakdownResult | GuaranteeResult, subject: Subject, limit: str
) -> list[Section]:
    whose = "Your own estimator" if subject.own_estimator else "That model"
    radius = f" The radius is {number(result.radius)}." if result.radius else ""
    tested = [
        f"{whose} is fitted again on the table with the bad rows in it.",
        f"The bad rows: {threat_meaning(request.contamination)}{radius}",
    ]
    return [
        _specification(request, result.fit, subject),
        *small_print(tested, result.assumptions, [limit], result.method),
    ]


def _closing(
    request: Any, result: BreakdownResult | GuaranteeResult, subject: Subject
) -> list[Section]:
    fitted = Folded(
        "Every coefficient on the clean rows", [_estimates(request, result.fit, subject)]
    )
    return [
        resolved_model(request.model, result.model),
        Section("Details", [fitted]),
        how_to_verify(subject),
    ]


def _breaking_rows(
    request: BreakdownRequest, result: BreakdownResult, subject: Subject
) -> list[Block]:
    witness, values = result.witness, result.criterion_values
    if witness is None or values is None or not witness.size:
        return []
    name, before, _, after = watched(request, values, subject.dataset)
    effect = no_estimate(witness) or f"the {name} goes from {before} to {after}"
    files = "The job's rows.csv lists them all, and its witness.csv is the table that they leave."
    return [Text(f"With these bad rows, {effect}. {NOT_WRONG} {files}"), *_rows(witness, subject)]


def _rows_of_each(result: GuaranteeResult, subject: Subject) -> list[Block]:
    """The first stands open, since a printout drops what is folded."""
    blocks: list[Block] = []
    for name, last in result.curve[-1].coefficients.items() if result.curve else ():
        reached = {coefficient_key(name): ("coefficient", number(last.shown.value))}
        if last.p_value is not None:
            reached[p_value_key(name)] = "p-value", p_cell(last.p_value.shown_high)
        for key, (what, figure) in reached.items():
            if (witness := result.witnesses.get(key)) and witness.size:
                effect = Text(f"They take it to {figure}. The job's rows.csv?of={key} lists them.")
                title = f"{capitalized(what)} of {clipped(name)}"
                blocks.append(Folded(title, [effect, *_rows(witness, subject)], not blocks))
    return [Text(NOT_WRONG), *blocks] if blocks else []


def _rows(witness: Witness, subject: Subject) -> list[Block]:
    """A line for each row: its id, its cells in the table, and what becomes of it."""
    ids, copies, fates = dict[int, str](), Counter[int](), dict[int, str]()
    sets = [(witness.dropped_row_indices, witness.dropped_row_ids, witness.dropped_counts, "")]
    for one in witness.replacements:
        fate = one.label if one.outcome is None else f"{one.outcome:.7g}"
        sets.append((one.row_indices, one.row_ids, one.counts, fate))
    for rows, names, counts, fate in sets:
        ids |= zip(rows, names or map(str, rows), strict=True)
        copies.update(dict(zip(rows, counts or (), strict=False)))
        fates |= dict.fromkeys(rows, fate)
    order, dataset = sorted(ids), subject.dataset
    has_ids = any(names for _, names, _, _ in sets)
    heading = row_heading(dataset, has_ids)
    columns = [(heading if has_ids else "row", [ids[row] for row in order])]
    columns += [(name, [cells[row] for row in order]) for name, cells in subject.cells.items()]
    if witness.replacements:
        new = f"new {dataset.label if dataset else 'outcome'}"
        columns.append((new, [fates[row] for row in order]))
    if max(copies.values(), default=1) > 1:
        columns.append(("copies", [f"{copies[row]:,}" for row in order]))
    header, cells = zip(*columns, strict=True)
    what = f"{counted(len(order), 'row')} {'changed' if witness.replacements else 'left out'}"
    lines = [*zip(*cells, strict=True)]
    note = "" if has_ids else f"By {heading}."
    blocks: list[Block] = [Grid(header, lines, note, caption=what)] if lines else []
    if len(lines) > _MOST_OPEN_ROWS:
        blocks = [RowNames(f"{what}, by {heading}:", cells[0]), Folded("Row by row", blocks)]
    return with_groups_and_points(blocks, witness, dataset)
