"""The report of a `guarantee` job."""

from breakdown.api_schemas.kinds.guarantee import GuaranteeRequest, GuaranteeResult, Scores
from breakdown.reports import Subject, limits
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
)
from breakdown.reports.classes import LEAD, several_classes
from breakdown.reports.fits import fit_table
from breakdown.reports.limit_plots import coefficients_plot, metrics_plot, scores_plot
from breakdown.reports.terms import METRIC_MEANINGS, measured_on, what_was_tested
from breakdown.reports.witnesses import (
    NOT_SUSPECTS,
    SEPARATED,
    bad_row_blocks,
    resolved_model,
    small_print,
)
from breakdown.reports.wording import bad_rows, class_names, number, row_heading, share
from breakdown.results.model_names import full_name
from breakdown.results.sentences import on_rows
from breakdown.wording import counted

_MOST_LISTED_ROWS = 30
_STANDINGS = (
    "Proved means that no choice of bad rows can do worse. Shown means that particular bad rows "
    "were found, and the model retrained on them did that badly."
)


def body(request: GuaranteeRequest, result: GuaranteeResult, subject: Subject) -> Body:
    metrics = limits.metrics_of(request, result, subject.dataset)
    rows = on_rows(request)
    meanings = [text for name, text in METRIC_MEANINGS.items() if getattr(result.metrics, name)]
    note = " ".join([*meanings, *limits.absent_metrics(request, result, subject.dataset)])
    budget = bad_rows(result.rows, request.contamination.type)
    tested = [
        *what_was_tested(
            request.model, request.contamination, result.radius, subject.own_estimator
        ),
        *several_classes(request.model, result.fit),
        f"How many: up to {result.rows:,}, in a table of {counted(result.n_rows, 'row')} "
        f"({share(result.rows / result.n_rows)}).",
        measured_on(request.test_dataset_id, subject.test_dataset),
    ]
    separately = (
        "Each figure is the worst case on its own. No one set of bad rows need reach them all."
    )
    return Body(
        f"What {budget} can do: {full_name(request.model)}",
        [
            Findings(_claims(result, rows)),
            Plots([metrics_plot(metrics, rows)]),
            Grid(limits.metric_header(rows), limits.metric_rows(metrics), note),
            Text(_STANDINGS),
        ],
        [
            *small_print(tested, result.assumptions, [separately]),
            Section("Predictions", _predictions(result, subject)),
            Section("Coefficients and direction", _coefficients(result)),
            Section("The rows that hurt accuracy most", _witness(result, subject, rows)),
            resolved_model(request.model, result.model),
            Section("Details", [Folded("The fitted model", [fit_table({"clean": result.fit})])]),
        ],
    )


def _claims(result: GuaranteeResult, rows: str) -> list[Finding]:
    accuracy = result.metrics.accuracy
    floor, shown = limits.floor_share(accuracy.proved or 0), share(accuracy.shown)
    reason = result.no_proof_reason or "The proved limits on the scores are too wide to give one."
    fall = f"from {share(accuracy.clean)} {rows}, with the worst bad rows that were found."
    return [
        Finding("proved", f"Accuracy of at least {floor}", f"{rows}, whichever the bad rows are.")
        if accuracy.proved
        else Finding("proved", "No floor on accuracy", reason),
        Finding("shown", f"Accuracy falls to {shown}", fall)
        if accuracy.shown < accuracy.clean
        else Finding(
            "shown", f"Accuracy stays at {shown}", f"{rows}, with every bad row that was tried."
        ),
    ]


def _predictions(result: GuaranteeResult, subject: Subject) -> list[Block]:
    blocks: list[Block] = [Text(limits.predictions_sentence(result))]
    if subject.scores is None:
        return blocks
    scores = Scores.model_validate_json(subject.scores)
    meaning = f"A score above 0 predicts {class_names(subject.dataset)[True]}."
    blocks.append(Plots([scores_plot(scores, LEAD if scores.predicted else meaning)]))
    at_risk = [at for at, status in enumerate(scores.status) if status != "proved"]
    at_risk.sort(key=lambda at: (scores.status[at], abs(scores.scores[at])))
    rows = [
        [
            str((scores.row_ids or scores.row_indices)[at]),
            number(scores.scores[at]),
            limits.proved_range(scores.proved_low[at], scores.proved_high[at]),
            "can change" if scores.status[at] == "changed" else "not known",
        ]
        for at in at_risk[:_MOST_LISTED_ROWS]
    ]
    if rows:
        name = scores.id_column or row_heading(None, scores.row_ids is not None)
        note = f"{len(rows)} of {len(at_risk):,}. The job's scores.csv has every row."
        grid = Grid([name, "clean score", "proved within", "prediction"], rows, note)
        blocks.append(Folded("The rows whose prediction is not proved", [grid]))
    return blocks


def _coefficients(result: GuaranteeResult) -> list[Block]:
    blocks: list[Block] = [Text(limits.turn_sentence(result))]
    ranked = limits.by_weight(result)
    if nonzero := [each for each in ranked if each.value]:
        blocks.append(Plots([coefficients_plot(nonzero)]))
    if ranked:
        rows = limits.coefficient_rows(ranked)
        grid = Grid(limits.COEFFICIENT_HEADER, rows, "In the table's units.")
        blocks += [Text(limits.signs_sentence(ranked)), Folded("Each coefficient", [grid])]
    return blocks


def _witness(result: GuaranteeResult, subject: Subject, where: str) -> list[Block]:
    if not (rows := bad_row_blocks(result.witness, subject.dataset)):
        return []
    accuracy = share(result.metrics.accuracy.shown)
    effect = f"With the bad rows below, accuracy {where} is {accuracy}."
    return [Text(f"{SEPARATED if result.witness.separated else effect} {NOT_SUSPECTS}"), *rows]
