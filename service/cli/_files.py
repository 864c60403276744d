"""What the commands that start from a table's file share: its flags, its upload and the outputs.

The service's messages name the fields of a request, so they are reworded here to name flags.
"""

import argparse
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakdown.api_schemas.criteria import WaldOptions
from breakdown.api_schemas.datasets import FORMATS, Dataset, FileFormat, FileOptions
from breakdown.api_schemas.problems import Problem, ServiceError
from breakdown.service.cli._question_flags import excluded_columns, group_columns
from breakdown.service.cli._running import refused_place

if TYPE_CHECKING:
    from breakdown.client import Client

_OPTIONS = [name for name in FileOptions.model_fields if name != "like"]
_LISTS = ("include", "exclude", "categorical", "group_columns")
_OWN_TO_A_FILE = ("encoding", "delimiter", "decimal", "sheet")
_SHAPES: dict[str, dict[str, Any]] = {
    **{name: {"action": "extend", "nargs": "+", "metavar": "COLUMN"} for name in _LISTS},
    **{name: {"metavar": "COLUMN"} for name in _OPTIONS if name.endswith(("label", "_column"))},
    "outcome": {"choices": ["class", "number"]},
    "positive": {"metavar": "CLASS"},
    "header": {"action": argparse.BooleanOptionalAction},
    "missing_values": {"action": "extend", "nargs": "+", "metavar": "TEXT"},
    "missing": {"choices": ["error", "drop", "impute"]},
}
_MODEL_FIELDS = ("regularization", "C", "rho", "l1_ratio", "class_weight", "effort", "seed")
_LIMITS = ("at_least", "max_drop", "at_most", "max_rise")
_CRITERION_FIELDS = ("metric", "prediction", "sign", *_LIMITS, "class_value", "level")
_OF_A_REGRESSION = (
    *WaldOptions.model_fields,
    *("fixed_effects", "significance", "minus", "low", "high", "features"),
)
_FLAGS = {
    **{name: "--" + name.replace("_", "-") for name in (*FileOptions.model_fields, *_MODEL_FIELDS)},
    "regularization_grid": "--regularization-grid",
    "reference_direction": "--reference-direction",
    "tolerate_fraction": "--tolerate",
    "time_limit_s": "--time-limit",
    **{name: f"--{name}" for name in ("degree", "coef0", "gamma", "radius", "loss", "rows")},
    **{name: "--" + name.replace("_", "-") for name in _CRITERION_FIELDS},
    "within": "--within",
    **{name: f"--{name}" for name in ("losses", "rhos", "standardize", "prove", "tol", "metrics")},
    **{name: "--" + name.replace("_", "-") for name in ("threshold", "only", "from_class", "by")},
    **{name: "--" + name.replace("_", "-") for name in _OF_A_REGRESSION},
    "estimator": "--estimator",
    "transform": "--transform",
    **{name: "--" + name.replace("_", "-") for name in ("max_cost", "transforms", "vote_parts")},
    "draws": "--draws",
    "degrees": "--angle",
    "row": "--prediction",
    "fraction": "--fraction",
    "test_dataset_id": "--test",
}


def add_table_flags(parser: argparse.ArgumentParser, *, required: bool) -> None:
    group = parser.add_argument_group("the table")
    for name in dict.fromkeys(["label", *reversed(_OPTIONS)]):
        text = FileOptions.model_fields[name].description
        text = "The column that holds each row's class or outcome." if name == "label" else text
        needed = required and name == "label"
        group.add_argument(_FLAGS[name], help=text, required=needed, **_SHAPES.get(name, {}))


def upload(client: "Client", path: Path, arguments: argparse.Namespace) -> Dataset:
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    options |= {"group_columns": group_columns(arguments), "exclude": excluded_columns(arguments)}
    try:
        return client.upload(path, **options)
    except ServiceError as error:
        problem = error.problem
        problem.detail = re.sub(r" (?=\(\d\) [A-Z'])", "\n  ", in_flags(problem.detail))
        if cure := _cure(problem):
            problem.detail += f"\nTo go on, add: {cure}"
        raise


def in_flags(text: str) -> str:
    """`model.l1_ratio` becomes --l1-ratio."""
    text = text.replace("et `header` to false", "et --no-header")
    text = text.replace("et `header` to true", "et --header")
    text = text.replace("et `standardize` to false", "et --no-standardize")
    text = text.replace('et `standardize` to "fixed"', "et --standardize fixed")
    text = text.replace("the result's `model` then gives", "--json then gives as result.model")
    text = text.replace("the `criterion` `sign`", "`sign`").replace("a `feature`:", "a feature:")
    # As a flag, `outcome` is the upload's option, and not the contamination of that name.
    text = text.replace("`drop` or `outcome`", "drop or outcome")
    text = text.replace("`outcome` moves", "--contamination outcome moves")
    text = text.replace("no `criterion`", "no --metric, --angle or other criterion")
    text = re.sub(r"`(contamination\.)?only\.[^`]*`", "--only", text)
    if re.search("selection.gap", text):
        text = re.sub(r"`(criterion\.)?by`", "--gap-by", text)
    text = re.sub(r"`model\.params\.(\w+)[^`]*`", r"--param \1", text)
    return re.sub(r"`(?:\w+\.)*([A-Za-z]\w*)[.\d]*`", lambda m: _FLAGS.get(m[1], m[0]), text)


