"""A job's report."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from api_schemas.problems import ServiceError
from service.errors import problems
from service.reports import CONTENT_POLICY, Subject
from service.state import Services, ServicesDep
from service.tables.transfer import answer_in_reader

router = APIRouter(tags=["jobs"])

_HTML: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/html": {"schema": {"type": "string"}}}},
    **problems(404, 409, 413, 507),
}


@router.get("/v1/jobs/{job_id}/report", response_class=Response, responses=_HTML)
async def get_report(job_id: str, request: Request, services: ServicesDep) -> Response:
    """One self-contained HTML page about a job that succeeded."""
    subject = await run_in_threadpool(_subject, services, job_id)
    # Drawing holds the GIL for a second or more, so it is done in another process.
    response = await answer_in_reader(request, services, subject.render, 200)
    response.headers["Content-Type"] = "text/html; charset=utf-8"
    response.headers["Content-Security-Policy"] = CONTENT_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def _subject(services: Services, job_id: str) -> Subject:
    job, dataset = services.jobs.succeeded(job_id), None
    if job.request.dataset_id is not None:
        with suppress(ServiceError):  # A result outlives its dataset.
            dataset = services.datasets.get(job.request.dataset_id)
    return Subject(job, dataset, services.jobs.attachment(job_id, "plane"))
