"""What a finished job or batch gives beside its JSON: reports, predictions and rows as CSV."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.datasets import Dataset, PredictionFile, PredictionRows, Predictions
from breakdown.api_schemas.estimators import RefittedModel, is_vote, trained_in
from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.api_schemas.kinds.fit import FitRequest
from breakdown.api_schemas.kinds.guarantee import GuaranteeResult, Scores
from breakdown.api_schemas.problems import ServiceError
from breakdown.data.export import csv_chunks, scores_chunks
from breakdown.data.listed_rows import bad_rows_by_name, chosen, rows_csv, rows_named
from breakdown.reports import CONTENT_POLICY, Subject
from breakdown.reports.comparison import Comparison, csv_lines, lines_of
from breakdown.reports.rendering import render
from breakdown.reports.witness_cells import witness_cells
from breakdown.service.errors import problems
from breakdown.service.state import Services, ServicesDep
from breakdown.service.tables.bodies import FORM, JSON, documented_body
from breakdown.service.tables.readers import Work
from breakdown.service.tables.work import Scorer
from breakdown.service.transfer import answer_in_reader, require_body
from breakdown.workers import ids

router = APIRouter()

_CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}},
    **problems(404, 409, 422),
}
_HTML: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/html": {"schema": {"type": "string"}}}},
    **problems(404, 409, 413, 507),
}
RowIndex = Annotated[
    bool, Query(description="Add a first column with each row's index in the uploaded table.")
]
RowsOf = Annotated[
    str | None,
    Query(
        max_length=100,
        description="Which of the result's lists: a guarantee's metric such as `recall`, for its "
        "own witness, `relaxed_witness`, a gate's `harm.0` and so on, `failed_trainings.0` and so "
        "on, an overlap's `n_complete`, or influence's `groups`. Default: the main one.",
    ),
]
_PREDICTION_PROBLEMS = problems(404, 409, 413, 415, 422, 507)


@router.get("/v1/jobs/{job_id}/report", tags=["jobs"], response_class=Response, responses=_HTML)
async def get_report(job_id: str, request: Request, services: ServicesDep) -> Response:
    """One self-contained HTML page about a job that succeeded."""
    subject = await run_in_threadpool(_subject, services, job_id)
    return await _drawn(request, services, partial(render, subject))


@router.get(
    "/v1/batches/{batch_id}/report", tags=["batches"], response_class=Response, responses=_HTML
)
async def get_batch_report(batch_id: str, request: Request, services: ServicesDep) -> Response:
    """One self-contained HTML page that compares the batch's jobs, as they stand now."""
    comparison = await run_in_threadpool(_comparison, services, batch_id)
    return await _drawn(request, services, partial(render, comparison))


@router.get(
    "/v1/batches/{batch_id}/results.csv", tags=["batches"], response_class=Response, responses=_CSV
)
def get_batch_csv(batch_id: str, services: ServicesDep) -> Response:
    """A line for each job, as it stands now: its name, model, quality, bracket and verdict."""
    return _download(csv_lines(_comparison(services, batch_id).lines), "results.csv")


async def _drawn(request: Request, services: Services, work: Work) -> Response:
    # Drawing holds the GIL for a second or more, so it is done in another process.
    response = await answer_in_reader(request, services, work, 200)
    response.headers["Content-Type"] = "text/html; charset=utf-8"
    response.headers["Content-Security-Policy"] = CONTENT_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _subject(services: Services, job_id: str) -> Subject:
    job = services.jobs.succeeded(job_id)
    plane, scores = (services.jobs.attachment(job_id, name) for name in ("plane", "scores"))
    training, test = (
        _kept(services, job.created_at, getattr(job.request, field, None))
        for field in ("dataset_id", "test_dataset_id")
    )
    cells = witness_cells(job, partial(services.datasets.load, training.id)) if training else {}
    return Subject(job, training, plane, scores, test, cells=cells)


def _comparison(services: Services, batch_id: str) -> Comparison:
    jobs = services.jobs.batch_jobs(batch_id)
    dataset = cache(partial(_kept, services, ids.time_of(batch_id.removeprefix("batch_"))))
    lines = lines_of(jobs, dataset)
    used = (each for line in lines for each in (line.dataset_id, line.test_dataset_id))
    datasets = map(dataset, dict.fromkeys(used))
    return Comparison(lines, batch_id, [*filter(None, datasets)])


