"""Who may reach the service, and under which path. Each check runs before a body is read."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.errors import problem_response, route_path
from breakdown.service.settings import Settings

_SAFE_SECRET_LENGTH = 16


def is_open(path: str) -> bool:
    """The health routes, and the page, which holds no data and is where a key is typed."""
    return path in ("/", "/healthz", "/readyz") or path.startswith("/page/")


def _is_documentation(path: str) -> bool:
    return path in ("/docs", "/openapi.json") or path.startswith("/docs/")


def _owners(keys: Sequence[str]) -> dict[bytes, str]:
    """By token. A key is sent whole or, if it is `name:secret`, as its secret alone."""
    whole: dict[bytes, str] = {}
    by_secret: dict[bytes, set[str]] = {}
    for key in keys:
        name, _, secret = key.partition(":")
        owner = whole[key.encode()] = _digest(f"name {name}" if name and secret else f"key {key}")
        # A long key may have a colon by chance, and the few characters after it are no secret.
        if (
            name
            and secret
            and (len(name) <= _SAFE_SECRET_LENGTH or len(secret) >= _SAFE_SECRET_LENGTH)
        ):
            by_secret.setdefault(secret.encode(), set()).add(owner)
    return {secret: min(owners) for secret, owners in by_secret.items() if len(owners) == 1} | whole


def _digest(text: str) -> str:
    """Slow to compute, since it is stored and may stand for a key."""
    return hashlib.pbkdf2_hmac("sha256", text.encode(), b"angular-breakdown", 20_000, 16).hex()


class RequireKey:
    """Leaves the key's owner in the scope, as `owner`."""

    def __init__(self, app: ASGIApp, keys: Sequence[str]) -> None:
        self._app, self._owners = app, _owners(keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_open(route_path(scope)):
            return await self._app(scope, receive, send)
        if owner := self._owner(scope):
            scope["owner"] = owner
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

    def _owner(self, scope: Scope) -> str | None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        token = given.strip().encode("latin-1")
        if scheme.lower() == "basic" and _is_documentation(route_path(scope)):
            try:
                token = base64.b64decode(token).partition(b":")[2]
            except ValueError:
                return None
        elif scheme.lower() != "bearer":
            return None
        known = self._owners.items()
        return next((owner for key, owner in known if hmac.compare_digest(token, key)), None)


class RequirePath:
    """For a service whose root path is its secret."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = scope.get("path", "").encode()[: len(self._prefix)]
        if scope["type"] != "http" or hmac.compare_digest(start, self._prefix):
            return await self._app(scope, receive, send)
        error = ServiceError(404, "not_found", "Use this service's whole URL, with its path.")
        await problem_response(error)(scope, receive, send)


class RefuseOtherSites:
    """Keeps other web sites from using a service without keys through their visitors' browsers.

    A page can send requests to any address, and they then carry its `Origin`. It can also point its
    own name at our address, to pass for the same origin, and they then carry that name as `Host`.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._allowed = app, settings.allowed_hosts
        self._own_names = ("localhost", "*.localhost", settings.host.lower())
        # Who opens the service to a network reaches it by names that we cannot know.
        self._any_host = settings.allow_unauthenticated and not settings.allowed_hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and route_path(scope) not in ("/healthz", "/readyz")
        if guarded and (error := self._refusal(Headers(scope=scope))):
            return await problem_response(error)(scope, receive, send)
        await self._app(scope, receive, send)

    def _refusal(self, headers: Headers) -> ServiceError | None:
        host, origin = headers.get("host"), headers.get("origin")
        if host is not None and not self._is_ours(_name_in(f"//{host}")):
            return _forbidden("host_not_allowed", f"under the name {host[:200]!r}")
        if origin is None or origin.lower().partition("://")[2] == (host or "?").lower():
            return None
        if _is_among(_name_in(origin), *self._allowed):
            return None
        return _forbidden("origin_not_allowed", f"to pages from {origin[:200]!r}")

    def _is_ours(self, name: str) -> bool:
        if self._any_host or _is_among(name, *self._own_names, *self._allowed):
            return True
        try:
            ipaddress.ip_address(name)  # Unlike a name, it cannot be pointed elsewhere.
        except ValueError:
            return False
        return True


def _name_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_among(name: str, *patterns: str) -> bool:
    return any(name.endswith(p[1:]) if p.startswith("*") else name == p for p in patterns)


def _forbidden(code: str, how: str) -> ServiceError:
    detail = (
        f"This service has no keys, so it does not answer {how}. If that name is yours, add it to "
        "BREAKDOWN_ALLOWED_HOSTS, or set BREAKDOWN_API_KEYS."
    )
    return ServiceError(403, code, detail)


class UnderPrefix:
    """Serves under a path such as /breakdown, whether or not the proxy in front strips it."""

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
