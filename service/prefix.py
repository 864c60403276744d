"""Serving under a path such as /breakdown, whether or not the proxy in front strips it."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class UnderPrefix:
    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, prefix = scope["path"], self._prefix
            if path == prefix:  # The page's links are relative, and need the slash.
                return await RedirectResponse(f"{prefix}/")(scope, receive, send)
            # In ASGI, the path includes the root path.
            whole = path if path.startswith(f"{prefix}/") else prefix + path
            scope = {**scope, "root_path": prefix, "path": whole}
        await self._app(scope, receive, send)


def route_path(scope: Scope) -> str:
    """The path as the routes name it."""
    return scope["path"].removeprefix(scope.get("root_path", ""))
