"""The routes outside `/v1`: those for probes and scrapers, and the page at `/`.

The page holds no data, and reaches the service through the public API alone.
"""

from functools import cache
from pathlib import Path
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from jinja2 import Template
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from breakdown.api_schemas.contamination import THREATS, WITH_RADIUS
from breakdown.api_schemas.estimators import ESTIMATORS
from breakdown.api_schemas.jobs import Health, Readiness
from breakdown.api_schemas.kinds.harden import MAX_COST
from breakdown.api_schemas.kinds.pab import USUAL_FLIPS
from breakdown.api_schemas.metrics import METRICS, MetricTraits
from breakdown.api_schemas.models import BINOMIAL_LOSSES, BOUNDED_LOSSES, NUMBER_LOSSES, LossName
from breakdown.api_schemas.problems import ServiceError
from breakdown.api_schemas.refits import DRAWS, MOST_DRAWS
from breakdown.service.errors import problems
from breakdown.service.state import ServicesDep
from breakdown.workers.records import RELEASE

probes = APIRouter(tags=["health"])


@probes.get("/healthz")
async def get_health() -> Health:
    """The API answers."""
    return Health(version=RELEASE)


@probes.get("/readyz", responses=problems(503))
def get_readiness(services: ServicesDep) -> Readiness:
    """A job submitted now will run: the store takes writes, and a worker has its kernels."""
    return services.readiness()


@probes.get("/metrics", response_class=PlainTextResponse)
def get_metrics(services: ServicesDep) -> PlainTextResponse:
    """In the text format of Prometheus."""
    content = generate_latest(services.metrics.registry)
    return PlainTextResponse(content, media_type=CONTENT_TYPE_LATEST)


page = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "page"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
# These have one value, or leave the model as it is.
_IDLE_PARAMS = {
    "categorical_features",
    "loss",
    "metric_params",
    "n_jobs",
    "oob_score",
    "verbose",
    "warm_start",
}
_LOSS_MARKS = {
    "bounded": BOUNDED_LOSSES,
    "number": NUMBER_LOSSES,
    "binomial": BINOMIAL_LOSSES,
}
_HEADERS = {
    # A report in the page's frame inherits this policy, and has inline styles and images.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@page.get("/")
def get_page() -> HTMLResponse:
    return HTMLResponse(_index(), headers=_HEADERS)


@page.get("/page/{name}")
async def get_page_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise ServiceError(404, "not_found", "The page has no such file. It starts at /.")
    path = _FILES[name]
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


def _marks(metric: MetricTraits) -> list[str]:
    marks = {
        "always": metric.given == "always",
        "usual": metric.given == "by default",
        "classed": metric.of_one_class,
        "lower": metric.lower_is_better,
        "share": metric.is_share,
        "grouped": metric.needs_groups,
    }
    return [mark for mark, holds in marks.items() if holds]


@cache
def _index() -> str:
    """Each choice comes with the marks that the page's scripts read from its `data-` attributes."""
    template = Template((_FOLDER / "index.html").read_text(encoding="utf-8"), autoescape=True)
    defaults = {
        name: schema.model_validate({"estimator": name}).params.model_dump(exclude=_IDLE_PARAMS)
        for name, schema in ESTIMATORS.items()
    }
    return template.render(
        draws=DRAWS,
        flips=USUAL_FLIPS.model_dump(exclude_none=True),
        max_cost=MAX_COST,
        most_draws=MOST_DRAWS,
        estimators=defaults,
        params=sorted({param for each in defaults.values() for param in each}),
        losses={
            name: [mark for mark, losses in _LOSS_MARKS.items() if name in losses]
            for name in get_args(LossName)
        },
        threats={
            name: ["radius"] * (name in WITH_RADIUS)
            + ["relabels"] * threat.only_relabels
            + ["adds"] * threat.adds_rows
            for name, threat in THREATS.items()
        },
        threat_words={name: f"{threat.choice} ({name})" for name, threat in THREATS.items()},
        metrics={name: _marks(metric) for name, metric in METRICS.items()},
        metric_words={name: metric.title for name, metric in METRICS.items()},
    )
