"""Findings as text for a terminal or a log."""

import shutil
import textwrap
from collections.abc import Sequence

from api_schemas.audit import Audit
from api_schemas.kinds.breakdown import BreakdownResult
from api_schemas.kinds.influence import InfluenceResult
from api_schemas.kinds.overlap import OverlapResult
from service.audit.findings import failures
from service.audit.parts import Cell, cells_of, grouped, result_of
from service.cli._table_flags import in_flags
from service.reports.wording import (
    BROKEN,
    THREAT_MEANINGS,
    THREATS,
    full_name,
    printable,
    proved_safe,
    row_heading,
    rows_of,
    share,
    table_line,
    terms_of,
)
from service.tables.wording import listed


def paragraph(text: str, first: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return textwrap.TextWrapper(
        width, first, " " * len(first), break_long_words=False, break_on_hyphens=False
    ).fill(printable(text))


def columns(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell, 60) for cell in row] for row in rows]
    first, *rest = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  " + "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in cells
    )


def bracket_lines(result: BreakdownResult) -> str:
    n, safe, estimate = result.n_rows, proved_safe(result), result.rows_estimate
    proved = f"up to {rows_of(safe, n)} cannot break it"
    lines = [paragraph(proved if safe else "no number of bad rows is proved safe", "  proved     ")]
    if estimate is not None:
        lines.append(paragraph(f"about {rows_of(estimate, n)} may; no guarantee", "  estimated  "))
    if result.witness and result.rows_upper:
        errors = f"{share(result.fit.training_error)} to {share(result.witness.clean_error)}"
        shown = f"broken by {rows_of(result.rows_upper, n)}; its error goes from {errors}"
        lines.append(paragraph(shown, "  shown      "))
    return "\n".join(lines)


def audit_text(audit: Audit, name: str) -> str:
    cells = cells_of(audit.parts)
    blocks = [paragraph(f"{name}: {table_line(audit.dataset)}"), paragraph(audit.summary)]
    if audit.result:
        blocks += _one_bracket(audit, cells[0], audit.result)
    elif any(cell.result for cell in cells):
        blocks += _comparison(cells)
    if overlap := result_of(audit.parts, OverlapResult):
        blocks.append(f"Separation\n{paragraph(overlap.summary, '  ')}")
    if influence := result_of(audit.parts, InfluenceResult):
        header = [row_heading(audit.dataset, bool(influence.row_ids)), "label", "turn without it"]
        rows = [
            [row.row_id or str(row.row_index), row.label, f"{row.angle_degrees:.3g}°"]
            for row in influence.rows
        ]
        blocks.append(f"Most influential rows ({cells[0].name})\n{columns([header, *rows])}")
    blocks += _bullets("NOT CHECKED", failures(audit.parts))
    blocks += _bullets("Worth knowing", audit.warnings)
    blocks += _bullets("What to do", audit.advice)
    if audit.verdict:
        blocks.append(paragraph(f"{audit.verdict.upper()}: {audit.verdict_reason}"))
    return "\n\n".join(blocks)


def _one_bracket(audit: Audit, cell: Cell, result: BreakdownResult) -> list[str]:
    title = paragraph(f"{full_name(cell.request.model)}, against {THREATS[cell.threat]}")
    blocks = [f"{title}\n{bracket_lines(result)}"]
    if changes := result.witness and result.witness.replacements:
        names = [str(name) for change in changes for name in change.row_ids or change.row_indices]
        heading = row_heading(audit.dataset, changes[0].row_ids is not None)
        blocks.append(paragraph(f"The rows to corrupt, by {heading}: {listed(names, 20)}."))
    return [*blocks, paragraph(terms_of(cell.request))]


def _comparison(cells: Sequence[Cell]) -> list[str]:
    threats = [*grouped(cells, "threat")]
    rows = [["loss", "training error", *(THREATS[threat] for threat in threats)]]
    for name, own in grouped(cells, "name").items():
        error = next((share(cell.result.fit.training_error) for cell in own if cell.result), "–")
        rows.append([name, error, *(cell.span() for cell in own)])
    key = [
        "“A to B”: it is proved that fewer than A cannot break it, and B were found that do.",
        BROKEN,
        *(f"{THREATS[threat].capitalize()}: {THREAT_MEANINGS[threat]}" for threat in threats),
    ]
    return [
        f"The fewest bad rows that break each model\n{columns(rows)}",
        "\n".join(paragraph(line, "  ") for line in key),
    ]


def _bullets(title: str, items: Sequence[str]) -> list[str]:
    lines = [paragraph(in_flags(item), "  - ") for item in items]
    return ["\n".join([title, *lines])] if lines else []
