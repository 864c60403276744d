"""Every error leaves as an RFC 9457 problem."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import Scope

from breakdown.api_schemas.problems import Problem, ServiceError, validation_problem

PROBLEM_JSON = "application/problem+json"

_MEANINGS = {
    400: "The request cannot be parsed.",
    401: "The key is missing or wrong.",
    403: "The service has no keys, and the Host or Origin is not among `allowed_hosts`.",
    404: "Nothing has this id.",
    409: "The job or dataset is not in a state that allows this.",
    413: "The body is past a limit.",
    415: "The body has the wrong content type.",
    422: "The request cannot be carried out as it is; `errors` points at the cause.",
    429: "Too many jobs are unfinished.",
    503: "A job submitted now would have to wait.",
    507: "The data folder is full.",
}
_RETRY_AFTER_SECONDS = {429: "10", 503: "2"}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can answer with these errors."""
    return {
        status: {"model": Problem, "description": _MEANINGS.get(status, HTTPStatus(status).phrase)}
        for status in statuses
    }


def problem_response(error: ServiceError, headers: Mapping[str, str] | None = None) -> Response:
    problem = error.problem
    response = Response(problem.model_dump_json(), problem.status, headers, PROBLEM_JSON)
    if problem.status in _RETRY_AFTER_SECONDS:
        response.headers["Retry-After"] = _RETRY_AFTER_SECONDS[problem.status]
    return response


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(ServiceError)
    async def ours(request: Request, error: ServiceError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return problem_response(validation_problem(error.errors(), error.body))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path, headers = route_path(request.scope)[:200], dict(error.headers or {})
        detail = str(error.detail)
        if error.status_code == 404:
            detail = f"There is no route {path!r}. /docs lists the routes."
        elif error.status_code == 405:
            headers["Allow"] = _allowed(app, path) or headers.get("Allow", "GET")
            detail = f"{path!r} does not take {request.method}. Use {headers['Allow']}."
        code = HTTPStatus(error.status_code).name.lower()
        return problem_response(ServiceError(error.status_code, code, detail), headers)


def route_path(scope: Scope) -> str:
    """The path as the routes name it."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


def _allowed(app: FastAPI, path: str) -> str:
    """The router names only the methods of the first route that matches the path."""
    routes = app.openapi()["paths"]
    matching = [path] if path in routes else [t for t in routes if compile_path(t)[0].match(path)]
    return ", ".join(sorted({method.upper() for t in matching for method in routes[t]}))