def _kept(services: Services, submitted: datetime, dataset_id: str | None) -> Dataset | None:
    with suppress(ServiceError):  # A result outlives its datasets.
        return services.datasets.get(dataset_id, submitted) if dataset_id else None
    return None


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
    model = trained_in(getattr(job.request, "model", None))
    if isinstance(model, RefittedModel):
        detail = "The service keeps no estimator. Train it on the dataset's table.csv."
        raise ServiceError(409, "not_a_fit", detail)
    if not isinstance(job.request, FitRequest):
        detail = f"This is a `{job.kind}` job. Submit its model as a `fit` job, and use that."
        raise ServiceError(409, "not_a_fit", detail)
    if model.fixed_effects:
        detail = (
            "Fixed effects are absorbed and not kept, so this fit cannot score new rows. Fit the "
            "model with those columns as categories among the features instead."
        )
        raise ServiceError(409, "fixed_effects_not_kept", detail)
    datasets, dataset_id = services.datasets, job.request.dataset_id
    encoding = datasets.encoding(dataset_id)
    if predictor is None:
        raise ServiceError(404, "predictor_not_found", _stripped("model"))
    dataset, votes = datasets.get(dataset_id), is_vote(job.request.model)
    return Scorer(dataset, encoding, predictor, services.settings, model.loss, votes)


def _stripped(what: str) -> str:
    return f"Deleting its dataset removed this job's {what} too. Submit the job again."


@router.get("/v1/jobs/{job_id}/witness.csv", tags=["jobs"], response_class=Response, responses=_CSV)
def get_witness_csv(
    job_id: str, services: ServicesDep, row_index: RowIndex = False, of: RowsOf = None
) -> Response:
    """The contaminated table of a `breakdown` or `guarantee` job: features, then the label."""
    job = services.jobs.succeeded(job_id)
    if not isinstance(job.result, BreakdownResult | GuaranteeResult):
        detail = (
            f"This `{job.kind}` job has no witness. Witnesses come from `breakdown` and "
            "`guarantee` jobs."
        )
        raise ServiceError(404, "witness_not_found", detail)
    if not (sets := bad_rows_by_name(job.result)) or (of is None and job.result.witness is None):
        detail = "This job found no witness. A higher `effort` or another `contamination` may."
        raise ServiceError(404, "witness_not_found", detail)
    table = services.datasets.load(job.request.dataset_id or "", with_ids=False)
    chunks = csv_chunks(table, chosen(sets, of), row_index=row_index)
    return _download(chunks, "witness.csv")


@router.get("/v1/jobs/{job_id}/rows.csv", tags=["jobs"], response_class=Response, responses=_CSV)
def get_rows_csv(job_id: str, services: ServicesDep, of: RowsOf = None) -> Response:
    """Only the rows that the result names, with their ids, lines in the upload, and changes."""
    job = services.jobs.succeeded(job_id)
    named, dataset_id = rows_named(job.result, of), job.request.dataset_id or ""
    table = services.datasets.load(dataset_id)
    lines = services.datasets.lines(dataset_id, job.created_at)
    by = getattr(getattr(job.request, "contamination", None), "by", None)
    return _download(rows_csv(named, table, lines, by), "rows.csv")


@router.get("/v1/jobs/{job_id}/scores.csv", tags=["jobs"], response_class=Response, responses=_CSV)
def get_scores_csv(job_id: str, services: ServicesDep) -> Response:
    """Each test row of a `guarantee` job: its score, that score's proved limits, and its status."""
    job = services.jobs.succeeded(job_id)
    scores = services.jobs.attachment(job_id, "scores")
    if scores is None:
        detail = f"This `{job.kind}` job has no scores. They come from `guarantee` jobs."
        if isinstance(job.result, GuaranteeResult):
            of_regression = "A regression's guarantee is about its coefficients, and has no scores."
            detail = _stripped("scores") if job.result.predictions else of_regression
        raise ServiceError(404, "scores_not_found", detail)
    return _download(scores_chunks(Scores.model_validate_json(scores)), "scores.csv")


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
