"""`breakdown audit`"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from api_schemas.problems import ServiceError
from service.cli import ERROR
from service.cli._model_flags import add_model_flags, question_from
from service.cli._running import GATE_EXIT_CODES, add_service_flags, connected, run_jobs
from service.cli._table_flags import add_table_flags, in_flags, upload

if TYPE_CHECKING:
    from api_schemas.audit import Audit, AuditPart
    from api_schemas.datasets import Dataset
    from api_schemas.kinds import JobRequest
    from service.client import Client


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "audit",
        help="find how many bad rows a model of your table can take",
        usage="%(prog)s FILE --label COLUMN [options]",
        description="With no --loss, compares the usual losses under each kind of bad row, checks "
        "for separation and lists the most influential rows.",
        epilog="Exit codes: 0 done or gate passed, 1 gate failed, 3 gate inconclusive, 2 an error.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV, TSV, xlsx, Parquet or JSON Lines"
    )
    parser.add_argument(
        "--json", action="store_true", help="Print one JSON object instead of text."
    )
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="Also write a report.")
    add_table_flags(parser, required=True)
    add_model_flags(parser)
    add_service_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    try:
        return _run(arguments)
    except OSError as error:
        failure = ServiceError(422, "unusable_file", f"{error.filename}: {error.strerror}.")
    except ServiceError as error:
        failure = error
    failure.problem.detail = in_flags(failure.problem.detail)
    if arguments.json:
        print(failure.problem.model_dump_json(indent=2))
    raise failure


def _run(arguments: argparse.Namespace) -> int:
    from service.audit.findings import conclude
    from service.audit.plan import plan
    from service.cli._printing import audit_text

    question = question_from(arguments)
    plan(question, "unknown")  # A mistake in the flags or the paths is told before any work.
    arguments.file.open("rb").close()
    _check_report_path(arguments.report, arguments.file)
    with connected(arguments.url, arguments.api_key) as client:
        dataset = upload(client, arguments.file, arguments)
        audit = conclude(dataset, _parts(client, dataset, plan(question, dataset.id)))
        if len(audit.parts) == 1 and (problem := audit.parts[0].error):
            raise ServiceError(problem.status, problem.code, problem.detail, problem.errors)
        if arguments.report:
            arguments.report.write_bytes(_report(client, audit, arguments))
    print(
        audit.model_dump_json(indent=2)
        if arguments.json
        else audit_text(audit, arguments.file.name)
    )
    return _exit_code(audit)


def _check_report_path(report: Path | None, table: Path) -> None:
    if report is None:
        return
    if report.is_dir() or not report.parent.is_dir():
        detail = f"--report {report} is not a file in a folder that exists. Give another path."
    elif report.exists() and report.samefile(table):
        detail = "--report would overwrite the table. Give another path."
    else:
        return
    raise ServiceError(422, "unusable_file", detail)


def _parts(client: "Client", dataset: "Dataset", requests: list["JobRequest"]) -> list["AuditPart"]:
    from api_schemas.audit import AuditPart
    from service.audit.plan import part_name

    accepted, refused = [], []
    for request in requests:
        try:
            request.resolved(dataset)
        except ServiceError as error:
            if request.kind == "breakdown":
                raise
            name, problem = part_name(request), error.problem
            refused.append(
                AuditPart(name=name, job_id=None, request=request, result=None, error=problem)
            )
        else:
            accepted.append(request)
    canceled = ServiceError(409, "job_not_succeeded", "The job was canceled.").problem
    return [
        AuditPart(
            name=part_name(job.request),
            job_id=job.id,
            request=job.request,
            result=job.result,
            error=None if job.result else job.error or canceled,
        )
        for job in run_jobs(client, accepted)
    ] + refused


def _report(client: "Client", audit: "Audit", arguments: argparse.Namespace) -> bytes:
    if audit.result and (job_id := audit.parts[0].job_id):
        return client.download(job_id, "report")
    from service.reports.audit import audit_page

    audit = audit.model_copy(update={"warnings": [*map(in_flags, audit.warnings)]})
    return audit_page(audit, f"Audit of {arguments.file.name}", _command(sys.argv[1:])).encode()


def _command(words: list[str]) -> str:
    """Without the service's address and key: a report gets passed around."""
    private = ("--url", "--api-key")
    kept = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in private and word.partition("=")[0] not in private
    ]
    return shlex.join(["breakdown", *kept])


def _exit_code(audit: "Audit") -> int:
    """A method with no answer for this table (422) is a finding. Any other failure is an error."""
    errors = [part.error for part in audit.parts if part.error]
    if errors:
        print(
            f"breakdown: {len(errors)} of {len(audit.parts)} checks gave no answer.",
            file=sys.stderr,
        )
    answered = any(part.result for part in audit.parts if part.request.kind == "breakdown")
    if not answered or any(error.status != 422 for error in errors):
        return ERROR
    return GATE_EXIT_CODES[audit.verdict]
