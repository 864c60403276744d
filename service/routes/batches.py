"""Many jobs in one request."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from breakdown.api_schemas.jobs import Batch, BatchRequest
from breakdown.service.errors import problems
from breakdown.service.json_body import BoundedJsonRoute
from breakdown.service.parameters import IdempotencyKey, Wait
from breakdown.service.state import ServicesDep

router = APIRouter(tags=["batches"], route_class=BoundedJsonRoute)

_EXAMPLES: dict[str, Any] = {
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


@router.post("/v1/batches", status_code=202, responses=problems(404, 413, 415, 422, 429, 507))
async def submit_batch(
    request: Annotated[BatchRequest, Body(openapi_examples=_EXAMPLES)],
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


@router.get("/v1/batches/{batch_id}", responses=problems(404, 422))
async def get_batch(batch_id: str, services: ServicesDep, wait: Wait = 0) -> Batch:
    """How many of the batch's jobs have each status."""
    batch = await run_in_threadpool(services.jobs.batch, batch_id)
    if batch.done or not wait:
        return batch
    # The last job tends to finish last, so the others then need one look each.
    await services.waiters.until_over(batch.job_ids[::-1], wait)
    return await run_in_threadpool(services.jobs.batch, batch_id)


@router.get("/v1/batches/{batch_id}/results", response_class=JsonLines, responses=problems(404))
def get_batch_results(batch_id: str, services: ServicesDep, request: Request) -> JsonLines:
    """JSON Lines: each line is a Job as it stands now, in the order of the request."""
    lines = (job.model_dump_json() + "\n" for job in services.jobs.batch_jobs(batch_id))
    # For generated clients, which do not know the media type of JSON Lines.
    plain = request.headers.get("accept", "").startswith("text/plain")
    return JsonLines(lines, media_type="text/plain" if plain else None)


@router.post("/v1/batches/{batch_id}/cancel", responses=problems(404, 507))
def cancel_batch(batch_id: str, services: ServicesDep) -> Batch:
    """Stop the batch's unfinished jobs. Finished ones keep their results."""
    return services.jobs.cancel_batch(batch_id)
