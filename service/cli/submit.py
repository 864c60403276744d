"""`breakdown submit`"""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._files import (
    add_evidence_flag,
    add_table_flags,
    check_outputs,
    save_evidence_of_each,
    upload,
)
from breakdown.service.cli._running import (
    GATE_EXIT_CODES,
    add_service_flags,
    connected_by_flags,
    failure_of,
    refused_place,
    run_jobs,
)

if TYPE_CHECKING:
    from breakdown.api_schemas.jobs import Job
    from breakdown.api_schemas.kinds import JobRequest
    from breakdown.client import Client
    from breakdown.reports.comparison import Line
    from breakdown.results.admission import Described

_WORST_FIRST = ("error", "fail", "inconclusive")


def add_submit(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "submit",
        help="run a JSON Lines file of jobs and collect the results",
        usage="%(prog)s JOBS [--table FILE --label COLUMN] [options]",
        description="Prints one finished job for each request, in order, and a table that compares "
        "them: on standard error, unless --output takes the jobs. Every line is checked before any "
        "is run.",
        epilog="Exit codes: 2 an error or a job without a result, else 1 a gate or a harden job "
        "failed, else 3 one was inconclusive, else 0.",
    )
    parser.add_argument(
        "jobs", metavar="JOBS", help="One request on each line; - is standard input."
    )
    text = "Upload this for the lines that name no `dataset_id` or `scenario`."
    parser.add_argument("--table", type=Path, metavar="FILE", help=text)
    parser.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help="Default: standard output."
    )
    parser.add_argument(
        "--reports", type=Path, metavar="DIR", help="Write line-N.html for each job."
    )
    text = "Write one report that compares the jobs."
    parser.add_argument("--summary", type=Path, metavar="OUT.html", help=text)
    text = "Write that comparison as CSV, with a line for each job."
    parser.add_argument("--summary-csv", type=Path, metavar="OUT.csv", help=text)
    add_evidence_flag(parser)
    add_table_flags(parser, required=False)
    add_service_flags(parser)
    parser.set_defaults(run=_submit)


def _submit(arguments: argparse.Namespace) -> int:
    from breakdown.api_schemas.jobs import MOST_BATCH_JOBS
    from breakdown.reports.comparison import line_of

    bodies, outcomes, compared = _read(arguments.jobs), set(), []
    answered: dict[int, Job] = {}
    _check_flags(arguments)
    with connected_by_flags(arguments) as client:
        table_id = upload(client, arguments.table, arguments).id if arguments.table else None
        described = cache(partial(_described, client))
        requests = _checked(described, bodies, table_id)
        lines = [*requests]
        with (
            arguments.output.open("wb")
            if arguments.output
            else nullcontext(sys.stdout.buffer) as out
        ):
            for start in range(0, len(lines), MOST_BATCH_JOBS):
                chunk = lines[start : start + MOST_BATCH_JOBS]
                jobs = _run_lines(client, requests, chunk)
                out.writelines(job.model_dump_json().encode() + b"\n" for job in jobs)
                out.flush()
                for line, job in zip(chunk, jobs, strict=True):
                    outcomes.add(_collect(client, line, job, arguments.reports))
                    answered |= {line: job} if arguments.evidence and job.result else {}
                    table = described(job.request.dataset_id)
                    compared.append(line_of(job, f"line {line}", table and table.dataset))
        _compare(client, compared, arguments)
        if arguments.evidence:
            _save_evidence(client, answered, arguments.evidence)
    return GATE_EXIT_CODES[next((worst for worst in _WORST_FIRST if worst in outcomes), None)]


def _save_evidence(client: "Client", answered: dict[int, "Job"], folder: Path) -> None:
    from breakdown.results.certificates import CERTIFIED_KINDS

    job_ids = {}
    for line, job in answered.items():
        if job.kind in CERTIFIED_KINDS:
            job_ids[f"line-{line}"] = job.id
        else:
            print(f"breakdown: Line {line}: a `{job.kind}` job has no evidence.", file=sys.stderr)
    save_evidence_of_each(client, job_ids, folder)


