"""Findings as text for a terminal or a log."""

import shutil
import textwrap
from collections.abc import Callable, Iterable, Sequence

from breakdown.api_schemas.audit import Audit, Guarantee, Hardening
from breakdown.api_schemas.criteria import MetricCriterion
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from breakdown.api_schemas.kinds.guarantee import (
    CoefficientLimits,
    GuaranteeRequest,
    GuaranteeResult,
)
from breakdown.api_schemas.kinds.influence import InfluenceResult
from breakdown.api_schemas.kinds.overlap import OverlapResult
from breakdown.api_schemas.witnesses import BadRows, Witness
from breakdown.reports.coefficients import (
    HOW_TO_READ,
    CoefficientCurve,
    bracket_curve,
    guarantee_curves,
    is_about_coefficients,
    model_title,
    specification,
)
from breakdown.reports.curves import curves_of, how_to_read
from breakdown.reports.tables import (
    COEFFICIENT_HEADER,
    by_weight,
    candidate_header,
    candidate_rows,
    candidates_title,
    chance_notes,
    chance_table,
    coefficient_rows,
    floor_rows,
    harm_table,
    how_judged,
    metric_header,
    metric_notes,
    metric_table,
    notable_candidates,
    p_value_table,
    predictions_sentence,
    short_python,
    signs_sentence,
    turn_sentence,
    verdicts_on_test,
)
from breakdown.reports.wording import (
    NO_HARM,
    TRUNCATED,
    asks_for_no_harm,
    broken_in,
    measured_on,
    model_words,
    new_points,
    no_estimate,
    printable,
    proved_safe,
    replaced_names,
    row_heading,
    row_names,
    rows_of,
    rows_of_harm,
    share,
    table_line,
    terms_of,
    threat_meaning,
    watched,
)
from breakdown.results.phrases import bad_rows, suspects, unit
from breakdown.results.sentences import full_name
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
from breakdown.service.cli._files import in_flags
from breakdown.wording import capitalized, listed, named

_MOST_COEFFICIENTS, _MOST_REGRESSORS = 10, 30
_MOST_PYTHON_CHARACTERS = 2000


def paragraph(text: str, first: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return textwrap.TextWrapper(
        width, first, " " * len(first), break_long_words=False, break_on_hyphens=False
    ).fill(printable(text))


def columns(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str] = str.rjust) -> str:
    cells = [[printable(cell, 60) for cell in row] for row in rows]
    first, *rest = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  " + "  ".join([row[0].ljust(first), *map(justify, row[1:], rest)]).rstrip()
        for row in cells
    )


def unsaid(sentences: Iterable[str | None], said: str) -> list[str]:
    return [each for each in sentences if each and each not in said]


def bullets(title: str, items: Sequence[str]) -> list[str]:
    lines = [paragraph(in_flags(item), "  - ") for item in items]
    return ["\n".join([title, *lines])] if lines else []


def bracket_lines(
    request: BreakdownRequest, result: BreakdownResult, dataset: Dataset | None
) -> str:
    safe, estimate = proved_safe(result), result.rows_estimate
    sizes = result.n_rows, result.n_groups
    lines = {"proved": "no number of bad rows is proved safe"}
    if result.method == "refits":
        lines = {}
    elif safe:
        lines["proved"] = f"up to {rows_of(safe, *sizes)} cannot break it"
    if estimate is not None:
        lines["estimated"] = f"about {rows_of(estimate, *sizes)} may; no guarantee"
    if result.rows_upper == 0:
        lines = {"shown": "broken already, on the clean rows"}
    elif result.witness is None or result.rows_upper is None:
        lines["shown"] = "nothing: no rows were found that break it"
    else:
        effect = _effect(request, result, result.witness, dataset)
        lines["shown"] = f"broken by {rows_of(result.rows_upper, *sizes)}; {effect}"
    return "\n".join(paragraph(text, f"  {standing:11}") for standing, text in lines.items())


def _effect(
    request: BreakdownRequest, result: BreakdownResult, witness: Witness, dataset: Dataset | None
) -> str:
    if lost := no_estimate(witness):
        return lost
    if result.criterion_values is None or getattr(request.criterion, "type", "angle") == "angle":
        before, after = share(result.fit.training_error), share(witness.clean_error)
        return f"its error on the training rows goes from {before} to {after}"
    name, before, _, after = watched(request, result.criterion_values, dataset)
    return f"the {name} goes from {before} to {after}"


def witness_lines(bad: BadRows, dataset: Dataset) -> list[str]:
    heading = row_heading(dataset, dataset.id_column is not None)
    dropped = row_names(bad.dropped_row_indices, bad.dropped_row_ids, bad.dropped_counts)
    groups = {"corrupt": replaced_names(bad.replacements), "leave out": dropped}
    whole = [paragraph(f"The bad groups: {named(bad.groups, 20)}.")] if bad.groups else []
    return (
        whole
        + [
            paragraph(f"The rows to {verb}, by {heading}: {listed(names, 20)}.")
            for verb, names in groups.items()
            if names
        ]
        + [*map(paragraph, new_points(bad, dataset))]
    )


