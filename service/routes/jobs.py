"""Submitting, watching, canceling and deleting jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.jobs import Job, JobList, JobStatus
from breakdown.api_schemas.kinds import JOB_KINDS, JobRequest
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.errors import problems
from breakdown.service.json_body import BoundedJsonRoute
from breakdown.service.parameters import Cursor, IdempotencyKey, Limit, Wait
from breakdown.service.state import ServicesDep

router = APIRouter(tags=["jobs"], route_class=BoundedJsonRoute)

_DATASET = "ds_0123456789abcdef0123456789abcdef"
_EXAMPLES: dict[str, Any] = {
    "breakdown": {
        "summary": "Does the model survive 2% of flipped labels?",
        "value": {
            "kind": "breakdown",
            "dataset_id": _DATASET,
            "model": {"loss": "logistic", "regularization": 0.1},
            "contamination": {"type": "label_flip"},
            "tolerate_fraction": 0.02,
        },
    },
    "metric": {
        "summary": "Does recall stay at or above 90% if 3 rows in 1,000 have the wrong label?",
        "value": {
            "kind": "breakdown",
            "dataset_id": _DATASET,
            "model": {"loss": "logistic", "regularization": 0.1},
            "contamination": {"type": "label_flip"},
            "criterion": {"type": "metric", "metric": "recall", "at_least": 0.9},
            "tolerate_fraction": 0.003,
        },
    },
    "harden": {
        "summary": "Which model is proved best with 2% of the labels wrong?",
        "value": {
            "kind": "harden",
            "dataset_id": _DATASET,
            "model": {"loss": "logistic", "C": 1},
            "contamination": {"type": "label_flip"},
            "tolerate_fraction": 0.02,
            "losses": ["logistic", "square"],
            "effort": "quick",
        },
    },
    "guarantee": {
        "summary": "What can 4 wrong labels do?",
        "value": {
            "kind": "guarantee",
            "dataset_id": _DATASET,
            "model": {"loss": "logistic", "regularization": 0.1},
            "contamination": {"type": "label_flip"},
            "rows": 4,
        },
    },
    "fit": {
        "summary": "Fit as scikit-learn's LogisticRegression(C=1) does",
        "value": {"kind": "fit", "dataset_id": _DATASET, "model": {"loss": "logistic", "C": 1}},
    },
    "pab": {
        "summary": "A simulation, which needs no dataset",
        "value": {"kind": "pab", "scenario": "toy", "replications": 10, "effort": "quick"},
    },
}


@router.post("/v1/jobs", status_code=202, responses=problems(404, 413, 415, 422, 429, 507))
async def submit_job(
    request: Annotated[JobRequest, Body(openapi_examples=_EXAMPLES)],
    services: ServicesDep,
    response: Response,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Store the job and queue it. The status is 202 even if `wait` sees it finish."""
    job_id = await run_in_threadpool(
        services.intake.submit_job, request, idempotency_key, services.caller
    )
    response.headers["Location"] = f"{services.settings.root_path}/v1/jobs/{job_id}"
    if wait:
        await services.waiters.until_over([job_id], wait)
    return await run_in_threadpool(services.jobs.get, job_id)


@router.get("/v1/jobs", responses=problems(422))
def list_jobs(
    services: ServicesDep,
    status: JobStatus | None = None,
    kind: Annotated[str | None, Query(description=f"One of {', '.join(JOB_KINDS)}.")] = None,
    dataset_id: str | None = None,
    batch_id: str | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> JobList:
    """Newest first, without results."""
    if kind is not None and kind not in JOB_KINDS:
        raise refusal("invalid_request", "kind", f"`kind` is one of {', '.join(JOB_KINDS)}.")
    items, next_cursor = services.jobs.page(
        limit, cursor, status=status, kind=kind, dataset_id=dataset_id, batch_id=batch_id
    )
    return JobList(items=[*items], next_cursor=next_cursor)


@router.get("/v1/jobs/{job_id}", responses=problems(404, 422))
async def get_job(job_id: str, services: ServicesDep, wait: Wait = 0) -> Job:
    """The job, with its result once it has succeeded."""
    job = await run_in_threadpool(services.jobs.get, job_id)
    if job.done or not wait:
        return job
    await services.waiters.until_over([job.id], wait)
    return await run_in_threadpool(services.jobs.get, job_id)


@router.post("/v1/jobs/{job_id}/cancel", responses=problems(404, 507))
def cancel_job(job_id: str, services: ServicesDep) -> Job:
    """Stop the job. One that has already finished stays as it is."""
    return services.jobs.cancel(job_id)


@router.delete("/v1/jobs/{job_id}", status_code=204, responses=problems(404, 507))
def delete_job(job_id: str, services: ServicesDep) -> None:
    """Stop the job, and remove its request, its result and its files."""
    services.jobs.delete(job_id)


@router.get(
    "/v1/jobs/{job_id}/certificate", response_model=dict[str, Any], responses=problems(404, 409)
)
def get_certificate(job_id: str, services: ServicesDep) -> Response:
    """The proof of `rows_lower` or of a guarantee's limits, which `breakdown verify` checks."""
    job = services.jobs.succeeded(job_id)
    certificate = services.jobs.attachment(job_id, "certificate")
    if certificate is None:
        detail = (
            f"This `{job.kind}` job has no certificate. Proofs come from `breakdown`, "
            "`guarantee` and `loss_design` jobs."
        )
        raise ServiceError(404, "certificate_not_found", detail)
    return Response(certificate, media_type="application/json")
