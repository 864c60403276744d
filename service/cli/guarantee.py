"""`breakdown guarantee`"""

import argparse
from functools import partial
from typing import TYPE_CHECKING, get_args

from breakdown.api_schemas.criteria import MetricName
from breakdown.service.cli._criterion_flags import WHOSE_RECALL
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
)
from breakdown.service.cli._running import add_service_flags, connected_by_flags, run_job
from breakdown.service.cli._words import share, word

if TYPE_CHECKING:
    from breakdown.api_schemas.kinds import JobRequest


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "guarantee",
        help="find what so many bad rows can do to your model's metrics and coefficients",
        usage="%(prog)s FILE --label COLUMN --loss LOSS --C C --contamination KIND --rows N "
        "[options]",
        description="Proves how far each metric, prediction and coefficient can move, and shows "
        "bad rows that move it.",
        epilog="Exit codes: 0 done, 2 an error.",
        allow_abbrev=False,
    )
    add_file_flags(parser)
    add_download_flags(parser, scores=True)
    add_model_flags(parser, compares=False)
    group = add_question_flags(parser, compares=False)
    budget = group.add_mutually_exclusive_group(required=True).add_argument
    budget("--rows", type=int, metavar="N", help="How many rows are bad.")
    budget("--fraction", type=share, metavar="SHARE", help="Or their share, such as 0.01 or 1%%.")
    add, names = group.add_argument, get_args(MetricName)
    add("--class-value", metavar="CLASS", help=f"{WHOSE_RECALL} With no class, there is no recall.")
    text = f"Of {', '.join(names)}. Default: all. Accuracy and agreement are always given."
    add(
        "--metrics",
        type=word,
        choices=names,
        action="extend",
        nargs="+",
        metavar="METRIC",
        help=text,
    )
    add_proof_flags(group)
    add_service_flags(parser)
    parser.set_defaults(run=partial(told_in_flags, _run))


def _run(arguments: argparse.Namespace) -> int:
    from breakdown.api_schemas.audit import Guarantee
    from breakdown.service.cli._guarantee_text import guarantee_text

    _request(arguments, "unknown", None)  # A mistake in the flags is told before any work.
    check_paths(arguments, "report", "scores", "rows_csv", "job")
    with connected_by_flags(arguments, timed=bool(arguments.time_limit_s)) as client:
        dataset, test = upload_tables(client, arguments)
        job = run_job(client, _request(arguments, dataset.id, test.id if test else None))
        if arguments.report:
            arguments.report.write_bytes(client.download(job.id, "report"))
        save_downloads(client, job.id, arguments)
    assert job.result is not None
    found = Guarantee.model_validate(
        {
            "dataset": dataset,
            "test_dataset": test,
            "summary": job.result.summary,
            "job_id": job.id,
            "request": job.request,
            "result": job.result,
        }
    )
    as_json = arguments.json
    print(
        found.model_dump_json(indent=2) if as_json else guarantee_text(found, arguments.file.name)
    )
    return 0


def _request(arguments: argparse.Namespace, dataset_id: str, test_id: str | None) -> "JobRequest":
    from breakdown.service.audit.plan import check_radius, contamination_body, parse_request

    choices = choices_from(arguments)
    check_radius(choices)
    return parse_request(
        {
            "kind": "guarantee",
            "dataset_id": dataset_id,
            "test_dataset_id": test_id,
            "model": choices.model,
            "contamination": contamination_body(arguments.contamination, choices.radius),
            **given(
                arguments,
                "rows",
                "fraction",
                "class_value",
                "metrics",
                "angle_metric",
                "prove",
                "tol",
            ),
            **choices.job,
        }
    )
