"""Submitting, watching, canceling and deleting jobs, alone and in batches."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.jobs import Batch, BatchRequest, Job, JobCheck, JobList, JobStatus
from breakdown.api_schemas.kinds import JOB_KINDS, JobRequest
from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.errors import problems
from breakdown.service.parameters import BoundedJsonRoute, Cursor, IdempotencyKey, Limit, Wait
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


@router.post("/v1/checks", responses=problems(413, 415, 422))
def check_job(
    request: Annotated[JobRequest, Body(openapi_examples=_EXAMPLES)], services: ServicesDep
) -> JobCheck:
    """Refuse a job's request as `POST /v1/jobs` would, or accept it. Nothing is stored or run."""
    order = services.intake.check(request, services.caller)
    return JobCheck(request=order.request, warnings=order.warnings)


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
    """What `breakdown verify` checks: the proof, or the bad rows that an estimator was tried on."""
    job = services.jobs.succeeded(job_id)
    certificate = services.jobs.attachment(job_id, "certificate")
    if certificate is None:
        detail = (
            f"This `{job.kind}` job has no certificate. Proofs come from `breakdown`, "
            "`guarantee`, `harden` and `loss_design` jobs."
        )
        if job.kind == "harden":
            detail = (
                "An earlier release ran this `harden` job, and kept no certificate. Submit it "
                "again, or submit its `model` as a `breakdown` or `guarantee` job."
            )
        raise ServiceError(404, "certificate_not_found", detail)
    return Response(certificate, media_type="application/json")


batches = APIRouter(tags=["batches"], route_class=BoundedJsonRoute)

_BATCH_EXAMPLES: dict[str, Any] = {
    "seeds": {
        "summary": "One simulation with two seeds",
        "value": {
            "jobs": [
                {"kind": "pab", "scenario": "toy", "replications": 10, "seed": seed}
                for seed in (1, 2)
            ]
        },
    }
}


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@batches.post("/v1/batches", status_code=202, responses=problems(404, 413, 415, 422, 429, 507))
async def submit_batch(
    request: Annotated[BatchRequest, Body(openapi_examples=_BATCH_EXAMPLES)],
    services: ServicesDep,
    response: Response,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Batch:
    """Accept all of the jobs, or none. They queue behind jobs that were submitted alone."""
    batch_id = await run_in_threadpool(
        services.intake.submit_batch, request.jobs, idempotency_key, services.caller
    )
    response.headers["Location"] = f"{services.settings.root_path}/v1/batches/{batch_id}"
    return await get_batch(batch_id, services, wait)


@batches.get("/v1/batches/{batch_id}", responses=problems(404, 422))
async def get_batch(batch_id: str, services: ServicesDep, wait: Wait = 0) -> Batch:
    """How many of the batch's jobs have each status."""
    batch = await run_in_threadpool(services.jobs.batch, batch_id)
    if batch.done or not wait:
        return batch
    # The last job tends to finish last, so the others then need one look each.
    await services.waiters.until_over(batch.job_ids[::-1], wait)
    return await run_in_threadpool(services.jobs.batch, batch_id)


@batches.get("/v1/batches/{batch_id}/results", response_class=JsonLines, responses=problems(404))
def get_batch_results(batch_id: str, services: ServicesDep, request: Request) -> JsonLines:
    """JSON Lines: each line is a Job as it stands now, in the order of the request."""
    lines = (job.model_dump_json() + "\n" for job in services.jobs.batch_jobs(batch_id))
    # For generated clients, which do not know the media type of JSON Lines.
    plain = request.headers.get("accept", "").startswith("text/plain")
    return JsonLines(lines, media_type="text/plain" if plain else None)


@batches.post("/v1/batches/{batch_id}/cancel", responses=problems(404, 507))
def cancel_batch(batch_id: str, services: ServicesDep) -> Batch:
    """Stop the batch's unfinished jobs. Finished ones keep their results."""
    return services.jobs.cancel_batch(batch_id)
