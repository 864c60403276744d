"""What the commands that start from a table's file share: its flags, its outputs and its errors."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from breakdown.api_schemas.datasets import FORMATS, Dataset
from breakdown.api_schemas.problems import ServiceError
from breakdown.service.cli._running import refused_place
from breakdown.service.cli._table_flags import add_table_flags, in_flags, upload

if TYPE_CHECKING:
    from breakdown.client import Client


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help=FORMATS)
    text = "Take metrics on these rows, which are read and encoded as FILE's are."
    add("--test", type=Path, metavar="FILE", help=text)
    add("--json", action="store_true", help="Print one JSON object instead of text.")
    add("--report", type=Path, metavar="OUT.html", help="Also write a report.")
    add_table_flags(parser, required=True)


def add_download_flags(
    parser: argparse.ArgumentParser, *, rows: bool = True, scores: bool = False
) -> None:
    add = parser.add_argument
    if rows:
        text = "Also write the rows that the result names, with their ids and lines in FILE."
        add("--rows-csv", type=Path, metavar="OUT.csv", help=text)
    if scores:
        text = "Also write each row's score, with its proved limits."
        add("--scores", type=Path, metavar="OUT.csv", help=text)
    add("--job", type=Path, metavar="OUT.json", help="Also write the job, as the service gives it.")


def save_downloads(client: "Client", job_id: str, arguments: argparse.Namespace) -> None:
    """A result that names no rows leaves no file, and the command still gives its verdict."""
    if arguments.job:
        arguments.job.write_bytes(client.job(job_id).model_dump_json(indent=2).encode())
    if getattr(arguments, "scores", None):
        arguments.scores.write_bytes(client.download(job_id, "scores.csv"))
    try:
        if getattr(arguments, "rows_csv", None):
            arguments.rows_csv.write_bytes(client.download(job_id, "rows.csv"))
    except ServiceError as error:
        if error.problem.code != "rows_not_found":
            raise
        print(f"breakdown: --rows-csv is not written. {in_flags(str(error))}", file=sys.stderr)


def told_in_flags(run: Callable[[argparse.Namespace], int], arguments: argparse.Namespace) -> int:
    try:
        return run(arguments)
    except OSError as error:
        place = error.filename or "The output"
        failure = ServiceError(422, "unusable_file", f"{place}: {error.strerror}.")
    except ServiceError as error:
        failure = error
    if refused_place(failure) is not None:
        failure.problem.detail = failure.problem.errors[0].message
    failure.problem.detail = in_flags(failure.problem.detail)
    if arguments.json:
        print(failure.problem.model_dump_json(indent=2))
    raise failure


def check_paths(arguments: argparse.Namespace, *outputs: str) -> None:
    """`outputs` names the flags that give a file to write."""
    taken = {"the table": arguments.file, "the test table": arguments.test}
    for table in filter(None, taken.values()):
        table.open("rb").close()
    check_outputs(arguments, taken, *outputs)


def check_outputs(
    arguments: argparse.Namespace, inputs: dict[str, Path | None], *outputs: str
) -> None:
    taken = dict(inputs)
    for output in outputs:
        if (path := getattr(arguments, output)) is None:
            continue
        flag = output.replace("_", "-")
        if path.is_dir() or not path.parent.is_dir():
            raise _unusable(f"--{flag} {path} is not a file in a folder that exists.")
        for name, other in taken.items():
            if other and _same_file(path, other):
                raise _unusable(f"--{flag} would overwrite {name}.")
        taken[f"--{flag}"] = path


def _same_file(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()


def _unusable(cause: str) -> ServiceError:
    return ServiceError(422, "unusable_file", f"{cause} Give another path.")


def upload_tables(
    client: "Client", arguments: argparse.Namespace
) -> tuple[Dataset, Dataset | None]:
    dataset = upload(client, arguments.file, arguments)
    if arguments.test is None:
        return dataset, None
    shared = ("encoding", "delimiter", "decimal", "sheet", "header", "missing", "unseen")
    options = {name: getattr(arguments, name) for name in shared}
    # This also turns off the weights that a file declares.
    options["exclude"] = arguments.exclude
    try:
        return dataset, client.upload(arguments.test, like=dataset, **options)
    except ServiceError as error:
        error.problem.detail = f"In the test table: {error}"
        raise
