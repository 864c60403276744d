"""Looking at a file's columns, and uploading, listing and deleting datasets."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from breakdown.api_schemas.datasets import (
    ColumnList,
    ColumnsOptions,
    Dataset,
    DatasetList,
    FileOptions,
    InlineDataset,
)
from breakdown.api_schemas.jobs import WORKSPACE_NAME
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.identity import Provenance
from breakdown.service.errors import problems
from breakdown.service.parameters import Cursor, Limit
from breakdown.service.state import ServicesDep
from breakdown.service.tables.bodies import FORM, JSON, documented_body
from breakdown.service.tables.work import list_columns, store_file, store_inline, store_wdbc
from breakdown.service.transfer import answer_in_reader, require_body
from breakdown.wording import named, quoted

router = APIRouter(tags=["datasets"])

_SAMPLES = {"wdbc": store_wdbc}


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


@router.post(
    "/v1/datasets",
    status_code=201,
    response_model=Dataset,
    responses=problems(413, 415, 422, 507),
    openapi_extra=documented_body(FORM, FileOptions),
)
async def upload_dataset(request: Request, services: ServicesDep) -> Response:
    """Store a table from a file. One answer names every problem that can be seen."""
    require_body(request, FORM, "JSON goes to /v1/datasets/inline.")
    work = partial(
        store_file, services.datasets, services.settings, request.headers["content-type"]
    )
    return await answer_in_reader(request, services, work, 201, FORM)


@router.post(
    "/v1/datasets/inline",
    status_code=201,
    response_model=Dataset,
    responses=problems(413, 415, 422, 507),
    openapi_extra=documented_body(JSON, InlineDataset),
)
async def create_inline_dataset(request: Request, services: ServicesDep) -> Response:
    """Store a table given as JSON."""
    require_body(request, JSON, "A file goes to /v1/datasets.")
    work = partial(store_inline, services.datasets, services.settings)
    return await answer_in_reader(request, services, work, 201, JSON)


@router.post(
    "/v1/datasets/samples/{name}",
    status_code=201,
    response_model=Dataset,
    responses=problems(404, 413, 507),
)
async def create_sample_dataset(
    name: Annotated[str, Path(examples=[*_SAMPLES])], request: Request, services: ServicesDep
) -> Response:
    """Store a bundled table. `wdbc` has 569 breast tumours, malignant (M) or benign (B)."""
    if name.lower() not in _SAMPLES:
        detail = f"No sample is named {quoted(name)}. Use {named([*_SAMPLES])}."
        raise ServiceError(404, "sample_not_found", detail)
    work = partial(_SAMPLES[name.lower()], services.datasets, services.settings)
    return await answer_in_reader(request, services, work, 201)


@router.get("/v1/datasets", responses=problems(422))
def list_datasets(services: ServicesDep, limit: Limit = 50, cursor: Cursor = None) -> DatasetList:
    """Newest first."""
    items, next_cursor = services.datasets.page(limit, cursor)
    return DatasetList(items=items, next_cursor=next_cursor)


@router.get("/v1/datasets/{dataset_id}", responses=problems(404, 409))
def get_dataset(dataset_id: str, services: ServicesDep) -> Dataset:
    """The answer that its upload gave."""
    return services.datasets.get(dataset_id)


@router.get("/v1/datasets/{dataset_id}/provenance", responses=problems(404, 409))
def get_dataset_provenance(dataset_id: str, services: ServicesDep) -> Provenance:
    """The encoding, row ids and groups, with which `breakdown verify` rebuilds the dataset's id."""
    return Provenance.of(services.datasets.load(dataset_id))


@router.delete("/v1/datasets/{dataset_id}", status_code=204, responses=problems(404, 409, 422, 507))
def delete_dataset(
    dataset_id: str,
    services: ServicesDep,
    with_jobs: Annotated[
        bool, Query(description="Also delete the jobs that use it, finished or not.")
    ] = False,
) -> None:
    """Remove the table, and its jobs' copies of its rows: predictors, scores and plotted rows.

    Those jobs keep their requests, results and certificates, and so the rows that a result names,
    such as a witness's. `with_jobs` removes those too.
    """
    services.removal.delete_dataset(services.caller, dataset_id, with_jobs=with_jobs)


@router.delete("/v1/workspaces/{name}", status_code=204, responses=problems(422, 507))
def delete_workspace(
    name: Annotated[str, Path(pattern=WORKSPACE_NAME)], services: ServicesDep
) -> None:
    """Delete the datasets uploaded with the header `X-Workspace: name`, and cancel its jobs.

    Such an upload is seen only by requests with that header. The same table uploaded without it,
    or in another workspace, stays.
    """
    workspace = services.caller.in_workspace(name).workspace
    assert workspace is not None
    services.removal.delete_workspace(workspace)
