"""An upload's options as flags, and the service's messages in terms of flags."""

import argparse
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakdown.api_schemas.datasets import Dataset, FileOptions
from breakdown.api_schemas.problems import Problem, ServiceError

if TYPE_CHECKING:
    from breakdown.client import Client

_OPTIONS = [name for name in FileOptions.model_fields if name != "like"]
_LISTS = ("include", "exclude", "categorical")
_SHAPES: dict[str, dict[str, Any]] = {
    **{name: {"action": "extend", "nargs": "+", "metavar": "COLUMN"} for name in _LISTS},
    "label": {"metavar": "COLUMN"},
    "id_column": {"metavar": "COLUMN"},
    "weight_column": {"metavar": "COLUMN"},
    "count_column": {"metavar": "COLUMN"},
    "positive": {"metavar": "CLASS"},
    "header": {"action": argparse.BooleanOptionalAction},
    "missing_values": {"action": "extend", "nargs": "+", "metavar": "TEXT"},
    "missing": {"choices": ["error", "drop", "impute"]},
}
_MODEL_FIELDS = ("regularization", "C", "rho", "l1_ratio", "class_weight", "effort", "seed")
_CRITERION_FIELDS = ("metric", "prediction", "sign", "at_least", "max_drop", "class_value", "level")
_FLAGS = {
    **{name: "--" + name.replace("_", "-") for name in (*FileOptions.model_fields, *_MODEL_FIELDS)},
    "regularization_grid": "--regularization-grid",
    "reference_direction": "--reference-direction",
    "tolerate_fraction": "--tolerate",
    "time_limit_s": "--time-limit",
    **{name: f"--{name}" for name in ("degree", "coef0", "gamma", "radius", "loss", "rows")},
    **{name: "--" + name.replace("_", "-") for name in _CRITERION_FIELDS},
    **{name: f"--{name}" for name in ("losses", "rhos", "standardize", "prove", "tol", "metrics")},
    "degrees": "--angle",
    "row": "--prediction",
    "fraction": "--fraction",
    "test_dataset_id": "--test",
}


def add_table_flags(parser: argparse.ArgumentParser, *, required: bool) -> None:
    group = parser.add_argument_group("the table")
    for name in dict.fromkeys(["label", *reversed(_OPTIONS)]):
        text = FileOptions.model_fields[name].description
        text = "The column that holds each row's class." if name == "label" else text
        needed = required and name == "label"
        group.add_argument(_FLAGS[name], help=text, required=needed, **_SHAPES.get(name, {}))


def upload(client: "Client", path: Path, arguments: argparse.Namespace) -> Dataset:
    options = {name: getattr(arguments, name) for name in _OPTIONS}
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
    text = text.replace("no `criterion`", "no --metric, --angle or other criterion")
    return re.sub(r"`(?:\w+\.)*([A-Za-z]\w*)[.\d]*`", lambda m: _FLAGS.get(m[1], m[0]), text)


def _cure(problem: Problem) -> str:
    """For the two flaws that most raw tables have, and that have a usual answer."""
    columns = [f.column or "" for f in problem.errors if f.code == "id_like_column"]
    ids = [f"--exclude={column}" for column in columns if column.isprintable()]
    gaps = any(fault.code in ("missing_values", "missing_label") for fault in problem.errors)
    return shlex.join(ids + ["--missing=impute"] * gaps)
