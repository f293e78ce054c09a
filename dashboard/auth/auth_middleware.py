"""Authenticate every request, limit its size, and add the security headers to its response."""

import base64
import secrets
from dataclasses import dataclass, field

from limits import parse, storage, strategies
from sqlalchemy import Engine
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.enums import AccessAction, Role
from dashboard.auth.access_logging import UNKNOWN_USER_NAME, log_access
from dashboard.auth.request_origin import is_cross_site_request, is_https_request, is_local_request
from dashboard.auth.sessions import SESSION_COOKIE, redirect_with_session
from dashboard.page_context import build_url
from db.access import users
from db.connection import CONNECTION_ERRORS

INITIAL_ADMIN = users.User("", Role.ADMIN.value)
HEALTH_PATH = "/healthz"
LOGIN_PATH = "/sign-in"
MAX_BODY_BYTES = 1_000_000
MAX_UPLOAD_BYTES = 32_000_000
FAILURE_LOG_RATE_LIMIT = parse("20 per minute")  # so that unauthenticated clients cannot flood the access log


@dataclass(frozen=True)
class InitialAccess:
    """Who is an admin until the first user is created. After that, only users' credentials are accepted."""

    token: str | None = field(default=None, repr=False)
    allows_local_requests: bool = False  # without a credential; only for simulated data

    def is_valid_token(self, secret: str) -> bool:
        return self.token is not None and secrets.compare_digest(secret.encode(), self.token.encode())


class AuthMiddleware:
    """Set `scope["user"]`, or refuse the request."""

    def __init__(
        self, app: ASGIApp, engine: Engine, initial_access: InitialAccess, content_security_policy: str
    ) -> None:
        self.app = app
        self.engine = engine
        self.initial_access = initial_access
        self.headers = {"Content-Security-Policy": content_security_policy, "X-Content-Type-Options": "nosniff"}
        self._has_users = True  # as of the last successful query
        self._rate_limiter = strategies.MovingWindowRateLimiter(storage.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self.headers)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        response = None
        if scope["type"] == "http":
            request = Request(scope)
            scope["user"] = None
            if is_https_request(request):
                scope["scheme"] = "https"  # Starlette builds its redirects from the scheme
            try:
                response = await run_in_threadpool(self._check_request, request)
            except CONNECTION_ERRORS:
                response = PlainTextResponse("The database is not answering. Reload in a minute.", 503)
        await (response or self.app)(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return the response that replaces the application's, or None to let `request` through."""
        if is_cross_site_request(request):
            return PlainTextResponse("Cross-site requests are not allowed.", 403)
        path = request.scope["path"]
        if path == HEALTH_PATH and request.method in ("GET", "HEAD"):
            return _check_body_size(request)

        link_token = request.query_params.get("token", "")
        if request.method == "GET" and self.initial_access.is_valid_token(link_token):
            return self._follow_sign_in_link(request, link_token)

        header_token = _parse_header_token(request)
        user = self._authenticate_user(request, header_token or request.cookies.get(SESSION_COOKIE, ""))
        request.scope["user"] = user
        if user is not None or path == LOGIN_PATH:
            return _check_body_size(request)
        if (header_token or link_token) and self._rate_limiter.hit(FAILURE_LOG_RATE_LIMIT):
            log_access(self.engine, request, UNKNOWN_USER_NAME, AccessAction.SIGN_IN_FAILED, "invalid token")
        return _request_credential(request)

    def _authenticate_user(self, request: Request, secret: str) -> users.User | None:
        try:
            with self.engine.connect() as connection:
                self._has_users = users.is_login_required(connection)
                if self._has_users:
                    return users.find_user_by_secret(connection, secret) if secret else None
        except CONNECTION_ERRORS:
            if self._has_users:  # otherwise no query is needed, and the pages report the outage themselves
                raise
        is_open = self.initial_access.allows_local_requests and is_local_request(request)
        return INITIAL_ADMIN if is_open or self.initial_access.is_valid_token(secret) else None

    def _follow_sign_in_link(self, request: Request, token: str) -> Response:
        """Move `token` from the URL to the session cookie, if no user has been created since it was printed."""
        if self._authenticate_user(request, token) is None:
            return RedirectResponse(_get_local_url(request), 303)
        log_access(self.engine, request, INITIAL_ADMIN.name, AccessAction.SIGN_IN)
        return redirect_with_session(request, _get_local_url(request), token)


def _parse_header_token(request: Request) -> str:
    """Return the Bearer token of `request` or its Basic password, whatever the user name; empty if it has neither."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip()
    try:
        # A token has no colon, while an arbitrary user name may.
        return base64.b64decode(credentials).decode("latin-1").rpartition(":")[2].strip()
    except ValueError:
        return ""


def _get_local_url(request: Request) -> str:
    """Return the path and query of `request` without `token`. It never starts with `//`, which names a host."""
    path = "/" + request.scope["path"].lstrip("/\\")
    parameters = request.query_params
    return build_url(path, {name: parameters.getlist(name) for name in parameters if name != "token"})


def _request_credential(request: Request) -> Response:
    """Return a redirect to the login form for a browser, and 401 for any other client."""
    is_browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if is_browser and not request.scope["path"].startswith("/api"):
        return RedirectResponse(build_url(LOGIN_PATH, {"next": _get_local_url(request)}), 303)
    detail = "Sign in, or send a token in the header `Authorization: Bearer TOKEN` or as a Basic password."
    response = JSONResponse({"detail": detail}, 401)
    # Some clients send Basic credentials only after this challenge. A page's request would open a password dialog.
    if not any(name in request.headers for name in ("referer", "sec-fetch-site")):
        response.headers.append("WWW-Authenticate", 'Basic realm="maskmap"')
    response.headers.append("WWW-Authenticate", "Bearer")
    return response


def _check_body_size(request: Request) -> Response | None:
    max_bytes = MAX_UPLOAD_BYTES if request.scope["path"] == "/api/judge" else MAX_BODY_BYTES
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > max_bytes:
        return JSONResponse({"detail": f"Content-Length is required, and must be at most {max_bytes:,} bytes."}, 413)
    return None
