"""Determine where a request comes from: this machine, a proxy or another site's page."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _parse_host_and_port(url: str) -> tuple[str | None, int | None]:
    try:
        return urlsplit(url).hostname, urlsplit(url).port
    except ValueError:
        return None, None


def get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def is_local_request(request: Request) -> bool:
    """Return True for a direct request from this machine. Another Host header means a proxy or DNS rebinding."""
    requested_host, _ = _parse_host_and_port(f"//{request.headers.get('host')}")
    is_proxied = any(name in request.headers for name in PROXY_HEADERS)
    return is_loopback(get_client_address(request)) and is_loopback(requested_host) and not is_proxied


def is_cross_site_request(request: Request) -> bool:
    """Return True if another site's page sent `request`. Following a link from one does not count."""
    headers = request.headers
    if fetch_site := headers.get("sec-fetch-site"):
        is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return fetch_site not in ("same-origin", "none") and not is_navigation
    if "origin" not in headers:
        return False
    return _parse_host_and_port(headers["origin"]) != _parse_host_and_port(f"//{headers.get('host')}")


def is_https_request(request: Request) -> bool:
    """Return True if the client reached a proxy in front of this server over TLS."""
    headers = request.headers
    return headers.get("x-forwarded-proto") == "https" or headers.get("origin", "").startswith("https:")
