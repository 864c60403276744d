"""A guarantee as text for a terminal or a log."""

from breakdown.api_schemas.audit import Guarantee
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult
from breakdown.reports import limits
from breakdown.reports.terms import measured_on, model_words
from breakdown.reports.wording import THREAT_MEANINGS, TRUNCATED, bad_rows, table_line
from breakdown.results.model_names import full_name
from breakdown.results.sentences import on_rows
from breakdown.service.cli._printing import bullets, columns, paragraph, unsaid, witness_lines
from breakdown.service.cli._table_flags import in_flags

_MOST_COEFFICIENTS = 10


def guarantee_text(found: Guarantee, name: str) -> str:
    request, result, threat = found.request, found.result, found.request.contamination.type
    title = f"{full_name(request.model)}, against {bad_rows(result.rows, threat)}"
    blocks = [
        paragraph(f"{name}: {table_line(found.dataset)}"),
        paragraph(in_flags(result.summary)),
        f"{paragraph(title)}\n{limit_lines(request, result, found.dataset)}",
    ]
    if ranked := limits.by_weight(result):
        rows = limits.coefficient_rows(ranked[:_MOST_COEFFICIENTS])
        heading = "The largest coefficients" if ranked[_MOST_COEFFICIENTS:] else "Coefficients"
        blocks.append(f"{heading}\n{columns([limits.COEFFICIENT_HEADER, *rows])}")
    signs = f"{limits.signs_sentence(ranked)} " if ranked else ""
    terms = measured_on(request.test_dataset_id, found.test_dataset)
    warnings = [TRUNCATED] * result.truncated + [notice.message for notice in result.warnings]
    blocks += [
        paragraph(signs + limits.turn_sentence(result)),
        *witness_lines(result.witness, found.dataset),
        paragraph(f"{model_words(request.model)} {THREAT_MEANINGS[threat]} {terms}"),
        *bullets("Why there is no proof", unsaid([result.no_proof_reason], result.summary)),
        *bullets("The proof assumes", [each.message for each in result.assumptions]),
        *bullets("Worth knowing", warnings),
    ]
    return "\n\n".join(blocks)


def limit_lines(request: GuaranteeRequest, result: GuaranteeResult, dataset: Dataset) -> str:
    rows = limits.metric_rows(limits.metrics_of(request, result, dataset))
    notes = [limits.predictions_sentence(result), *limits.absent_metrics(request, result, dataset)]
    table = columns([limits.metric_header(on_rows(request)), *rows])
    return f"{table}\n{paragraph(in_flags(' '.join(notes)), '  ')}"
