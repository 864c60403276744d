"""A search for a harder model as text for a terminal or a log."""

from breakdown.api_schemas.audit import Hardening
from breakdown.reports import candidates
from breakdown.reports.limits import metric_header
from breakdown.reports.wording import TRUNCATED, printable, table_line
from breakdown.service.cli._printing import bullets, columns, paragraph
from breakdown.service.cli._table_flags import in_flags

_MOST_PYTHON_CHARACTERS = 2000


def harden_text(found: Hardening, name: str) -> str:
    request, result = found.request, found.result
    summary = in_flags(result.summary)
    blocks = [
        paragraph(f"{name}: {table_line(found.dataset)}"),
        paragraph(f"{result.verdict.upper()}: {summary}" if result.verdict else summary),
    ]
    if notable := candidates.notable(request, result):
        rows = [candidates.header(request), *candidates.rows(notable)]
        blocks.append(f"{candidates.title(notable, result)}\n{columns(rows)}")
    blocks.append(paragraph(candidates.how_judged(request, found.dataset)))
    if result.test is not None:
        lines = ["On the test rows, which took no part in the choice"]
        lines += [f"{columns(rows)}\n"] if (rows := candidates.verdicts_on_test(result)) else []
        header = metric_header("the choice on the test rows")
        blocks.append("\n".join([*lines, columns([header, *candidates.floor_rows(result.test)])]))
    warnings = [TRUNCATED] * result.truncated + [notice.message for notice in result.warnings]
    blocks += bullets("The proof assumes", [each.message for each in result.assumptions])
    blocks += bullets("Worth knowing", warnings)
    # Neither line is wrapped or cut, so that each can be copied.
    if result.python:
        line = candidates.short_python(result, _MOST_PYTHON_CHARACTERS)
        title = (
            "To train it" if result.verdict in (None, "pass") else "The choice, which does not pass"
        )
        title += " (--json and --job give the scaling's constants)" * (line != result.python)
        blocks.append(f"{title}\n  {printable(line, len(line))}")
    if found.flags:
        blocks.append(
            f"To audit it, add to your flags\n  {printable(found.flags, len(found.flags))}"
        )
    return "\n\n".join(blocks)
