"""`breakdown demo`"""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from api_schemas.problems import ServiceError
from service.cli._running import connected, run_jobs

if TYPE_CHECKING:
    from api_schemas.kinds import JobResult

_LOGISTIC = {"loss": "logistic", "regularization": 0.01}
_SIGMOID = {"loss": "sigmoid", "regularization": 0.01}
_STEPS: dict[str, dict[str, Any]] = {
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
        "models": [_LOGISTIC, {"loss": "hinge", "regularization": 0.01}, _SIGMOID],
        "perturbation": {
            "type": "label_flip",
            "unit": "fraction",
            "levels": [0, 0.2, 0.3, 0.4, 0.5],
        },
        "replications": 50,
    },
    "The cap that makes the hinge loss hardest to break": {
        "kind": "loss_design",
        "model": {"loss": "hinge", "regularization": 0.01},
    },
}


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    text = "run the main jobs on a bundled table, with a private service"
    subparsers.add_parser("demo", help=text, description=text).set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from service.cli._printing import paragraph
    from service.reports.wording import BROKEN, table_line

    print("Starting a private service. The first run also compiles its solvers.", file=sys.stderr)
    with connected() as client:
        dataset = client.sample("wdbc")
        print(paragraph(f"{dataset.credit} {table_line(dataset)}."), flush=True)
        shared = {"dataset_id": dataset.id, "effort": "quick"}
        jobs = run_jobs(client, [request | shared for request in _STEPS.values()])
    print("\n" + paragraph(f"{BROKEN} Every model here has λ = 0.01."))
    for title, job in zip(_STEPS, jobs, strict=True):
        if job.result is None:
            raise ServiceError(500, "job_not_succeeded", job.error.detail if job.error else title)
        print(f"\n{title} (a `{job.kind}` job)\n{_finding(job.result)}")
    print("\nNow your own table:  breakdown audit FILE --label COLUMN --report audit.html")
    print("Or in a browser:     breakdown serve, then open http://127.0.0.1:8000")
    return 0


def _finding(result: "JobResult") -> str:
    from service.cli._printing import bracket_lines, columns, paragraph
    from service.reports.wording import short_name

    if result.kind == "breakdown":
        return bracket_lines(result)
    if result.kind == "pab":
        header = ["labels flipped", *(f"{point.level:.0%}" for point in result.curves[0].points)]
        rows = [
            [f"{short_name(curve.model)} broken", *(f"{point.pab:.0%}" for point in curve.points)]
            for curve in result.curves
        ]
        return columns([header, *rows])
    return paragraph(result.summary, "  ")
