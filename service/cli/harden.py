"""`breakdown harden`"""

import argparse
import shlex
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from breakdown.api_schemas.models import LossName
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
    add_question_flags,
    choices_from,
    given,
    numbers,
)
from breakdown.service.cli._running import (
    GATE_EXIT_CODES,
    add_service_flags,
    connected_by_flags,
    run_job,
)
from breakdown.service.cli._words import share, word

if TYPE_CHECKING:
    from breakdown.api_schemas.kinds import JobRequest


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "harden",
        help="find a model to train instead of yours",
        usage="%(prog)s FILE --label COLUMN --loss LOSS --contamination KIND --tolerate SHARE "
        "[options]",
        description="Searches λ, class weights, the loss and ρ. With a criterion, it chooses the "
        "best cross-validated model that passes; without, the highest proved balanced accuracy.",
        epilog="Exit codes: 0 the choice passes, 1 it fails or no model will do, 3 inconclusive, "
        "2 an error. With --test, a metric's verdict is that on the test rows.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser, rows=False)
    add_model_flags(parser, compares=False)
    add = add_question_flags(parser, compares=False).add_argument
    text = "The share of rows that are bad, such as 0.02 or 2%%."
    add(
        "--tolerate",
        dest="tolerate_fraction",
        type=share,
        metavar="SHARE",
        required=True,
        help=text,
    )
    add("--reference-direction", **numbers("B"), help="Measure angles from these coefficients.")
    losses: dict[str, Any] = numbers("LOSS") | {"type": word, "choices": get_args(LossName)}
    add("--losses", **losses, help="The losses to try. Default: yours and the usual ones.")
    add("--rhos", **numbers("RHO"), help="The caps to try on them; 1 is no cap.")
    add_criterion_flags(parser, default="none")
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _run))


def _run(arguments: argparse.Namespace) -> int:
    from breakdown.api_schemas.audit import Hardening
    from breakdown.api_schemas.kinds.harden import HardenRequest, HardenResult
    from breakdown.service.audit.findings import outcome_of
    from breakdown.service.audit.flags import model_flags
    from breakdown.service.cli._harden_text import harden_text

    typed = _request(arguments, "unknown", None)  # A mistake in the flags is told before any work.
    check_paths(arguments, "report", "job")
    with connected_by_flags(arguments, timed=bool(arguments.time_limit_s)) as client:
        dataset, test = upload_tables(client, arguments)
        job = run_job(client, _request(arguments, dataset.id, test.id if test else None))
        if arguments.report:
            arguments.report.write_bytes(client.download(job.id, "report"))
        save_downloads(client, job.id, arguments)
    request, result = job.request, job.result
    assert isinstance(request, HardenRequest) and isinstance(result, HardenResult)
    assert isinstance(typed, HardenRequest)
    found = Hardening(
        dataset=dataset,
        test_dataset=test,
        summary=result.summary,
        job_id=job.id,
        request=request,
        result=result,
        flags=shlex.join(model_flags(result.model, typed.model)) if result.model else None,
    )
    as_json = arguments.json
    print(found.model_dump_json(indent=2) if as_json else harden_text(found, arguments.file.name))
    return GATE_EXIT_CODES[outcome_of(result)]


def _request(arguments: argparse.Namespace, dataset_id: str, test_id: str | None) -> "JobRequest":
    from breakdown.service.audit.plan import check_radius, contamination_body, parse_request

    choices = choices_from(arguments)
    check_radius(choices)
    asked = ("tolerate_fraction", "losses", "rhos", "angle_metric", "reference_direction")
    return parse_request(
        {
            "kind": "harden",
            "dataset_id": dataset_id,
            "test_dataset_id": test_id,
            "model": choices.model,
            "contamination": contamination_body(arguments.contamination, choices.radius),
            "criterion": criterion_from(arguments),
            **given(arguments, *asked),
            **choices.job,
        }
    )
