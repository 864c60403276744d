"""A search for a harder model as text for a terminal or a log."""

from api_schemas.audit import Hardening
from breakdown.reports import candidates
from breakdown.reports.limits import METRIC_HEADER
from breakdown.reports.wording import TRUNCATED, printable, table_line
from service.cli._printing import bullets, columns, paragraph
from service.cli._table_flags import in_flags


def harden_text(found: Hardening, name: str) -> str:
    request, result = found.request, found.result
    blocks = [
        paragraph(f"{name}: {table_line(found.dataset)}"),
        paragraph(in_flags(result.summary)),
    ]
    if notable := candidates.notable(request, result):
        rows = [candidates.header(request), *candidates.rows(notable)]
        blocks.append(f"{candidates.title(notable, result)}\n{columns(rows)}")
    blocks.append(paragraph(candidates.how_judged(request, found.dataset)))
    if result.test is not None:
        lines = ["The choice on the test rows, which took no part in choosing it"]
        lines.append(columns([METRIC_HEADER, *candidates.floor_rows(result.test)]))
        lines += [paragraph(text, "  ") for text in candidates.verdict_lines(result.test)]
        blocks.append("\n".join(lines))
    warnings = [TRUNCATED] * result.truncated + [notice.message for notice in result.warnings]
    blocks += bullets("The proof assumes", [each.message for each in result.assumptions])
    blocks += bullets("Worth knowing", warnings)
    # Neither line is wrapped, so that each can be copied.
    if result.python:
        blocks.append(f"To train it\n  {printable(result.python)}")
    if found.flags:
        grid = ", in place of --regularization-grid" * bool(request.model.regularization_grid)
        blocks.append(f"To audit it, add to your flags{grid}\n  {printable(found.flags)}")
    return "\n\n".join(blocks)
