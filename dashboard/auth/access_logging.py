"""Write requests for photos, exports and labels, and refused requests, to the access log."""

import re

from sqlalchemy import Engine
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.enums import AccessAction
from dashboard.auth.request_origin import get_client_address
from db.access import access_log

INITIAL_ADMIN_NAME = "(initial token)"  # parentheses cannot occur in a user's name
UNKNOWN_USER_NAME = "(unknown)"
# Matched against "METHOD path". The first match applies.
ACTIONS_BY_PATTERN = {
    re.compile(r"GET /api/audit/.*\.jpg$"): AccessAction.VIEW_PHOTO,
    re.compile(r"GET /api/audit/.*\.zip$"): AccessAction.EXPORT_PHOTOS,
    re.compile(r"POST /api/audit/close$"): AccessAction.AUDIT,
    re.compile(r"PUT /api/audit/"): AccessAction.LABEL,
    re.compile(r"GET /api/(?!openapi\.json$).*\.\w+$"): AccessAction.EXPORT,
}


def log_access(engine: Engine, request: Request, user_name: str, action: AccessAction, detail: str = "") -> None:
    with engine.begin() as connection:
        access_log.add_entry(connection, user_name or INITIAL_ADMIN_NAME, get_client_address(request), action, detail)


def _get_action(request: Request, status_code: int) -> AccessAction | None:
    if status_code == 403:
        return AccessAction.DENIED
    if status_code >= 400:
        return None
    request_line = f"{request.method} {request.scope['path']}"
    return next((action for pattern, action in ACTIONS_BY_PATTERN.items() if pattern.match(request_line)), None)


class AccessLogMiddleware:
    """Commit the log entry before the response starts, so that nothing is sent unlogged."""

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self.app = app
        self.engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["user"] is None:
            await self.app(scope, receive, send)
            return
        request = Request(dict(scope))  # a copy, because routing modifies the scope

        async def log_and_send(message: Message) -> None:
            if message["type"] == "http.response.start" and (action := _get_action(request, message["status"])):
                target = f"{request.scope['path']}?{request.url.query}".removesuffix("?")
                await run_in_threadpool(log_access, self.engine, request, request.user.name, action, target)
            await send(message)

        await self.app(scope, receive, log_and_send)
