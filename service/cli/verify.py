"""`breakdown verify`: recheck a result on this machine, trusting nothing that the service says."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakdown.service.cli._files import add_table_flags, add_test_flags

if TYPE_CHECKING:
    from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
    from breakdown.data.table import Table
    from breakdown.results.certificates import GateEvidence

REJECTED, NOT_WHOLE = 1, 3


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "verify",
        help="recheck a result's certificate and witness",
        description="Rechecks a breakdown, guarantee, harden or loss_design result. Exits with 0 "
        "if its verdict and every proved or shown figure are confirmed, 3 if some could not be "
        "checked, 1 if one is false, and 2 on any other error.",
    )
    parser.add_argument(
        "source",
        metavar="JOB_ID | FOLDER",
        help="with --url, a job; without, a folder that --evidence, --save or save_evidence wrote",
    )
    parser.add_argument("--url", help="the service that ran the job")
    parser.add_argument(
        "--api-key", default=os.environ.get("BREAKDOWN_API_KEY"), help="or BREAKDOWN_API_KEY"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the downloaded files")
    parser.add_argument(
        "--table",
        type=Path,
        metavar="FILE",
        help="your own upload, which the result must be about; it rarely needs the flags below",
    )
    add_test_flags(parser, "likewise, your own test table")
    add_table_flags(parser, required=False)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from breakdown.verification import NOT_CHECKED, Rejected, ending

    whole = True
    try:
        for finding in _findings(arguments):
            print(finding, flush=True)
            whole = whole and not finding.startswith(NOT_CHECKED)
    except Rejected as failure:
        print(f"REJECTED. {failure}")
        return REJECTED
    print(ending(whole))
    return 0 if whole else NOT_WHOLE


def _findings(arguments: argparse.Namespace) -> Iterator[str]:
    from breakdown.client import Client
    from breakdown.verification.folder import jobs_in

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.source)
        if arguments.url:
            folder = arguments.save or Path(scratch)
            with Client(arguments.url, arguments.api_key) as client:
                client.save_evidence(arguments.source, folder)
        elif not folder.is_dir():
            raise OSError(f"{folder} is not a folder. To verify a job by its id, give --url.")
        for each in jobs_in(folder):
            yield from [f"Next is {each.name}."] * (each != folder)
            yield from _findings_of(each, arguments)


def _findings_of(folder: Path, arguments: argparse.Namespace) -> Iterator[str]:
    from breakdown.service.cli._own_table import check_own_table, check_own_test
    from breakdown.verification import verify
    from breakdown.verification.folder import read

    evidence = read(folder)
    if arguments.table is not None:
        evidence = yield from check_own_table(evidence, arguments.table, arguments)
    if arguments.test is not None:
        yield from check_own_test(evidence, arguments.test, arguments)
    yield from verify(evidence, _search)


def _search(
    request: "BreakdownRequest", table: "Table", test: "Table", *, frozen: bool
) -> "GateEvidence":
    """Most evidence needs no search, so the attacks and the provers are loaded only here."""
    from breakdown.jobs.kinds.breakdown import run_gate

    return run_gate(request, table, test, frozen=frozen)