def _compare(client: "Client", lines: list["Line"], arguments: argparse.Namespace) -> None:
    from breakdown.reports.comparison import Comparison, by_reason, csv_lines, table_of, unlike
    from breakdown.reports.rendering import render
    from breakdown.service.cli._printing import columns, paragraph

    rows, notes = table_of(lines)
    reasons = "\n".join(paragraph(reason, "  - ") for reason in by_reason(lines))
    blocks = [columns(rows, str.ljust), paragraph(" ".join([*unlike(lines), *notes])), reasons]
    text = "\n\n".join(filter(None, blocks))
    saved = arguments.output and arguments.output.is_file()
    print(text, file=sys.stdout if saved else sys.stderr)
    if arguments.summary_csv:
        arguments.summary_csv.write_bytes(b"".join(csv_lines(lines)))
    if arguments.summary:
        about = "standard input" if arguments.jobs == "-" else Path(arguments.jobs).name
        ids = filter(None, dict.fromkeys(line.dataset_id for line in lines))
        comparison = Comparison(lines, f"The jobs in {about}", [*map(client.dataset, ids)])
        arguments.summary.write_bytes(render(comparison))


def _run_lines(
    client: "Client", requests: dict[int, "JobRequest"], lines: list[int]
) -> list["Job"]:
    try:
        return run_jobs(client, [requests[line] for line in lines])
    except ServiceError as error:
        if (place := refused_place(error)) is not None:
            error.problem.detail = f"Line {lines[place]}: {error.problem.errors[0].message}"
        raise


def _read(source: str) -> dict[int, Any]:
    """By line number."""
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    bodies = {}
    for line, text in enumerate(content.splitlines(), 1):
        try:
            if text.strip():
                bodies[line] = json.loads(text)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            detail = f"Line {line} is not JSON ({cause}). Write each request on one line, in UTF-8."
            raise ServiceError(422, "invalid_json", detail) from None
    if not bodies:
        raise ServiceError(422, "invalid_request", "There are no jobs. Write one on each line.")
    return bodies


def _check_flags(arguments: argparse.Namespace) -> None:
    if bool(arguments.table) != bool(arguments.label):
        raise ServiceError(422, "invalid_request", "Give --table and --label together.")
    if arguments.reports:
        arguments.reports.mkdir(parents=True, exist_ok=True)
    inputs = {"the jobs": Path(arguments.jobs), "the table": arguments.table}
    check_outputs(arguments, inputs, "output", "summary", "summary_csv")


def _described(client: "Client", dataset_id: str | None) -> "Described | None":
    from breakdown.data.export import read_export
    from breakdown.data.identity import Provenance
    from breakdown.data.table import Table
    from breakdown.results.admission import Described

    if dataset_id is None:
        return None
    dataset = client.dataset(dataset_id)
    route = f"/v1/datasets/{dataset.id}"
    known = Provenance.model_validate_json(client.request("GET", f"{route}/provenance").content)

    @cache
    def load() -> Table:
        with NamedTemporaryFile() as file:
            file.write(client.request("GET", f"{route}/table.csv?row_index=true").content)
            file.flush()
            rows = read_export(file.name, dataset)
        return known.added_to(rows.table(dataset))

    return Described(dataset, known.encoding, load)


def _checked(
    described: Callable[[str | None], "Described | None"],
    bodies: dict[int, Any],
    table_id: str | None,
) -> dict[int, "JobRequest"]:
    from breakdown.results.admission import admitted
    from breakdown.service.audit.plan import parse_request

    requests = {}
    for line, body in bodies.items():
        if (
            table_id
            and isinstance(body, dict)
            and not (body.get("dataset_id") or body.get("scenario"))
        ):
            body["dataset_id"] = table_id
        try:
            request = requests[line] = parse_request(body)
            test = described(getattr(request, "test_dataset_id", None))
            admitted(request, described(request.dataset_id), test)
        except ServiceError as error:
            if error.problem.status in (404, 422):
                error.problem.detail = f"Line {line}: {error}"
                if "dataset" in error.problem.code or "`dataset_id`" in error.problem.detail:
                    error.problem.detail += (
                        " --table uploads one; --url names the service that has it."
                    )
            raise
    return requests


def _collect(client: "Client", line: int, job: "Job", reports: Path | None) -> str | None:
    from breakdown.reports.wording import printable
    from breakdown.service.audit.findings import outcome_of

    if job.result is None:
        print(f"breakdown: Line {line}: {printable(failure_of(job).detail)}", file=sys.stderr)
        return "error"
    if reports:
        (reports / f"line-{line}.html").write_bytes(client.download(job.id, "report"))
    return outcome_of(job.result)
