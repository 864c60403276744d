"""The application, with its routes behind keys and logging, and running it under uvicorn."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from breakdown.service import openapi
from breakdown.service.access import RefuseOtherSites, RequireKey, RequirePath, UnderPrefix
from breakdown.service.errors import handle_errors
from breakdown.service.monitoring import Observe
from breakdown.service.routes import datasets, jobs, results, unversioned
from breakdown.service.settings import Settings
from breakdown.service.state import Services
from breakdown.workers import logs
from breakdown.workers.records import RELEASE
from breakdown.workers.startup import finish_loading

_DESCRIPTION = (
    "How many bad rows can your model take? Upload a table to `/v1/datasets`, submit a job to "
    "`/v1/jobs`, and read a proved lower bound and a concrete witness."
)
_ROUTERS = (
    jobs.batches,
    datasets.router,
    unversioned.probes,
    jobs.router,
    results.router,
    unversioned.page,
)
_OPEN_REQUEST_SECONDS = 3
# Longer than clients and proxies keep theirs, so that none reuses a connection as it closes.
_IDLE_CONNECTION_SECONDS = 75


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
    for router in _ROUTERS:
        app.include_router(router)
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


def serve(settings: Settings, listener: socket.socket, *, exit_with_stdin: bool) -> None:
    """Until a stop signal. Prints the URL, alone on standard output, once it answers."""
    logs.configure(settings.log_level, settings.log_format)
    app = create_app(settings)
    host, port = listener.getsockname()[:2]

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if exit_with_stdin:
                asyncio.get_running_loop().add_reader(sys.stdin, self._owner_gone)
            finish_loading()
            print(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.services.waiters.close()
            await super().shutdown(sockets)

        def _owner_gone(self) -> None:
            asyncio.get_running_loop().remove_reader(sys.stdin)
            self.should_exit = True

    # uvicorn raises the signal again after a clean shutdown, which should exit with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)
    config = uvicorn.Config(
        app,
        lifespan="on",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=_OPEN_REQUEST_SECONDS,
    )
    with app.state.services.claimed():
        Server(config).run([listener])
