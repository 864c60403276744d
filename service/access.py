"""Bearer keys, checked before a body is read."""

import base64
import hmac
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from api_schemas.problems import ServiceError
from service.errors import problem_response
from service.prefix import route_path


def is_open(path: str) -> bool:
    """The health routes, and the page, which holds no data and is where a key is typed."""
    return path in ("/", "/healthz", "/readyz") or path.startswith("/page/")


def _is_documentation(path: str) -> bool:
    return path in ("/docs", "/openapi.json") or path.startswith("/docs/")


class RequireKey:
    def __init__(self, app: ASGIApp, keys: Sequence[str]) -> None:
        self._app, self._keys = app, [key.encode() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_open(route_path(scope)) or self._admits(scope):
            return await self._app(scope, receive, send)
        detail = (
            "This service needs a key. Send one of those in its BREAKDOWN_API_KEYS as the header "
            "`Authorization: Bearer KEY`."
        )
        # A browser cannot send a bearer token to /docs, but it can ask for a password.
        challenge = (
            'Basic realm="The key is the password"' if route_path(scope) == "/docs" else "Bearer"
        )
        error = ServiceError(401, "unauthorized", detail)
        await problem_response(error, {"WWW-Authenticate": challenge})(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        token = given.strip().encode("latin-1")
        if scheme.lower() == "basic" and _is_documentation(route_path(scope)):
            try:
                token = base64.b64decode(token).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != "bearer":
            return False
        return any(hmac.compare_digest(token, key) for key in self._keys)
