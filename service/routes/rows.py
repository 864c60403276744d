"""Rows in and out: predictions for new ones, and tables and a result's rows as CSV."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.kinds.fit import FitRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult, Scores
from breakdown.api_schemas.predictions import PredictionFile, PredictionRows, Predictions
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.listed_rows import rows_csv, rows_named
from breakdown.service.downloads import CSV, download
from breakdown.service.errors import problems
from breakdown.service.state import Services, ServicesDep
from breakdown.service.tables.bodies import FORM, JSON, documented_body
from breakdown.service.tables.export import csv_chunks, scores_chunks
from breakdown.service.tables.scoring import Scorer
from breakdown.service.tables.transfer import answer_in_reader, require_body

router = APIRouter()

RowIndex = Annotated[
    bool, Query(description="Add a first column with each row's index in the uploaded table.")
]
RowsOf = Annotated[
    str | None,
    Query(
        max_length=100,
        description="Which of the result's lists: `relaxed_witness`, a gate's `harm.0` and so on, "
        "an overlap's `n_complete`, or influence's `groups`. Default: the main one.",
    ),
]
_PREDICTION_PROBLEMS = problems(404, 409, 413, 415, 422, 507)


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
    work = partial(scorer.score_file, request.headers["content-type"])
    return await answer_in_reader(request, services, work, 200, FORM)


def _scorer(services: Services, job_id: str) -> Scorer:
    job = services.jobs.succeeded(job_id)
    predictor = services.jobs.attachment(job_id, "predictor")
    if not isinstance(job.request, FitRequest):
        detail = f"This is a `{job.kind}` job. Submit its model as a `fit` job, and use that."
        raise ServiceError(409, "not_a_fit", detail)
    datasets, dataset_id = services.datasets, job.request.dataset_id
    encoding = datasets.encoding(dataset_id)
    if predictor is None:
        raise ServiceError(404, "predictor_not_found", _stripped("model"))
    return Scorer(datasets.get(dataset_id), encoding, predictor, services.settings)


def _stripped(what: str) -> str:
    return f"Deleting its dataset removed this job's {what} too. Submit the job again."


@router.get("/v1/jobs/{job_id}/witness.csv", tags=["jobs"], response_class=Response, responses=CSV)
def get_witness_csv(job_id: str, services: ServicesDep, row_index: RowIndex = False) -> Response:
    """The contaminated table of a `breakdown` or `guarantee` job: features, then the label."""
    job = services.jobs.succeeded(job_id)
    if not isinstance(job.result, BreakdownResult | GuaranteeResult):
        detail = (
            f"This `{job.kind}` job has no witness. Witnesses come from `breakdown` and "
            "`guarantee` jobs."
        )
        raise ServiceError(404, "witness_not_found", detail)
    if (witness := job.result.witness) is None:
        detail = "This job found no witness. A higher `effort` or another `contamination` may."
        raise ServiceError(404, "witness_not_found", detail)
    table = services.datasets.load(job.request.dataset_id or "", with_ids=False)
    changes = witness.replacements, witness.dropped_row_indices, witness.inserted
    chunks = csv_chunks(table, *changes, witness.dropped_counts, row_index=row_index)
    return download(chunks, "witness.csv")


@router.get("/v1/jobs/{job_id}/rows.csv", tags=["jobs"], response_class=Response, responses=CSV)
def get_rows_csv(job_id: str, services: ServicesDep, of: RowsOf = None) -> Response:
    """Only the rows that the result names, with their ids, lines in the upload, and changes."""
    job = services.jobs.succeeded(job_id)
    named, dataset_id = rows_named(job.result, of), job.request.dataset_id or ""
    table, lines = services.datasets.load(dataset_id), services.datasets.lines(dataset_id)
    return download(rows_csv(named, table, lines), "rows.csv")


@router.get("/v1/jobs/{job_id}/scores.csv", tags=["jobs"], response_class=Response, responses=CSV)
def get_scores_csv(job_id: str, services: ServicesDep) -> Response:
    """Each test row of a `guarantee` job: its score, that score's proved limits, and its status."""
    job = services.jobs.succeeded(job_id)
    scores = services.jobs.attachment(job_id, "scores")
    if scores is None:
        detail = f"This `{job.kind}` job has no scores. They come from `guarantee` jobs."
        if job.kind == "guarantee":
            detail = _stripped("scores")
        raise ServiceError(404, "scores_not_found", detail)
    return download(scores_chunks(Scores.model_validate_json(scores)), "scores.csv")


@router.get(
    "/v1/datasets/{dataset_id}/table.csv",
    tags=["datasets"],
    response_class=Response,
    responses=CSV,
)
def get_table_csv(dataset_id: str, services: ServicesDep, row_index: RowIndex = False) -> Response:
    """The table as the jobs see it: the encoded features, then the label."""
    chunks = csv_chunks(services.datasets.load(dataset_id, with_ids=False), row_index=row_index)
    return download(chunks, "table.csv")
