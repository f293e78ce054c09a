"""The user, query parameters and language of the request that a Dash callback is serving."""

import time
from urllib.parse import parse_qs

import flask
from dash import set_props
from dash.exceptions import PreventUpdate

from analysis.query_params import QueryParams, get_last_value
from core.i18n.translator import Translator, get_translator
from db.access.users import User


def get_current_user() -> User:
    user: User = flask.request.environ["asgi.scope"]["user"]  # set by AuthMiddleware
    return user


def parse_query_string(query_string: str | None) -> tuple[QueryParams, Translator]:
    """Return the parameters, and the translator for `lang` or else for the Accept-Language header."""
    query_params = parse_qs((query_string or "").lstrip("?"))
    language_tag = get_last_value(query_params, "lang") or flask.request.accept_languages.best or ""
    return query_params, get_translator(language_tag)


def require_analyst() -> None:
    """Abort the callback unless the user has at least the analyst role."""
    if not get_current_user().has_role("analyst"):
        raise PreventUpdate


def request_refresh(page_name: str) -> None:
    """Make the browser render the page again, after a callback has changed stored data."""
    set_props(f"{page_name}-refresh", {"data": time.time()})
