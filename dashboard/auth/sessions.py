"""The session cookie."""

from starlette.requests import Request
from starlette.responses import RedirectResponse

from dashboard.auth.request_origin import is_https_request
from db.access.users import SESSION_LIFETIME

SESSION_COOKIE = "maskmap"


def redirect_with_session(request: Request, location: str, secret: str) -> RedirectResponse:
    """Return a redirect to `location` that stores `secret` in the session cookie."""
    response = RedirectResponse(location, 303)
    max_age = int(SESSION_LIFETIME.total_seconds())
    response.set_cookie(SESSION_COOKIE, secret, max_age, httponly=True, secure=is_https_request(request))
    return response
