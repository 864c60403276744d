"""The report of an audit that ran several jobs."""

from dataclasses import replace

from breakdown.api_schemas.audit import Audit
from breakdown.api_schemas.kinds.influence import InfluenceRequest, InfluenceResult
from breakdown.api_schemas.kinds.overlap import OverlapResult
from breakdown.reports.blocks import (
    Block,
    Body,
    Bullets,
    Code,
    Folded,
    Grid,
    Page,
    Plots,
    Section,
    Text,
    request_block,
)
from breakdown.reports.drawing import Bar, Plot, bracket_plot
from breakdown.reports.kinds import breakdown, influence
from breakdown.reports.wording import (
    NO_HARM,
    NOT_PROMISED,
    NOT_PROMISED_BY_REFITS,
    ONLY_THE_TURN,
    asks_about_the_turn,
    asks_for_no_harm,
    broken_in,
    number,
    printable,
    share,
    tables_line,
    threat_meaning,
)
from breakdown.results.phrases import suspects
from breakdown.service.audit.parts import (
    Cell,
    assumptions,
    cells_of,
    failures,
    grouped,
    no_proof_reasons,
    result_of,
    verdict_reasons,
)


def audit_page(audit: Audit, title: str, command: str) -> str:
    cells = cells_of(audit.parts)
    bars = [
        _bars(threat, answered)
        for threat, answered in grouped([cell for cell in cells if cell.result], "threat").items()
    ]
    missing, assumed = failures(audit.parts), assumptions(audit.parts)
    lead: list[Block] = (
        [Text(broken_in(cells[0].request, audit.dataset)), Plots(bars), _accuracy(cells)]
        if bars
        else []
    )
    lead += [Text(NO_HARM)] * asks_for_no_harm(cells[0].request)
    reasons, unproved = verdict_reasons(cells), no_proof_reasons(cells)
    turns, refits = (
        any(asks_about_the_turn(c.request) for c in cells),
        cells[0].request.is_only_refitted,
    )
    limits = [*[ONLY_THE_TURN] * turns, *(NOT_PROMISED_BY_REFITS if refits else NOT_PROMISED)]
    overlap = result_of(audit.parts, OverlapResult)
    requests = [Folded(part.name, [request_block(part.request)]) for part in audit.parts]
    return Page(
        body=Body(
            title,
            lead,
            [
                Section("Why each verdict", [Bullets(reasons)] if reasons else []),
                Section(
                    "Why no more is proved", [Bullets(unproved)] if unproved and not refits else []
                ),
                Section("Not checked", [Bullets(missing)] if missing else []),
                Section("What is assumed", [Bullets(assumed)] if assumed else []),
                Section("What is not promised", [Bullets(limits)] if bars else []),
                Section("Separation", [Text(overlap.summary)] if overlap else []),
                *_influence(audit),
                Section("The rows that break each model", _witnesses(audit, cells)),
                Section("What to do", [Bullets(audit.advice)] if audit.advice else []),
            ],
            audit.verdict,
            audit.verdict_reason,
        ),
        about=tables_line(None, audit.dataset, audit.test_dataset),
        summary=audit.summary,
        warnings=audit.warnings,
        reproduce=[Code(printable(command, 20_000)), Folded("Each job's request", requests)],
        footer=[audit.dataset.credit] if audit.dataset.credit else [],
    ).html()


def _bars(threat: str, cells: list[Cell]) -> Plot:
    return bracket_plot(
        f"Against {cells[0].asked.traits.name}{suspects(cells[0].asked)}",
        [
            replace(Bar.of(cell.result, cell.name), tolerated=cell.result.rows_tolerated)
            for cell in cells
            if cell.result
        ],
        f"the fewest {'groups ' * bool(cells[0].asked.by)}that break the model",
        words=("proved safe" * (not cells[0].request.is_only_refitted), "shown to break"),
        note=threat_meaning(cells[0].asked),
    )


def _accuracy(cells: list[Cell]) -> Grid:
    fits = {cell.name: cell.result.fit for cell in cells if cell.result}
    rows = [
        [name, number(fit.regularization), share(fit.training_error), share(fit.balanced_error)]
        for name, fit in fits.items()
    ]
    return Grid(
        ["model", "λ", "training error", "balanced error"], rows, "On the clean training rows."
    )


def _influence(audit: Audit) -> list[Section]:
    for part in audit.parts:
        if isinstance(part.request, InfluenceRequest) and isinstance(part.result, InfluenceResult):
            plots = [
                influence.maxbias_plot(part.request, part.result),
                influence.damage_plot(part.request, part.result),
            ]
            table = influence.rows_table(part.result, audit.dataset)
            return [
                Section(
                    "The most influential rows", [Text(part.result.summary), table, Plots(plots)]
                )
            ]
    return []


def _witnesses(audit: Audit, cells: list[Cell]) -> list[Block]:
    return [
        Folded(f"{cell.name} under {cell.asked.traits.name}", rows)
        for cell in cells
        if cell.result and (rows := breakdown.witness_rows(cell.result, audit.dataset))
    ]
