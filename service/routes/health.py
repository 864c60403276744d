"""Routes for probes and scrapers."""

import uuid

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from api_schemas.jobs import Health, Readiness
from api_schemas.problems import ServiceError
from service.errors import problems
from service.state import ServicesDep
from workers.records import RELEASE
from workers.store import Store

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def get_health() -> Health:
    """The API answers."""
    return Health(version=RELEASE)


@router.get("/readyz", responses=problems(503))
def get_readiness(services: ServicesDep) -> Readiness:
    """A job submitted now will run: the store takes writes, and a worker has its kernels."""
    workers = services.dispatcher.ready_workers()
    if not workers:
        detail = (
            "No worker is ready. The first start compiles kernels, which takes some minutes. "
            "`breakdown worker` needs the same Redis and the same data folder as the API."
        )
        raise ServiceError(503, "no_workers", detail)
    _probe(services.store)
    return Readiness(dispatcher=services.dispatcher.name, workers=workers)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(services: ServicesDep) -> PlainTextResponse:
    """In the text format of Prometheus."""
    content = generate_latest(services.metrics.registry)
    return PlainTextResponse(content, media_type=CONTENT_TYPE_LATEST)


def _probe(store: Store) -> None:
    key = f"scratch/probe-{uuid.uuid4().hex}"
    try:
        store.create(key, bytes(4096))
        store.delete(key)
    except ServiceError as error:
        raise ServiceError(503, error.problem.code, error.problem.detail) from error
    except OSError as error:
        detail = f"The data folder cannot be written ({error.strerror}). Check its mount and owner."
        raise ServiceError(503, "storage_unavailable", detail) from error
