"""Running the application under uvicorn."""

import asyncio
import signal
import socket
import sys

import uvicorn

from breakdown.service.app import create_app
from breakdown.service.settings import Settings
from breakdown.workers import logs
from breakdown.workers.startup import finish_loading

_OPEN_REQUEST_SECONDS = 3
# Longer than clients and proxies keep theirs, so that none reuses a connection as it closes.
_IDLE_CONNECTION_SECONDS = 75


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
