"""Keeps other web sites from using a service without keys through their visitors' browsers.

A page can send requests to any address, and they then carry its `Origin`. It can also point its own
name at our address, to pass for the same origin, and they then carry that name as `Host`.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from breakdown.api_schemas.problems import ServiceError
from breakdown.service.errors import problem_response
from breakdown.service.prefix import route_path
from breakdown.service.settings import Settings


class RefuseOtherSites:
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
