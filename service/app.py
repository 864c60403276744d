"""The application: the `router` of every module in `service.routes`, behind keys and logging."""

import importlib
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from breakdown.service import openapi, routes
from breakdown.service.access import RequireKey, RequirePath
from breakdown.service.errors import handle_errors
from breakdown.service.observation import Observe
from breakdown.service.prefix import UnderPrefix
from breakdown.service.settings import Settings
from breakdown.service.sites import RefuseOtherSites
from breakdown.service.state import Services
from breakdown.workers.records import RELEASE

_DESCRIPTION = (
    "How many bad rows can your classifier take? Upload a table to `/v1/datasets`, submit a job to "
    "`/v1/jobs`, and read a proved lower bound and a concrete witness."
)


def create_app(settings: Settings) -> FastAPI:
    """Workers start with the application's lifespan, not here."""
    services = Services(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with services.running():
            yield

    app = FastAPIOffline(
        title="angular-breakdown",
        version=RELEASE,
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = services
    for module in pkgutil.iter_modules(routes.__path__):
        app.include_router(importlib.import_module(f"{routes.__name__}.{module.name}").router)
    handle_errors(app)
    if settings.api_keys:
        app.add_middleware(RequireKey, keys=settings.api_keys)
    else:
        app.add_middleware(RefuseOtherSites, settings=settings)
    app.add_middleware(Observe, metrics=services.metrics)
    if settings.root_path:
        app.add_middleware(UnderPrefix, prefix=settings.root_path)
    if settings.require_root_path:
        app.add_middleware(RequirePath, prefix=settings.root_path)
    generated = app.openapi
    app.openapi = cache(lambda: openapi.complete(generated()))  # type: ignore[method-assign]
    return app