def _cure(problem: Problem) -> str:
    """For the two flaws that most raw tables have, and that have a usual answer."""
    columns = [f.column or "" for f in problem.errors if f.code == "id_like_column"]
    ids = [f"--exclude={column}" for column in columns if column.isprintable()]
    gaps = any(fault.code in ("missing_values", "missing_label") for fault in problem.errors)
    return shlex.join(ids + ["--missing=impute"] * gaps)


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help=FORMATS)
    text = "Take metrics on these rows, which are read and encoded as FILE's are."
    add_test_flags(parser, text)
    add("--json", action="store_true", help="Print one JSON object instead of text.")
    add("--report", type=Path, metavar="OUT.html", help="Also write a report.")
    add_table_flags(parser, required=True)


def add_test_flags(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("--test", type=Path, metavar="FILE", help=text)
    for name in _OWN_TO_A_FILE:
        own = f"The test table's own --{name}, if it differs."
        parser.add_argument(f"--test-{name}", metavar=name.upper(), help=own)


def format_of_test(arguments: argparse.Namespace) -> dict[str, Any]:
    """The training file's, but for what its own flags say."""
    given = {name: getattr(arguments, name) for name in FileFormat.model_fields}
    given |= {name: getattr(arguments, f"test_{name}") or given[name] for name in _OWN_TO_A_FILE}
    return {name: value for name, value in given.items() if value is not None}


def in_test_flags(text: str) -> str:
    return re.sub(f"`({'|'.join(_OWN_TO_A_FILE)})`", r"--test-\1", text)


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
    add_evidence_flag(parser)


def add_evidence_flag(parser: argparse.ArgumentParser) -> None:
    text = (
        "Also write what `breakdown verify DIR` checks, with no service. It holds your table, and "
        "replaces earlier evidence there."
    )
    parser.add_argument("--evidence", type=Path, metavar="DIR", help=text)


def save_evidence_of_each(client: "Client", job_ids: dict[str, str], folder: Path) -> None:
    """Of several jobs, each in the folder of its name."""
    from breakdown.verification.folder import discard

    discard(folder)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name, job_id in job_ids.items():
        client.save_evidence(job_id, folder / name)


def save_downloads(client: "Client", job_id: str, arguments: argparse.Namespace) -> None:
    """A result that names no rows leaves no file, and the command still gives its verdict."""
    if arguments.job:
        arguments.job.write_bytes(client.job(job_id).model_dump_json(indent=2).encode())
    if getattr(arguments, "scores", None):
        arguments.scores.write_bytes(client.download(job_id, "scores.csv"))
    try:
        if getattr(arguments, "rows_csv", None):
            whose = getattr(arguments, "rows_of", None)
            name = f"rows.csv?of={whose}" if whose else "rows.csv"
            arguments.rows_csv.write_bytes(client.download(job_id, name))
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


def check_paths(arguments: argparse.Namespace) -> None:
    """For a command that has `add_file_flags` and `add_download_flags`."""
    taken = {"the table": arguments.file, "the test table": arguments.test}
    for table in filter(None, taken.values()):
        table.open("rb").close()
    check_outputs(arguments, taken, "report", "scores", "rows_csv", "job")


def check_outputs(
    arguments: argparse.Namespace, inputs: dict[str, Path | None], *outputs: str
) -> None:
    """`outputs` names the flags that give a file to write."""
    taken = dict(inputs)
    for output in outputs:
        if (path := getattr(arguments, output, None)) is None:
            continue
        flag = output.replace("_", "-")
        if path.is_dir() or not path.parent.is_dir():
            raise _unusable(f"--{flag} {path} is not a file in a folder that exists.")
        for name, other in taken.items():
            if other and _same_file(path, other):
                raise _unusable(f"--{flag} would overwrite {name}.")
        taken[f"--{flag}"] = path
    if getattr(arguments, "evidence", None) is not None:
        _check_evidence(arguments.evidence, taken)


def _check_evidence(folder: Path, taken: dict[str, Path | None]) -> None:
    from breakdown.verification.folder import NAMES, require_free

    places = [folder, *(folder / name for name in NAMES)]
    for name, other in taken.items():
        if other and any(_same_file(place, other) for place in places):
            raise _unusable(f"--evidence would overwrite {name}.")
    try:
        require_free(folder)
    except OSError as error:
        raise ServiceError(422, "unusable_file", f"--evidence: {error}") from None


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
    options = format_of_test(arguments) | {"missing": arguments.missing, "unseen": arguments.unseen}
    # This also turns off the weights that a file declares.
    options["exclude"] = arguments.exclude
    try:
        return dataset, client.upload(arguments.test, like=dataset, **options)
    except ServiceError as error:
        error.problem.detail = f"In the test table: {in_test_flags(str(error))}"
        raise
