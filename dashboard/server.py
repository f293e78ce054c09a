"""Assemble the pages, REST and monitoring into one ASGI application, and serve it."""

import re
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import flask
import uvicorn
from a2wsgi import WSGIMiddleware
from dash import Dash
from fastapi import FastAPI
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from analysis.rate_repository import RateRepositoryProvider
from dashboard.api.app import add_database_error_handlers, create_api
from dashboard.api.geometry_routes import create_geometry_router
from dashboard.api.monitoring_routes import QueueLengthFunction, create_monitoring_router
from dashboard.api.operation_routes import PredictEventFunction
from dashboard.api.upload_middleware import UploadTimeoutMiddleware
from dashboard.app import create_app
from dashboard.auth.access_logging import AccessLogMiddleware
from dashboard.auth.auth_middleware import AuthMiddleware, InitialAccess
from dashboard.auth.login_routes import create_login_router
from dashboard.document import find_page
from dashboard.errors import ServerError
from dashboard.page_context import TileSource
from dashboard.page_renderer import RenderFunction
from dashboard.static_files import create_static_router, precompress_libraries

# Longer than the 2 minutes for which Caddy keeps an idle connection, so that it never reuses one that is closing.
KEEP_ALIVE_SECONDS = 130
SHUTDOWN_TIMEOUT_SECONDS = 3
DASH_CATCH_ALL_RULE = "/<path:path>"
GZIP_LEVEL = 4  # of a response that is compressed for each request


class PageCompressionMiddleware:
    """Compress the pages' responses. REST is exempt, because compression would limit the speed of its downloads."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.compressing_app = GZipMiddleware(app, compresslevel=GZIP_LEVEL)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_rest = scope.get("path", "").startswith("/api/")
        await (self.app if is_rest else self.compressing_app)(scope, receive, send)


def create_server(
    repositories: RateRepositoryProvider,
    render_page: RenderFunction,
    predict_event: PredictEventFunction,
    audit_photo_directory: Path,
    initial_access: InitialAccess,
    tile_source: TileSource | None = None,
    get_queue_length: QueueLengthFunction | None = None,
) -> FastAPI:
    engine = repositories.engine
    dash_app = create_app(repositories, render_page, tile_source)
    dash_app.server.after_request(_set_not_found_status)
    precompress_libraries(dash_app, dash_app.list_script_urls())
    # Under WSGI, callbacks run in threads. On FastAPI itself, Dash would run them on the event loop.
    threaded_dash_app: Any = WSGIMiddleware(dash_app.server, workers=64)

    server = FastAPI(openapi_url=None)
    server.include_router(create_login_router(engine))
    server.include_router(create_monitoring_router(repositories, get_queue_length))
    server.include_router(create_geometry_router(repositories))
    server.include_router(create_static_router(dash_app))
    server.mount("/api", create_api(repositories, predict_event, audit_photo_directory))
    server.mount("/", threaded_dash_app)
    add_database_error_handlers(server)

    # The last middleware that is added runs first.
    server.add_middleware(PageCompressionMiddleware)
    server.add_middleware(UploadTimeoutMiddleware)
    server.add_middleware(AccessLogMiddleware, engine)
    server.add_middleware(AuthMiddleware, engine, initial_access, _build_content_security_policy(dash_app, tile_source))
    return server


def _set_not_found_status(response: flask.Response) -> flask.Response:
    """Give an unknown path the status 404. Dash responds 200 to any path, and the page itself shows the error."""
    is_catch_all = str(flask.request.url_rule) == DASH_CATCH_ALL_RULE
    if is_catch_all and find_page(flask.request.path) is None:
        response.status_code = 404
    return response


def _build_content_security_policy(dash_app: Dash, tile_source: TileSource | None) -> str:
    # A placeholder in the host, as in {s}.tile.example.org, becomes a wildcard.
    tile_host = re.sub(r"[^.]*\{.*\}[^.]*", "*", urlsplit(tile_source.url).netloc) if tile_source else ""
    directives = [
        "default-src 'self'",
        f"script-src 'self' {' '.join(dash_app.csp_hashes())}",
        "style-src 'self' 'unsafe-inline'",
        f"img-src 'self' data: {tile_host}",
        "font-src 'self' data:",
        "frame-ancestors 'none'",
    ]
    return "; ".join(directives)


def create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ServerError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener


def get_base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_server(server: FastAPI, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        server,
        log_config=None,
        access_log=False,
        ws="none",
        proxy_headers=True,  # takes the client's address from X-Forwarded-For, by default only from loopback
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    uvicorn.Server(config).run([listener])
