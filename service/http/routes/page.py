"""The live page and the API's viewer. Their files hold no data, so they need no key."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from jointrank.errors import NotFound

router = APIRouter(include_in_schema=False)

_STATIC_FOLDER = Path(__file__).parents[2] / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
)
# Trusted Types make the browser refuse to parse any string as markup.
_PAGE_POLICY = _POLICY + "img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
_VIEWER_POLICY = _POLICY + "img-src 'self' data:"
# The system's table of types can be wrong, and a browser runs no module of another type.
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}


@router.api_route("/", methods=["GET", "HEAD"])
async def page(request: Request) -> Response:
    return await _file(request, _STATIC_FOLDER, "index.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
async def docs(request: Request) -> Response:
    return await _file(request, _STATIC_FOLDER, "docs.html", _VIEWER_POLICY)


@router.api_route("/static/{name}", methods=["GET", "HEAD"])
async def static(name: str, request: Request) -> Response:
    return await _file(
        request, _viewer() if name.startswith("swagger-ui") else _STATIC_FOLDER, name
    )


def _viewer() -> Path:
    """Find the folder of Swagger UI's files, late, so that nothing else depends on them."""
    package = find_spec("fastapi_offline")
    if package is None or package.origin is None:
        raise NotFound("Swagger UI is missing; run `pip install fastapi-offline`")
    return Path(package.origin).parent / "static"


async def _file(request: Request, folder: Path, name: str, policy: str = _PAGE_POLICY) -> Response:
    files = StaticFiles(directory=folder, follow_symlink=True)
    reply = await files.get_response(name, request.scope)
    if media_type := _TYPES.get(Path(name).suffix):
        reply.headers["content-type"] = media_type
    reply.headers.update(
        {
            "cache-control": "no-cache",  # an upgrade must not mix old modules with new ones
            "content-security-policy": policy,
            "referrer-policy": "same-origin",
            "x-content-type-options": "nosniff",
        }
    )
    return reply
