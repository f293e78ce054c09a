"""Serve the libraries' scripts and assets/, each compressed once, under URLs that browsers cache."""

import gzip
import mimetypes
import sys
from collections.abc import Callable, Iterable
from compression import zstd
from functools import cache, partial
from pathlib import Path

from dash import Dash
from dash.fingerprint import check_fingerprint
from fastapi import APIRouter, HTTPException, Request, Response
from werkzeug.http import parse_accept_header

import assets
from dashboard.plotly_bundle import trim_plotly_bundle

ASSET_DIRECTORY = Path(assets.__file__).parent
ASSET_SUFFIXES = (".css", ".js", ".svg")
LIBRARY_PREFIX = "/_dash-component-suites/"
# In order of preference. Browsers accept zstd only over HTTPS and on localhost.
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "zstd": partial(zstd.compress, level=9),
    "gzip": partial(gzip.compress, compresslevel=9, mtime=0),
}
VERSIONED_CACHE_CONTROL = "private, max-age=31536000, immutable"
UNVERSIONED_CACHE_CONTROL = "private, no-cache"


def _read_file(path: Path) -> bytes:
    content = path.read_bytes()
    return trim_plotly_bundle(content) if path.name == "plotly.min.js" else content


@cache
def _compress_file(path: Path, modified_time: int, encoding: str) -> bytes:
    """`modified_time` is part of the cache key only."""
    return COMPRESSORS[encoding](_read_file(path))


def _find_library_file(app: Dash, url_path: str) -> Path | None:
    """Return the file at `url_path`, which follows LIBRARY_PREFIX, if a component library has declared it."""
    package_name, _, relative_path = check_fingerprint(url_path)[0].partition("/")
    if relative_path not in app.registered_paths.get(package_name, ()):
        return None
    return Path(sys.modules[package_name].__path__[0], relative_path)


def precompress_libraries(app: Dash, urls: Iterable[str]) -> None:
    """Compress the library files among `urls` in each encoding, so that no request waits for that."""
    for url in urls:
        if path := _find_library_file(app, url.removeprefix(LIBRARY_PREFIX)):
            for encoding in COMPRESSORS:
                _compress_file(path, path.stat().st_mtime_ns, encoding)


def _build_file_response(request: Request, path: Path | None, *, is_versioned: bool) -> Response:
    if path is None or not path.is_file():
        raise HTTPException(404)
    modified_time = path.stat().st_mtime_ns
    headers = {
        "Cache-Control": VERSIONED_CACHE_CONTROL if is_versioned else UNVERSIONED_CACHE_CONTROL,
        "ETag": f'W/"{modified_time}"',
        "Vary": "Accept-Encoding",
    }
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    media_type, _ = mimetypes.guess_file_type(path)
    encoding = parse_accept_header(request.headers.get("accept-encoding")).best_match(COMPRESSORS)
    if encoding is None:
        return Response(_read_file(path), headers=headers, media_type=media_type)
    content = _compress_file(path, modified_time, encoding)
    return Response(content, headers=headers | {"Content-Encoding": encoding}, media_type=media_type)


def create_static_router(app: Dash) -> APIRouter:
    """Replace the routes of `app` for static files, which send them uncompressed."""
    router = APIRouter()
    asset_paths = {path.name: path for path in ASSET_DIRECTORY.iterdir() if path.suffix in ASSET_SUFFIXES}

    @router.api_route(LIBRARY_PREFIX + "{url_path:path}", methods=["GET", "HEAD"])
    def get_library_file(request: Request, url_path: str) -> Response:
        _, has_fingerprint = check_fingerprint(url_path)
        return _build_file_response(request, _find_library_file(app, url_path), is_versioned=has_fingerprint)

    @router.api_route("/assets/{file_name:path}", methods=["GET", "HEAD"])
    def get_asset(request: Request, file_name: str) -> Response:
        is_versioned = "m" in request.query_params  # Dash appends the modification time
        return _build_file_response(request, asset_paths.get(file_name), is_versioned=is_versioned)

    return router
