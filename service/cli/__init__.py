"""The `breakdown` command.

Each module here that defines `add_parser(subparsers)` adds a subcommand, and sets `run` as its
parser's default: a function from the arguments to an exit code. All are imported for `--help`, so
they import anything slow inside `run`.
"""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import metadata

ERROR = 2
INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="breakdown", description="How many bad rows can your classifier take?"
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("angular-breakdown")
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            if hasattr(module, "add_parser"):
                module.add_parser(subparsers)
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
    from breakdown.api_schemas.problems import ServiceError
    from breakdown.service.cli._model_flags import without_bare_scaling

    arguments = _parser().parse_args(without_bare_scaling(sys.argv[1:] if argv is None else argv))

    try:
        return arguments.run(arguments)
    except (ServiceError, OSError) as error:
        print(f"breakdown: {error}", file=sys.stderr)
        return ERROR
