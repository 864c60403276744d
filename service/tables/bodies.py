"""The bodies that carry a table: how they are parsed, in a reader, and how they are documented."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath
from typing import IO, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, create_form_parser

from breakdown.api_schemas.datasets import FORMATS, UNNAMED_FILE, InlineRows
from breakdown.api_schemas.problems import ServiceError, parse_json, refusal, validation_problem
from breakdown.service.tables.limits import MIB
from breakdown.wording import clipped, quoted

Options = TypeVar("Options", bound=BaseModel)
Rows = TypeVar("Rows", bound=InlineRows)
JSON = "application/json"
FORM = "multipart/form-data"
_MOST_FIELDS, _MOST_NAME_CHARACTERS = 200_000, 255


@contextmanager
def parsed_form(
    body: IO[bytes], content_type: str, model: type[Options]
) -> Iterator[tuple[IO[bytes], str | None, Options]]:
    """The form's `file`, that file's name, and its other fields as options."""
    fields: list[Field] = []
    files: list[File] = []

    def add(parts: list[Any], part: Field | File) -> None:
        if len(fields) + len(files) >= _MOST_FIELDS:
            raise FormParserError(f"it has over {_MOST_FIELDS:,} fields")
        parts.append(part)

    try:
        parser = create_form_parser(
            {"Content-Type": content_type.encode("latin-1")},
            lambda field: add(fields, field),
            lambda file: add(files, file),
            config={"MAX_MEMORY_FILE_SIZE": math.inf},  # It is about to be read whole.
        )
        while chunk := body.read(MIB):
            parser.write(chunk)
        parser.finalize()
        body.truncate(0)  # The file has been copied out of it.
    except ValueError as error:
        detail = f"The body is not a readable form: {clipped(str(error))}. Send it again."
        raise ServiceError(422, "invalid_form", detail) from None
    try:
        if [file.field_name for file in files] != [b"file"]:
            detail = "Send exactly one file, in the field `file`, as in `curl -F file=@table.csv`."
            raise refusal("invalid_request", "file", detail)
        yield files[0].file_object, _name(files[0]), _validated(model, _form_values(fields, model))
    finally:
        for file in files:
            file.close()


def _name(file: File) -> str | None:
    """Without any folders, which are the user's own business."""
    name = PureWindowsPath((file.file_name or b"").decode(errors="replace")).name
    return None if name in ("", UNNAMED_FILE) else name[:_MOST_NAME_CHARACTERS]


def _form_values(fields: list[Field], model: type[BaseModel]) -> dict[str, Any]:
    given = defaultdict(list)
    for field in fields:
        name = (field.field_name or b"").decode(errors="replace")
        try:
            # A browser sends the fields left blank too.
            if field.value or name == "missing_values":
                given[name].append((field.value or b"").decode())
        except UnicodeDecodeError:
            detail = f"The field {quoted(name)} is not UTF-8. `encoding` is for the file alone."
            raise refusal("invalid_request", clipped(name), detail) from None
    values: dict[str, Any] = {}
    for name, found in given.items():
        declared = model.model_fields.get(name)
        annotation = declared and declared.annotation
        is_list = list in map(get_origin, (annotation, *get_args(annotation)))
        if declared is not None and not is_list and len(set(found)) > 1:
            raise refusal("invalid_request", name, f"`{name}` is given twice. Give it once.")
        values[name] = found if is_list else found[0]
    return values


def parsed_json(body: IO[bytes], model: type[Rows]) -> Rows:
    # NaN and Infinity are let through, so that the error can name their cell.
    document = parse_json(body.read(), allow_inf_nan=True)
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list) or not rows:
        return _validated(model, document)
    for index, row in enumerate(rows):
        if not isinstance(row, list):
            detail = f"rows[{index}] is not a list. Give each row as a list, one value per column."
            raise refusal("invalid_request", f"rows.{index}", detail)
    return _validated(model, document | {"rows": [[]]}).model_copy(update={"rows": rows})


def _validated(model: type[Options], values: Any) -> Options:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise validation_problem(error.errors(), values) from None


def documented_body(media_type: str, model: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`, since FastAPI would parse a declared body in the API's process."""
    schema = _form_schema(model) if media_type == FORM else model.model_json_schema()
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def _form_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    # A form has no null, and generated clients would send the word "None" for it.
    for field in schema["properties"].values():
        if "anyOf" in field:
            field |= field.pop("anyOf")[0]
            del field["default"]
    file = {
        "type": "string",
        "format": "binary",
        "description": f"{FORMATS}, plain, gzipped or zipped.",
    }
    schema["properties"] = {"file": file, **schema["properties"]}
    schema["required"] = ["file", *schema.get("required", [])]
    return schema
