"""What every request and response shares."""

from itertools import islice
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

MOST_FAULTS = 50
"""A fault costs a thousand bytes to describe and two to commit, so validation stops early. A list
that may be long says `fail_fast`, and a mapping `IN_PIECES`."""


def _in_pieces(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(given, dict) and len(given) > MOST_FAULTS:
        items = iter(given.items())
        while piece := dict(islice(items, MOST_FAULTS)):
            validate(piece)
    return validate(given)


IN_PIECES = WrapValidator(_in_pieces)


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_unknown_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) <= MOST_FAULTS:
            return given
        unknown = islice((name for name in given if name not in cls.model_fields), MOST_FAULTS)
        return {name: given[name] for name in (*cls.model_fields, *unknown) if name in given}


class ResponseBody(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, json_schema_serialization_defaults_required=True)


class Notice(ResponseBody):
    """A warning: the answer stands, but something about it deserves a look."""

    code: str
    message: str
    columns: list[str] = Field(default_factory=list)