def audit_text(audit: Audit, name: str) -> str:
    cells = cells_of(audit.parts)
    blocks = [paragraph(f"{name}: {table_line(audit.dataset)}"), paragraph(in_flags(audit.summary))]
    if audit.result:
        blocks += _one_bracket(audit, cells[0], audit.result)
    elif cells[0].request.refitted:
        for cell in cells:
            blocks += _one_bracket(audit, cell, cell.result) if cell.result else []
    elif any(cell.result for cell in cells):
        blocks += _comparison(cells, audit.dataset)
    if overlap := result_of(audit.parts, OverlapResult):
        blocks.append(f"Separation\n{paragraph(overlap.summary, '  ')}")
    if influence := result_of(audit.parts, InfluenceResult):
        header = [row_heading(audit.dataset, bool(influence.row_ids)), "label", "turn without it"]
        rows = [
            [row.row_id or str(row.row_index), row.label, f"{row.angle_degrees:.3g}°"]
            for row in influence.rows
        ]
        blocks.append(f"Most influential rows ({cells[0].name})\n{columns([header, *rows])}")
    if not cells[0].request.refitted:
        blocks += bullets("Why no more is proved", unsaid(no_proof_reasons(cells), audit.summary))
    blocks += bullets("Why each verdict", [] if audit.result else verdict_reasons(cells))
    blocks += bullets("NOT CHECKED", failures(audit.parts))
    blocks += bullets(_assumes(cells[0].request), assumptions(audit.parts))
    blocks += bullets("Worth knowing", audit.warnings)
    blocks += bullets("What to do", audit.advice)
    if audit.verdict:
        blocks.append(paragraph(f"{audit.verdict.upper()}: {in_flags(audit.verdict_reason or '')}"))
    return "\n\n".join(blocks)


def _assumes(request: BreakdownRequest | GuaranteeRequest) -> str:
    return "The figures assume" if request.is_only_refitted else "The proof assumes"


def _one_bracket(audit: Audit, cell: Cell, result: BreakdownResult) -> list[str]:
    request, dataset = cell.request, audit.dataset
    name = model_title(request) if is_about_coefficients(result) else full_name(request.model)
    title = paragraph(f"{name}, against {cell.asked.traits.name}{suspects(cell.asked)}")
    blocks = [f"{title}\n{bracket_lines(request, result, dataset)}"]
    blocks += witness_lines(result.witness, dataset) if result.witness else []
    if is_about_coefficients(result):
        return [
            *blocks,
            *_coefficient_curves([*filter(None, [bracket_curve(request, result, dataset)])]),
            *bullets("The specification", specification(request, result.fit, dataset)),
            paragraph(terms_of(request, dataset)),
        ]
    if result.harm:
        title = paragraph(f"What {bad_rows(rows_of_harm(result), cell.asked)} can still do")
        blocks.append(f"{title}\n{columns(harm_table(request, result, dataset))}")
    blocks += _by_chance(request, result, dataset)
    terms = f"{model_words(request.model)} {terms_of(request, dataset)}"
    if result.harm or isinstance(request.criterion, MetricCriterion):
        terms += " " + measured_on(request.test_dataset_id, audit.test_dataset)
    return [*blocks, paragraph(terms)]


def _coefficient_curves(curves: Sequence[CoefficientCurve]) -> list[str]:
    tables = (each for curve in curves for each in curve.tables().items())
    blocks = [f"{paragraph(title)}\n{columns(rows)}" for title, rows in tables]
    return [*blocks, paragraph(HOW_TO_READ, "  ")] if blocks else []


def _by_chance(
    request: BreakdownRequest | GuaranteeRequest,
    result: BreakdownResult | GuaranteeResult,
    dataset: Dataset,
) -> list[str]:
    if not (table := chance_table(request, result, dataset)):
        return []
    return [f"By chance\n{columns(table)}\n{paragraph(' '.join(chance_notes(result)), '  ')}"]


def _comparison(cells: Sequence[Cell], dataset: Dataset) -> list[str]:
    threats = [own[0].asked.traits for own in grouped(cells, "threat").values()]
    rows = [["loss", "training error", *(threat.name for threat in threats)]]
    for name, own in grouped(cells, "name").items():
        error = next((share(cell.result.fit.training_error) for cell in own if cell.result), "–")
        rows.append([name, error, *(cell.span() for cell in own)])
    key = [
        "“A to B”: it is proved that fewer than A cannot break it, and B were found that do.",
        broken_in(cells[0].request, dataset),
        *(threat.definition() for threat in threats),
    ]
    key += [NO_HARM] * asks_for_no_harm(cells[0].request)
    asked = cells[0].asked
    among = printable(f", of the rows{suspects(asked)},") * asked.trusts_rows
    return [
        f"The fewest bad {unit(asked)}s{among} that break each model\n{columns(rows)}",
        "\n".join(paragraph(line, "  ") for line in key),
    ]


