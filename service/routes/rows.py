"""Rows in and out: predictions for new ones, and the clean and the contaminated table as CSV."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from api_schemas.kinds.breakdown import BreakdownRequest, BreakdownResult
from api_schemas.kinds.fit import FitRequest
from api_schemas.predictions import PredictionFile, PredictionRows, Predictions
from api_schemas.problems import ServiceError
from service.errors import problems
from service.state import Services, ServicesDep
from service.tables.bodies import FORM, JSON, documented_body
from service.tables.export import csv_chunks
from service.tables.scoring import Scorer
from service.tables.transfer import answer_in_reader, require_body

router = APIRouter()

RowIndex = Annotated[
    bool, Query(description="Add a first column with each row's index in the uploaded table.")
]
_PREDICTION_PROBLEMS = problems(404, 409, 413, 415, 422, 507)
_CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}},
    **problems(404, 409, 422),
}


@router.post(
    "/v1/jobs/{job_id}/predictions",
    tags=["jobs"],
    response_model=Predictions,
    responses=_PREDICTION_PROBLEMS,
    openapi_extra=documented_body(JSON, PredictionRows),
)
async def predict(job_id: str, request: Request, services: ServicesDep) -> Response:
    """Score new rows with the model of a finished `fit` job."""
    scorer = await run_in_threadpool(_scorer, services, job_id)
    require_body(request, JSON, "A file goes to /v1/jobs/{id}/predictions/file.")
    return await answer_in_reader(request, services, scorer.score_json, 200, JSON)


# A route of its own: openapi-python-client writes broken code for one with two kinds of body.
@router.post(
    "/v1/jobs/{job_id}/predictions/file",
    tags=["jobs"],
    response_model=Predictions,
    responses=_PREDICTION_PROBLEMS,
    openapi_extra=documented_body(FORM, PredictionFile),
)
async def predict_file(job_id: str, request: Request, services: ServicesDep) -> Response:
    """Score the rows of a file with the model of a finished `fit` job."""
    scorer = await run_in_threadpool(_scorer, services, job_id)
    require_body(request, FORM, "JSON goes to /v1/jobs/{id}/predictions.")
    work = partial(scorer.score_file, request.headers["content-type"], services.store.scratch)
    return await answer_in_reader(request, services, work, 200, FORM)


def _scorer(services: Services, job_id: str) -> Scorer:
    job = services.jobs.succeeded(job_id)
    predictor = services.jobs.attachment(job_id, "predictor")
    if not isinstance(job.request, FitRequest) or predictor is None:
        detail = f"This is a `{job.kind}` job. Submit its model as a `fit` job, and use that."
        raise ServiceError(409, "not_a_fit", detail)
    datasets, dataset_id = services.datasets, job.request.dataset_id
    encoding = datasets.encoding(dataset_id)
    return Scorer(datasets.get(dataset_id), encoding, predictor, services.settings)


@router.get("/v1/jobs/{job_id}/witness.csv", tags=["jobs"], response_class=Response, responses=_CSV)
def get_witness_csv(job_id: str, services: ServicesDep, row_index: RowIndex = False) -> Response:
    """The contaminated table of a `breakdown` job: the encoded features, then the label."""
    job = services.jobs.succeeded(job_id)
    if not isinstance(job.request, BreakdownRequest) or not isinstance(job.result, BreakdownResult):
        detail = f"This `{job.kind}` job has no witness. Witnesses come from `breakdown` jobs."
        raise ServiceError(404, "witness_not_found", detail)
    if job.result.witness is None:
        detail = "This job found no witness. A higher `effort` or another `contamination` may."
        raise ServiceError(404, "witness_not_found", detail)
    table = services.datasets.load(job.request.dataset_id, with_ids=False)
    chunks = csv_chunks(table, job.result.witness.replacements, row_index=row_index)
    return _download(chunks, "witness.csv")


@router.get(
    "/v1/datasets/{dataset_id}/table.csv",
    tags=["datasets"],
    response_class=Response,
    responses=_CSV,
)
def get_table_csv(dataset_id: str, services: ServicesDep, row_index: RowIndex = False) -> Response:
    """The table as the jobs see it: the encoded features, then the label."""
    chunks = csv_chunks(services.datasets.load(dataset_id, with_ids=False), row_index=row_index)
    return _download(chunks, "table.csv")


def _download(chunks: Iterator[bytes], name: str) -> Response:
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, headers=headers, media_type="text/csv")
