"""The report of a job, and the comparison of a batch's jobs."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.problems import ServiceError
from breakdown.reports import CONTENT_POLICY, Subject
from breakdown.reports.comparison import Comparison
from breakdown.reports.comparison.lines import lines_of
from breakdown.reports.comparison.table import csv_lines
from breakdown.service.downloads import CSV, download
from breakdown.service.errors import problems
from breakdown.service.state import Services, ServicesDep
from breakdown.service.tables.readers import Work
from breakdown.service.tables.transfer import answer_in_reader

router = APIRouter()

_HTML: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/html": {"schema": {"type": "string"}}}},
    **problems(404, 409, 413, 507),
}


@router.get("/v1/jobs/{job_id}/report", tags=["jobs"], response_class=Response, responses=_HTML)
async def get_report(job_id: str, request: Request, services: ServicesDep) -> Response:
    """One self-contained HTML page about a job that succeeded."""
    subject = await run_in_threadpool(_subject, services, job_id)
    return await _drawn(request, services, subject.render)


@router.get(
    "/v1/batches/{batch_id}/report", tags=["batches"], response_class=Response, responses=_HTML
)
async def get_batch_report(batch_id: str, request: Request, services: ServicesDep) -> Response:
    """One self-contained HTML page that compares the batch's jobs, as they stand now."""
    comparison = await run_in_threadpool(_comparison, services, batch_id)
    return await _drawn(request, services, comparison.render)


@router.get(
    "/v1/batches/{batch_id}/results.csv", tags=["batches"], response_class=Response, responses=CSV
)
def get_batch_csv(batch_id: str, services: ServicesDep) -> Response:
    """A line for each job, as it stands now: its name, model, quality, bracket and verdict."""
    return download(csv_lines(_comparison(services, batch_id).lines), "results.csv")


async def _drawn(request: Request, services: Services, render: Work) -> Response:
    # Drawing holds the GIL for a second or more, so it is done in another process.
    response = await answer_in_reader(request, services, render, 200)
    response.headers["Content-Type"] = "text/html; charset=utf-8"
    response.headers["Content-Security-Policy"] = CONTENT_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _subject(services: Services, job_id: str) -> Subject:
    job = services.jobs.succeeded(job_id)
    plane, scores = (services.jobs.attachment(job_id, name) for name in ("plane", "scores"))
    training, test = (
        _kept(services, getattr(job.request, field, None))
        for field in ("dataset_id", "test_dataset_id")
    )
    return Subject(job, training, plane, scores, test)


def _comparison(services: Services, batch_id: str) -> Comparison:
    dataset = cache(partial(_kept, services))
    lines = lines_of(services.jobs.batch_jobs(batch_id), dataset)
    datasets = map(dataset, dict.fromkeys(line.dataset_id for line in lines))
    return Comparison(lines, batch_id, [*filter(None, datasets)])


def _kept(services: Services, dataset_id: str | None) -> Dataset | None:
    with suppress(ServiceError):  # A result outlives its datasets.
        return services.datasets.get(dataset_id) if dataset_id else None
    return None
