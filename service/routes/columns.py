"""A look at a file before it is uploaded."""

from functools import partial

from fastapi import APIRouter, Request, Response

from breakdown.api_schemas.columns import ColumnList, ColumnsOptions
from breakdown.service.errors import problems
from breakdown.service.state import ServicesDep
from breakdown.service.tables.bodies import FORM, documented_body
from breakdown.service.tables.preview import list_columns
from breakdown.service.tables.transfer import answer_in_reader, require_body

router = APIRouter(tags=["datasets"])


@router.post(
    "/v1/columns",
    response_model=ColumnList,
    responses=problems(413, 415, 422, 507),
    openapi_extra=documented_body(FORM, ColumnsOptions),
)
async def list_file_columns(request: Request, services: ServicesDep) -> Response:
    """The columns of a file, as an upload would read them. Nothing is stored."""
    require_body(request, FORM, "Only a file has columns to find.")
    work = partial(list_columns, services.settings, request.headers["content-type"])
    return await answer_in_reader(request, services, work, 200, FORM)
