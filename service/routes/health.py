"""Routes for probes and scrapers."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from breakdown.api_schemas.jobs import Health, Readiness
from breakdown.service.errors import problems
from breakdown.service.state import ServicesDep
from breakdown.workers.records import RELEASE

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def get_health() -> Health:
    """The API answers."""
    return Health(version=RELEASE)


@router.get("/readyz", responses=problems(503))
def get_readiness(services: ServicesDep) -> Readiness:
    """A job submitted now will run: the store takes writes, and a worker has its kernels."""
    return services.readiness()


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(services: ServicesDep) -> PlainTextResponse:
    """In the text format of Prometheus."""
    content = generate_latest(services.metrics.registry)
    return PlainTextResponse(content, media_type=CONTENT_TYPE_LATEST)
