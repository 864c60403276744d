"""The report of one job, and the report that compares a batch's jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.estimators import OwnEstimator
from breakdown.api_schemas.metrics import METRICS
from breakdown.reports import Subject
from breakdown.reports.blocks import (
    Block,
    Body,
    Bullets,
    Grid,
    Page,
    Plots,
    Section,
    Text,
    request_block,
)
from breakdown.reports.coefficients import is_about_coefficients
from breakdown.reports.comparison import (
    NO_CRITERION,
    Comparison,
    Line,
    are_regressions,
    by_reason,
    table_of,
    unlike,
)
from breakdown.reports.drawing import Bar, bracket_plot
from breakdown.reports.kinds import (
    breakdown,
    fit,
    guarantee,
    harden,
    influence,
    loss_design,
    pab,
    prediction_map,
    regression,
    separation,
    stability,
)
from breakdown.reports.wording import (
    NOT_PROMISED,
    ONLY_ATTACKED,
    ONLY_THE_TURN,
    TRUNCATED,
    tables_line,
)
from breakdown.wording import counted, joined

_BODIES: dict[str, Callable[..., Body]] = {
    "breakdown": breakdown.body,
    "depth": separation.depth_body,
    "fit": fit.body,
    "guarantee": guarantee.body,
    "harden": harden.body,
    "influence": influence.body,
    "loss_design": loss_design.body,
    "overlap": separation.overlap_body,
    "pab": pab.body,
    "prediction_map": prediction_map.body,
    "stability": stability.body,
}
_OF_COEFFICIENTS: dict[str, Callable[..., Body]] = {
    "breakdown": regression.breakdown_body,
    "fit": regression.fit_body,
    "guarantee": regression.guarantee_body,
}
_MOST_BARS, _MOST_SUMMARIES, _MOST_TABLES = 50, 200, 10
_OUTCOMES = {
    "pass": "passed",
    "fail": "failed the gate",
    "inconclusive": "inconclusive",
    "succeeded": "finished with no verdict",
    "failed": "ended in an error",
    "canceled": "canceled",
    "running": "still running",
    "queued": "still queued",
}
_VERDICTS = (
    "A pass needs a proof that so many bad rows cannot break the model. A fail rests on refits, or "
    "on a search in which no model passed. Inconclusive: nothing is settled."
)


def job_page(subject: Subject) -> str:
    job, dataset = subject.job, subject.dataset
    assert job.result is not None and job.finished_at is not None
    scenario = getattr(job.request, "scenario", None)
    source = f"Scenario {scenario}" if scenario else "The table has since been deleted"
    about = " · ".join(filter(None, [job.request.name, source]))
    footer = [f"{job.id}, {job.finished_at:%Y-%m-%d %H:%M} UTC, angular-breakdown {job.version}"]
    bodies = _BODIES | (_OF_COEFFICIENTS if is_about_coefficients(job.result) else {})
    body = bodies[job.kind](job.request, job.result, subject)
    reason = getattr(job.result, "no_proof_reason", None)
    if body.verdict_reason and reason and reason in job.result.summary:
        body = replace(body, verdict_reason=body.verdict_reason.replace(reason, "").strip())
    return Page(
        body=body,
        about=tables_line(job.request.name, dataset, subject.test_dataset) if dataset else about,
        summary=job.result.summary,
        warnings=[TRUNCATED] * job.result.truncated + [w.message for w in job.result.warnings],
        reproduce=[Text(_how_to_reproduce(job.request)), request_block(job.request)],
        footer=footer + ([dataset.credit] if dataset and dataset.credit else []),
    ).html()


def _how_to_reproduce(request: object) -> str:
    models = getattr(request, "models", None) or [getattr(request, "model", None)]
    if any(isinstance(model, OwnEstimator) for model in models):
        return "Give the library your estimator, your rows and these options."
    return "Send this request to POST /v1/jobs."


def comparison_page(comparison: Comparison) -> str:
    lines, datasets = comparison.lines, comparison.datasets[:_MOST_TABLES]
    (header, *rows), notes = table_of(lines)
    counts = Counter(line.verdict or line.status for line in lines)
    tally = [f"{counts[key]:,} {words}" for key, words in _OUTCOMES.items() if counts[key]]
    tables = {line.dataset_id for line in lines if line.dataset_id}
    several = [f"These jobs are about {len(tables):,} different tables."] * (len(tables) > 1)
    findings = [f"{line.name}: {line.summary} ({line.job_id})" for line in lines if line.summary]
    turns = any(line.criterion == "turn by 90°" for line in lines)
    attacked = any(line.criterion == NO_CRITERION for line in lines)
    assumed = _by_message(lines, "assumptions")
    body = Body(
        f"{counted(len(lines), 'job')} side by side",
        [Grid(header, rows, " ".join(notes), len(rows), wordy=True), *_plot(lines)],
        [
            Section("Why each verdict", _first(by_reason(lines))),
            Section("What was tested", [Bullets([*map(_table, datasets), *_meanings(lines)])]),
            Section("What is assumed", [Bullets(assumed)] if assumed else []),
            Section(
                "What is not promised",
                [Bullets([*[ONLY_THE_TURN] * turns, *[ONLY_ATTACKED] * attacked, *NOT_PROMISED])],
            ),
            Section("Each job's finding", _first(findings)),
        ],
    )
    return Page(
        body=body,
        about=comparison.about,
        summary=f"{joined(tally)}." if tally else "No job is left.",
        warnings=[*several, *unlike(lines), *_by_message(lines, "warnings")],
        reproduce=[Text("Each job's JSON holds its request.")],
    ).html()


def _first(items: Sequence[str]) -> list[Block]:
    rest = ["The batch's CSV has the rest."] * (len(items) > _MOST_SUMMARIES)
    return [Bullets([*items[:_MOST_SUMMARIES], *rest])] if items else []


def _table(dataset: Dataset) -> str:
    which = "A test table" if dataset.like else "The table"
    return f"{which}: {tables_line(None, dataset, None)}. {dataset.credit or ''}"


def _by_message(lines: Sequence[Line], field: str) -> list[str]:
    """Each is said once, with the jobs that it is about unless that is all of them."""
    names = defaultdict(list)
    for line in lines:
        for notice in getattr(line, field):
            names[notice.message].append(line.name)
    return [
        message if len(jobs) == len(lines) else f"For {joined(jobs, most=5)}: {message}"
        for message, jobs in names.items()
    ]


def _plot(lines: Sequence[Line]) -> list[Block]:
    bracketed = [line for line in lines if line.rows_lower is not None]
    if not bracketed:
        return []
    questions = {line.question() for line in bracketed}
    bars = [_bar(line, with_question=len(questions) > 1) for line in bracketed[:_MOST_BARS]]
    unit = questions.pop() if len(questions) == 1 else "bad rows"
    if any(line.by for line in bracketed):
        unit = "bad groups" if all(line.by for line in bracketed) else "bad rows or groups"
    note = f"The first {len(bars)} of {len(bracketed):,}." * (len(bracketed) > len(bars))
    title = "The fewest bad rows that break each model"
    return [Plots([bracket_plot(title, bars, unit, note=note)])]


def _bar(line: Line, *, with_question: bool) -> Bar:
    own_rows = line.can_be_bad() if line.by or line.suspects else None
    detail = "; ".join(filter(None, [own_rows, line.model, line.question() * with_question]))
    lower, upper = line.rows_lower or 0, line.rows_upper
    return Bar(lower, upper, line.name, tolerated=line.rows_tolerated, detail=detail)


def _meanings(lines: Sequence[Line]) -> list[str]:
    broken = "A model is broken once retraining it with the bad rows does what the question names."
    definitions = dict.fromkeys(line.threat.definition() for line in lines if line.threat)
    verdicts = [_VERDICTS] * any(line.verdict for line in lines)
    if are_regressions(lines):
        return [broken, *definitions, *verdicts]
    return [
        f"{broken} A turn is the angle between its coefficients before and after.",
        *definitions,
        "Unless a spec says otherwise, its columns are standardised again at each training. An "
        "estimator gets them as they are, and is only refitted unless it is in a vote.",
        *verdicts,
        f"{METRICS['accuracy'].definition()} {METRICS['balanced_accuracy'].definition()} Both are "
        "of the model trained on clean rows. Measured on the training rows, they flatter it.",
    ]
