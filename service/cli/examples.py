"""The commands that need no table of the user's: `sample`, `demo` and `reproduce`."""

import argparse
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._running import (
    add_service_flags,
    connected,
    connected_by_flags,
    failure_of,
    raised,
    run_jobs,
)

if TYPE_CHECKING:
    from breakdown.api_schemas.datasets import Dataset
    from breakdown.api_schemas.jobs import Job
    from breakdown.api_schemas.kinds import JobResult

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
_SCALING = (
    "As in the papers, the scaling is fixed: no bad row changes it. WDBC is standardised once, by "
    'the whole clean table, as `standardize: "fixed"` does, and the simulations are not scaled.'
)


def add_sample(subparsers: argparse._SubParsersAction) -> None:
    text = "print a bundled table as CSV, to try the other commands on"
    parser = subparsers.add_parser("sample", help=text, description=text)
    text = "569 breast tumours, whose `diagnosis` is malignant (M) or benign (B)."
    parser.add_argument("name", type=str.lower, choices=["wdbc"], help=text)
    parser.set_defaults(run=_sample)


def _sample(arguments: argparse.Namespace) -> int:
    from breakdown.service.tables.work import WDBC_CREDIT, wdbc

    names, rows = wdbc()
    print(WDBC_CREDIT, file=sys.stderr)
    csv.writer(sys.stdout, lineterminator="\n").writerows([names, *rows])
    return 0


def add_demo(subparsers: argparse._SubParsersAction) -> None:
    text = "run the main jobs on a bundled table, with a private service"
    subparsers.add_parser("demo", help=text, description=text).set_defaults(run=_demo)


def _demo(arguments: argparse.Namespace) -> int:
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
    from breakdown.results.sentences import short_name
    from breakdown.service.cli._printing import bracket_lines, columns, limit_lines, paragraph

    request, result = job.request, job.result
    if result is None:
        raise raised(failure_of(job))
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


def add_reproduce(subparsers: argparse._SubParsersAction) -> None:
    text = "rerun the figures and the table of both papers"
    parser = subparsers.add_parser("reproduce", help=text, description=text)
    text = "For the figures, a report of each job, and jobs.jsonl. Default: %(default)s."
    parser.add_argument(
        "--output", "-o", type=Path, default="reproduction", metavar="DIR", help=text
    )
    text = "Fewer give a quick look. Default: the papers' 100 and 250."
    parser.add_argument("--replications", type=int, metavar="N", help=text)
    add_service_flags(parser)
    parser.set_defaults(run=_reproduce)


def _reproduce(arguments: argparse.Namespace) -> int:
    from breakdown.reports import papers
    from breakdown.service.cli._printing import paragraph

    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    with connected_by_flags(arguments) as client:
        finished = run_jobs(client, papers.requests(arguments.replications))
        lines = "".join(f"{job.model_dump_json()}\n" for job in finished)
        (folder / "jobs.jsonl").write_text(lines, encoding="utf-8")
        jobs = {str(job.request.name): job for job in finished}
        for name, job in jobs.items():
            if job.result is None:
                cause = failure_of(job).detail
                raise ServiceError(500, "job_not_succeeded", f"{name} has no result. {cause}")
            (folder / f"{name}.html").write_bytes(client.download(job.id, "report"))
            print(f"{name}\n{_numbers(job.result)}\n")
    papers.draw_figures(jobs, folder)
    print(paragraph(_SCALING))
    print(f"The figures and reports are in {folder}.")
    return 0


def _numbers(result: "JobResult") -> str:
    from breakdown.reports.kinds.stability import error_table
    from breakdown.results.sentences import short_name
    from breakdown.service.cli._printing import columns, paragraph

    if result.kind == "stability":
        table = error_table(result)
        return columns([table.header, *table.rows])
    if result.kind != "pab":
        return paragraph(result.summary, "  ")
    rows = [["loss", "clean test error", "at the last level: test error", "PAB", "norm"]]
    for curve in result.curves:
        clean, worst = curve.points[0], curve.points[-1]
        errors = (f"{point.test_error:.3f}" for point in (clean, worst))
        rows.append([short_name(curve.model), *errors, f"{worst.pab:.2f}", f"{worst.norm:.3g}"])
    return columns(rows)
