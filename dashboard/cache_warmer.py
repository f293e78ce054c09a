"""Fill the caches that every page needs, after a start and after a publish, so that no user waits for that."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from analysis.errors import NoCityError
from analysis.rate_repository import RateRepository, RateRepositoryProvider
from dashboard.page_renderer import RenderFunction, RenderRequest
from dashboard.pages import PAGES
from db.access.users import User


class CacheWarmer:
    def __init__(self, provider: RateRepositoryProvider, render_page: RenderFunction, process_count: int) -> None:
        self._provider = provider
        self._render_page = render_page
        self._process_count = process_count
        self._executor = ThreadPoolExecutor(process_count + 1)
        self._warmed_repository: RateRepository | None = None

    def start_warm_up(self) -> list[Future[None]]:
        """Warm up in the background. The futures' errors need no handling, since each page reports its own."""
        # Each render process has its own cache. Simultaneous tasks go to different processes.
        futures = [self._executor.submit(self._render_overview) for _ in range(self._process_count)]
        return [*futures, self._executor.submit(self._load_geometries)]

    def warm_up_after_publish(self) -> None:
        """Warm up again if anything has been published since the last warm-up."""
        with suppress(NoCityError):
            if self._provider.get_current() is not self._warmed_repository:
                wait(self.start_warm_up())

    def _load_geometries(self) -> None:
        repository = self._warmed_repository = self._provider.get_current()
        boundary_version = repository.city_metadata.get_boundary_version(None)
        for kind in ("city", "region"):
            repository.get_geometries(kind, boundary_version)

    def _render_overview(self) -> None:
        """The overview reads everything that the other pages share: metadata, error models and colour breaks."""
        for role in ("analyst", "viewer"):
            self._render_page(RenderRequest(PAGES[0].name, {}, "en", User("", role)))
