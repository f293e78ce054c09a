"""The routes for signing in and out."""

import re
from pathlib import Path
from typing import Annotated

import jinja2
from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from limits import parse, storage, strategies
from sqlalchemy import Engine

from core.enums import AccessAction
from core.i18n.translator import get_translator, gettext_noop
from dashboard.auth.access_logging import UNKNOWN_USER_NAME, log_access
from dashboard.auth.auth_middleware import LOGIN_PATH
from dashboard.auth.sessions import SESSION_COOKIE, redirect_with_session
from db.access import users

PER_USER_RATE_LIMIT = parse("10 per 5 minutes")
GLOBAL_RATE_LIMIT = parse("120 per minute")
LOGIN_TEMPLATE = jinja2.Template(Path(__file__).with_name("login.html").read_text("utf-8"), autoescape=True)
LOCAL_REDIRECT_PATTERN = re.compile(r"/([a-z][a-z-]*)?(\?[^\s\\]*)?")  # a page of this site, so no open redirect


def _render_form(request: Request, error_message: str = "", status_code: int = 200) -> HTMLResponse:
    t = get_translator(request.headers.get("accept-language", ""))
    page = LOGIN_TEMPLATE.render(
        language=t.tag,
        title=t("Sign in"),
        name_label=t("Name"),
        password_label=t("Password"),
        error_message=t(error_message),
    )
    return HTMLResponse(page, status_code)


def create_login_router(engine: Engine) -> APIRouter:
    router = APIRouter()
    rate_limiter = strategies.MovingWindowRateLimiter(storage.MemoryStorage())

    @router.get(LOGIN_PATH)
    def show_login_form(request: Request) -> Response:
        if request.user is not None:
            return RedirectResponse("/", 303)
        with engine.connect() as connection:
            if users.is_login_required(connection):
                return _render_form(request)
        hint = gettext_noop(
            "There are no users yet. Open the link that “maskmap serve” printed, or run “maskmap user add”."
        )
        return _render_form(request, hint)

    @router.post(LOGIN_PATH)
    def log_in(
        request: Request,
        name: Annotated[str, Form(max_length=200, pattern=r"^[^\x00]*$")],
        password: Annotated[str, Form(max_length=1000)],
        next_url: Annotated[str, Query(alias="next")] = "/",
    ) -> Response:
        name = name.strip().lower()
        if not (rate_limiter.hit(PER_USER_RATE_LIMIT, name) and rate_limiter.hit(GLOBAL_RATE_LIMIT)):
            return _render_form(request, gettext_noop("Too many attempts. Wait five minutes."), 429)
        with engine.begin() as connection:
            cookie = users.create_session(connection, name, password)
            # An unknown name is not logged, because it may be a password typed into the wrong field.
            logged_name = name if users.has_user(connection, name) else UNKNOWN_USER_NAME
        log_access(engine, request, logged_name, AccessAction.SIGN_IN if cookie else AccessAction.SIGN_IN_FAILED)
        if cookie is None:
            return _render_form(request, gettext_noop("That name and password do not match."), 401)
        rate_limiter.clear(PER_USER_RATE_LIMIT, name)
        return redirect_with_session(request, next_url if LOCAL_REDIRECT_PATTERN.fullmatch(next_url) else "/", cookie)

    @router.post("/sign-out")
    def log_out(request: Request) -> Response:
        with engine.begin() as connection:
            users.delete_session(connection, request.cookies.get(SESSION_COOKIE, ""))
        log_access(engine, request, request.user.name, AccessAction.SIGN_OUT)
        response = RedirectResponse(LOGIN_PATH, 303)
        response.delete_cookie(SESSION_COOKIE)
        return response

    return router
