"""The page at `/`. It holds no data, and reaches the service through the public API alone."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from breakdown.api_schemas.problems import ServiceError

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    # A report in the page's frame inherits this policy, and has inline styles and images.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def get_page() -> FileResponse:
    return await get_page_file("index.html")


@router.get("/page/{name}")
async def get_page_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise ServiceError(404, "not_found", "The page has no such file. It starts at /.")
    path = _FILES[name]
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
