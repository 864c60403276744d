"""`breakdown audit`"""

import argparse
import shlex
import sys
from functools import partial
from typing import TYPE_CHECKING

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli import ERROR
from breakdown.service.cli._criterion_flags import add_criterion_flags, criterion_from
from breakdown.service.cli._files import (
    add_download_flags,
    add_file_flags,
    check_paths,
    save_downloads,
    told_in_flags,
    upload_tables,
)
from breakdown.service.cli._model_flags import (
    add_model_flags,
    add_proof_flags,
    add_question_flags,
    choices_from,
    given,
    numbers,
)
from breakdown.service.cli._running import (
    GATE_EXIT_CODES,
    add_service_flags,
    connected_by_flags,
    run_jobs,
)
from breakdown.service.cli._table_flags import in_flags
from breakdown.service.cli._words import share

if TYPE_CHECKING:
    from breakdown.api_schemas.audit import Audit, AuditPart
    from breakdown.api_schemas.datasets import Dataset
    from breakdown.api_schemas.kinds import JobRequest
    from breakdown.client import Client


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "audit",
        help="find how many bad rows a model of your table can take",
        usage="%(prog)s FILE --label COLUMN [options]",
        description="With no --loss, compares the usual losses under each kind of bad row, checks "
        "for separation and lists the most influential rows. Unless you say otherwise, those "
        "models have λ = 0.01 and a fixed scaling (a sparse table, none), so that each can get a "
        "proof.",
        epilog="Exit codes: 0 done or gate passed, 1 gate failed, 3 gate inconclusive, 2 an error.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser)
    add_model_flags(parser, compares=True)
    question = add_question_flags(parser, compares=True)
    add_proof_flags(question)
    add = question.add_argument
    add("--reference-direction", **numbers("B"), help="Measure angles from these coefficients.")
    text = "Gate: the share of bad rows to survive, such as 2%%. With no --loss, all losses must."
    add("--tolerate", dest="tolerate_fraction", type=share, metavar="SHARE", help=text)
    add_criterion_flags(
        parser, "a turn by 90°; a gate also allows no fall of five points, and no useless model"
    )
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _run))


def _run(arguments: argparse.Namespace) -> int:
    from breakdown.service.audit.findings import conclude
    from breakdown.service.audit.plan import plan
    from breakdown.service.cli._printing import audit_text

    asked = given(
        arguments, "angle_metric", "reference_direction", "tolerate_fraction", "prove", "tol"
    )
    question = choices_from(arguments, **asked, criterion=criterion_from(arguments))
    # A mistake in the flags or the paths is told before any work.
    if len(plan(question, "unknown")) > 1 and (arguments.rows_csv or arguments.job):
        detail = "--rows-csv and --job are about one job. Name its --loss and --contamination."
        raise ServiceError(422, "invalid_request", detail)
    check_paths(arguments, "report", "rows_csv", "job")
    with connected_by_flags(arguments, timed=bool(arguments.time_limit_s)) as client:
        dataset, test = upload_tables(client, arguments)
        sparse = dataset.stored_entries is not None
        requests = plan(
            question,
            dataset.id,
            test.id if test else None,
            sparse=sparse,
            several=dataset.has_several_classes,
        )
        audit = conclude(dataset, _parts(client, dataset, requests), test)
        if len(audit.parts) == 1 and (problem := audit.parts[0].error):
            raise ServiceError(problem.status, problem.code, problem.detail, problem.errors)
        if arguments.report:
            arguments.report.write_bytes(_report(client, audit, arguments))
        if job_id := audit.parts[0].job_id:
            save_downloads(client, job_id, arguments)
    print(
        audit.model_dump_json(indent=2)
        if arguments.json
        else audit_text(audit, arguments.file.name)
    )
    return _exit_code(audit)


def _parts(client: "Client", dataset: "Dataset", requests: list["JobRequest"]) -> list["AuditPart"]:
    from breakdown.api_schemas.audit import AuditPart
    from breakdown.results.admission import check_weights
    from breakdown.service.audit.plan import part_name

    accepted, refused = [], []
    for request in requests:
        try:
            check_weights(request, dataset)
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
    from breakdown.service.audit.report import audit_page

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
