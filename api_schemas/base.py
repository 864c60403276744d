"""What every request and response shares."""

from pydantic import BaseModel, ConfigDict, Field


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ResponseBody(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, json_schema_serialization_defaults_required=True)


class Notice(ResponseBody):
    """A warning: the answer stands, but something about it deserves a look."""

    code: str
    message: str
    columns: list[str] = Field(default_factory=list)
