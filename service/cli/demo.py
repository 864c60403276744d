"""`breakdown demo`"""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._running import connected, run_jobs

if TYPE_CHECKING:
    from breakdown.api_schemas.datasets import Dataset
    from breakdown.api_schemas.jobs import Job

_LOGISTIC, _HINGE, _SIGMOID = (
    {"loss": loss, "regularization": 0.01, "standardize": "fixed"}
    for loss in ("logistic", "hinge", "sigmoid")
)
_PAPERS_SETTING = (
    'Now the papers\' questions, with λ = 0.01 and their `standardize: "fixed"`: the columns keep '
    "the clean table's scaling, whatever the bad rows."
)
_FLIPS = {
    "model": {"loss": "logistic", "regularization": 0.1},
    "contamination": {"type": "label_flip"},
}
_FOR_A_PIPELINE: dict[str, dict[str, Any]] = {
    "A gate: does training accuracy stay at 90% or more if 0.5% of the labels are wrong?": {
        "kind": "breakdown",
        **_FLIPS,
        "criterion": {"type": "metric", "metric": "accuracy", "at_least": 0.9},
        "tolerate_fraction": 0.005,
    },
    "What can 4 wrong labels do?": {"kind": "guarantee", **_FLIPS, "rows": 4},
}
_OF_THE_PAPERS: dict[str, dict[str, Any]] = {
    "Logistic regression, if a bad row can be anything": {"kind": "breakdown", "model": _LOGISTIC},
    "Logistic regression, if only labels can be wrong": {
        "kind": "breakdown",
        "model": _LOGISTIC,
        "contamination": {"type": "label_flip"},
    },
    "The bounded sigmoid loss, if a bad row can be anything": {
        "kind": "breakdown",
        "model": _SIGMOID,
    },
    "How often random label flips break each model": {
        "kind": "pab",
        "models": [_LOGISTIC, _HINGE, _SIGMOID],
        "perturbation": {
            "type": "label_flip",
            "unit": "fraction",
            "levels": [0, 0.2, 0.3, 0.4, 0.5],
        },
        "replications": 50,
    },
    "The cap that makes the hinge loss hardest to break": {
        "kind": "loss_design",
        "model": _HINGE,
    },
}


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    text = "run the main jobs on a bundled table, with a private service"
    subparsers.add_parser("demo", help=text, description=text).set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from breakdown.reports.wording import BROKEN, table_line
    from breakdown.service.cli._printing import paragraph

    print("Starting a private service. The first run also compiles its solvers.", file=sys.stderr)
    with connected() as client:
        dataset = client.sample("wdbc")
        print(paragraph(f"{dataset.credit} {table_line(dataset)}."), flush=True)
        shared = {"dataset_id": dataset.id, "effort": "quick"}
        for intro, steps in (
            (
                "First logistic regression with λ = 0.1, judged on its training rows.",
                _FOR_A_PIPELINE,
            ),
            (f"{_PAPERS_SETTING} {BROKEN}", _OF_THE_PAPERS),
        ):
            jobs = run_jobs(client, [request | shared for request in steps.values()])
            print("\n" + paragraph(intro))
            for title, job in zip(steps, jobs, strict=True):
                print(f"\n{title} (a `{job.kind}` job)\n{_finding(job, dataset)}", flush=True)
    print("\nNow your own table:  breakdown audit FILE --label COLUMN --report audit.html")
    print("Or in a browser:     breakdown serve, then open http://127.0.0.1:8000")
    return 0


def _finding(job: "Job", dataset: "Dataset") -> str:
    from breakdown.results.model_names import short_name
    from breakdown.service.cli._guarantee_text import limit_lines
    from breakdown.service.cli._printing import bracket_lines, columns, paragraph

    request, result = job.request, job.result
    if result is None:
        raise ServiceError(500, "job_not_succeeded", job.error.detail if job.error else job.status)
    if request.kind == "breakdown" and result.kind == "breakdown":
        lines = bracket_lines(request, result, dataset)
        verdict = paragraph(result.verdict_reason or "", f"  {(result.verdict or '').upper():10} ")
        return f"{lines}\n{verdict}" if result.verdict else lines
    if request.kind == "guarantee" and result.kind == "guarantee":
        return f"{paragraph(result.summary, '  ')}\n{limit_lines(request, result, dataset)}"
    if result.kind == "pab":
        header = ["labels flipped", *(f"{point.level:.0%}" for point in result.curves[0].points)]
        rows = [
            [f"{short_name(curve.model)} broken", *(f"{point.pab:.0%}" for point in curve.points)]
            for curve in result.curves
        ]
        return columns([header, *rows])
    return paragraph(result.summary, "  ")
