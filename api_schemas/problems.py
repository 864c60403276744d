"""RFC 9457 problems, and the one exception that carries them."""

from collections.abc import Sequence
from http import HTTPStatus

from pydantic import Field

from breakdown.api_schemas.base import ResponseBody


class Fault(ResponseBody):
    """One field of a request, or one cell or column of a table, that is at fault."""

    message: str
    field: str | None = Field(default=None, description="Dotted path, such as `model.rho`.")
    column: str | None = None
    row: int | None = Field(default=None, description="Counts data rows from 0.")
    value: str | None = None
    code: str | None = Field(
        default=None,
        description="In a table, the kind of fault. One answer may list several.",
    )


class Problem(ResponseBody):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: programs may branch on it.")
    detail: str = Field(description="The cause and the cure.")
    errors: list[Fault] = Field(default_factory=list)


class ServiceError(Exception):
    def __init__(self, status: int, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(status, code, detail, errors)
        self.problem = Problem(
            title=HTTPStatus(status).phrase,
            status=status,
            code=code,
            detail=detail,
            errors=list(errors),
        )

    def __str__(self) -> str:
        return self.problem.detail


def refusal(code: str, field: str, detail: str) -> ServiceError:
    """A 422 that points at one field."""
    return ServiceError(422, code, detail, [Fault(field=field, message=detail)])