def guarantee_text(found: Guarantee, name: str) -> str:
    request, result = found.request, found.result
    warnings = [TRUNCATED] * result.truncated + [notice.message for notice in result.warnings]
    blocks = [
        paragraph(f"{name}: {table_line(found.dataset)}"),
        paragraph(in_flags(result.summary)),
        *(_of_regression(found) if is_about_coefficients(result) else _of_classifier(found)),
        *bullets("Why there is no proof", unsaid([result.no_proof_reason], result.summary)),
        *bullets(_assumes(request), [each.message for each in result.assumptions]),
        *bullets("Worth knowing", warnings),
    ]
    return "\n\n".join(filter(None, blocks))


def _of_classifier(found: Guarantee) -> list[str]:
    request, result, threat = found.request, found.result, found.request.contamination
    title = f"{full_name(request.model)}, against {bad_rows(result.rows, threat)}"
    ranked, terms = by_weight(result), measured_on(request.test_dataset_id, found.test_dataset)
    heading = "The largest coefficients" if ranked[_MOST_COEFFICIENTS:] else "Coefficients"
    signs = f"{signs_sentence(ranked)} " if ranked else ""
    return [
        f"{paragraph(title)}\n{limit_lines(request, result, found.dataset)}",
        *_curves(request, result, found.dataset),
        *_by_chance(request, result, found.dataset),
        *_coefficients(heading, ranked[:_MOST_COEFFICIENTS]),
        *_coefficient_curves(guarantee_curves(request, result) if request.features else []),
        paragraph(signs + turn_sentence(result)),
        *witness_lines(result.witness, found.dataset),
        paragraph(f"{model_words(request.model)} {threat_meaning(threat)} {terms}"),
    ]


def _of_regression(found: Guarantee) -> list[str]:
    request, result, threat = found.request, found.result, found.request.contamination
    first = result.coefficients[:_MOST_REGRESSORS]
    which = (
        f"The first {len(first)} coefficients" if first != result.coefficients else "Coefficients"
    )
    return [
        *_coefficients(f"{which}, against {bad_rows(result.rows, threat)}", first),
        paragraph(signs_sentence(result.coefficients)),
        *_coefficient_curves(guarantee_curves(request, result)),
        *witness_lines(result.witness, found.dataset),
        *bullets("The specification", specification(request, result.fit, found.dataset)),
        paragraph(threat_meaning(threat)),
    ]


def _coefficients(heading: str, limits: Sequence[CoefficientLimits]) -> list[str]:
    rows, tests = coefficient_rows(limits), p_value_table(limits)
    blocks = [f"{paragraph(heading)}\n{columns([COEFFICIENT_HEADER, *rows])}"] if rows else []
    return [*blocks, f"Their p-values\n{columns(tests)}"] if tests else blocks


def _curves(request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset) -> list[str]:
    """One count would only repeat the table of the metrics."""
    if not result.curve[1:]:
        return []
    curves = curves_of(request, result, dataset)
    tables = [f"{paragraph(capitalized(each.title))}\n{columns(each.table())}" for each in curves]
    return [*tables, paragraph(how_to_read(result), "  ")]


def limit_lines(request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset) -> str:
    notes = [predictions_sentence(result), *metric_notes(request, result, dataset)]
    table = columns(metric_table(request, result, dataset))
    return f"{table}\n{paragraph(in_flags(' '.join(notes)), '  ')}"


def harden_text(found: Hardening, name: str) -> str:
    request, result = found.request, found.result
    summary = in_flags(result.summary)
    blocks = [
        paragraph(f"{name}: {table_line(found.dataset)}"),
        paragraph(f"{result.verdict.upper()}: {summary}" if result.verdict else summary),
    ]
    if notable := notable_candidates(request, result):
        rows = [candidate_header(request), *candidate_rows(request, notable)]
        blocks.append(f"{candidates_title(notable, result)}\n{columns(rows)}")
    blocks.append(paragraph(how_judged(request, found.dataset)))
    if result.test is not None:
        lines = ["On the test rows, which took no part in the choice"]
        lines += [f"{columns(rows)}\n"] if (rows := verdicts_on_test(result)) else []
        header = metric_header("the choice on the test rows")
        blocks.append("\n".join([*lines, columns([header, *floor_rows(result.test)])]))
    warnings = [TRUNCATED] * result.truncated + [notice.message for notice in result.warnings]
    blocks += bullets("The proof assumes", [each.message for each in result.assumptions])
    blocks += bullets("Worth knowing", warnings)
    # Neither line is wrapped or cut, so that each can be copied.
    if result.python:
        line = short_python(result, _MOST_PYTHON_CHARACTERS)
        title = (
            "To train it" if result.verdict in (None, "pass") else "The choice, which does not pass"
        )
        title += " (--json and --job give the constants)" * (line != result.python)
        blocks.append(f"{title}\n  {printable(line, len(line))}")
    if found.flags:
        blocks.append(
            f"To audit it, add to your flags\n  {printable(found.flags, len(found.flags))}"
        )
    return "\n\n".join(blocks)
