"""The `breakdown` command.

Each of `_COMMANDS` adds a subcommand, and sets `run` as its parser's default: a function from the
arguments to an exit code. All are imported for `--help`, so they import anything slow in `run`.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import metadata

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._question_flags import without_bare_scaling
from breakdown.service.cli._running import ERROR
from breakdown.service.cli.examples import add_demo, add_reproduce, add_sample
from breakdown.service.cli.operating import add_copy_store, add_serve, add_warm, add_worker
from breakdown.service.cli.questions import add_audit, add_guarantee, add_harden
from breakdown.service.cli.submit import add_submit
from breakdown.service.cli.verify import add_parser as add_verify

INTERRUPTED = 130
_COMMANDS = (
    add_audit,
    add_guarantee,
    add_harden,
    add_submit,
    add_verify,
    add_demo,
    add_sample,
    add_reproduce,
    add_serve,
    add_worker,
    add_warm,
    add_copy_store,
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="breakdown", description="How many bad rows can your model take?"
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("angular-breakdown")
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in _COMMANDS:
        add_command(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit:
        raise
    except BaseException:  # A panic in polars is no Exception.
        # Python would exit with 1, which a pipeline reads as a failed gate.
        sys.excepthook(*sys.exc_info())
        return ERROR


def _run(argv: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has no λ.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(without_bare_scaling(sys.argv[1:] if argv is None else argv))

    try:
        return arguments.run(arguments)
    except (ServiceError, OSError) as error:
        print(f"breakdown: {error}", file=sys.stderr)
        return ERROR
