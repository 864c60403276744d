"""`breakdown reproduce`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._running import add_service_flags, connected_by_flags, run_jobs

if TYPE_CHECKING:
    from breakdown.api_schemas.kinds import JobResult

_SCALING = (
    "As in the papers, the scaling is fixed: no bad row changes it. WDBC is standardised once, by "
    'the whole clean table, as `standardize: "fixed"` does, and the simulations are not scaled.'
)


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    text = "rerun the figures and the table of both papers"
    parser = subparsers.add_parser("reproduce", help=text, description=text)
    text = "For the figures, a report of each job, and jobs.jsonl. Default: %(default)s."
    parser.add_argument(
        "--output", "-o", type=Path, default="reproduction", metavar="DIR", help=text
    )
    text = "Fewer give a quick look. Default: the papers' 100 and 250."
    parser.add_argument("--replications", type=int, metavar="N", help=text)
    add_service_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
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
                cause = job.error.detail if job.error else "It was canceled."
                raise ServiceError(500, "job_not_succeeded", f"{name} has no result. {cause}")
            (folder / f"{name}.html").write_bytes(client.download(job.id, "report"))
            print(f"{name}\n{_numbers(job.result)}\n")
    papers.draw_figures(jobs, folder)
    print(paragraph(_SCALING))
    print(f"The figures and reports are in {folder}.")
    return 0


def _numbers(result: "JobResult") -> str:
    from breakdown.reports.kinds.stability import error_table
    from breakdown.results.model_names import short_name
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
