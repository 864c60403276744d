"""Settings as flags. A flag wins over its environment variable."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from breakdown.api_schemas.problems import ServiceError

if TYPE_CHECKING:
    from breakdown.service.settings import Settings


def add_flags(parser: argparse.ArgumentParser, fields: Mapping[str, FieldInfo]) -> None:
    parser.epilog = "Each flag is also an environment variable, such as BREAKDOWN_DATA_DIR."
    for name, field in fields.items():
        text = field.description or ""
        if field.annotation is bool:
            parser.add_argument(_flag(name), action="store_true", default=None, help=text)
            continue
        if "Default" not in text and field.default_factory is None:
            text += f" Default: {field.default}."
        parser.add_argument(_flag(name), metavar=name.rpartition("_")[2].upper(), help=text)


def settings_from(arguments: argparse.Namespace) -> "Settings":
    from breakdown.service.settings import Settings

    given = {n: v for n, v in vars(arguments).items() if n in Settings.model_fields}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = [(str(fault["loc"][0]), fault["msg"]) for fault in error.errors()]
        raise misconfigured(
            " ".join(f"{_flag(name)} (BREAKDOWN_{name.upper()}): {why}." for name, why in faults)
        ) from error


def misconfigured(detail: str) -> ServiceError:
    return ServiceError(422, "invalid_setting", detail)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
