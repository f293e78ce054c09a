"""Start rendering a page when its document is requested, so that the server works while the browser loads scripts."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

from cachetools import TTLCache

from dashboard.page_renderer import RenderFunction, RenderRequest

MAX_PENDING_RESULTS = 32
MAX_AGE_SECONDS = 10  # bounds the staleness of a result whose own page load was abandoned


class RenderPrefetcher:
    """Each prefetched result is returned once, and only for an equal request, which includes the user."""

    def __init__(self, render_page: RenderFunction) -> None:
        self._render_page = render_page
        self._executor = ThreadPoolExecutor(MAX_PENDING_RESULTS)
        self._futures: TTLCache[str, Future[dict[str, bytes]]] = TTLCache(MAX_PENDING_RESULTS, MAX_AGE_SECONDS)
        self._lock = threading.Lock()

    def prefetch_page(self, request: RenderRequest) -> None:
        with self._lock:
            self._futures[repr(request)] = self._executor.submit(self._render_page, request)

    def render_page(self, request: RenderRequest) -> dict[str, bytes]:
        with self._lock:
            future = self._futures.pop(repr(request), None)
        return future.result() if future else self._render_page(request)
