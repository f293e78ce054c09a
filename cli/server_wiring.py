"""Build the web server's dependencies and background jobs, for `serve` and `demo`."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import Engine

from analysis.rate_repository import RateRepositoryProvider
from core.errors import USER_ERRORS, describe_error
from core.settings import DemoSettings, Settings
from dashboard.api.monitoring_routes import QueueLengthFunction
from dashboard.auth.auth_middleware import InitialAccess
from dashboard.auth.initial_token import TOKEN_FILE_NAME, load_initial_token
from dashboard.cache_warmer import CacheWarmer
from dashboard.page_context import TileSource
from dashboard.page_renderer import PageRenderer
from dashboard.server import create_listener, create_server, get_base_url, run_server
from db.access import users
from db.connection import CONNECTION_ERRORS, create_database_engine
from db.repositories import audits
from db.repositories.exclusion_requests import fetch_pending_request
from db.roles import can_read_events, resolve_dashboard_login
from etl.executors.process_pool import ProcessPool
from etl.maintenance.retention import purge_expired_data
from inference.media.image_prediction import predict_event
from inference.runtime.devices import get_cpu_count
from inference.runtime.model_registry import ModelRegistry

PURGE_INTERVAL = timedelta(minutes=10)
EXCLUSION_POLL_INTERVAL = timedelta(seconds=2)
PUBLISH_POLL_INTERVAL = timedelta(minutes=1)
WARM_UP_TIMEOUT_SECONDS = 10  # after this, the server starts and the warm-up continues

type PeriodicJobs = dict[Callable[[], object], timedelta]  # each job, with its interval

log = logging.getLogger("maskmap")


def serve_with_pool(engine: Engine, settings: Settings, render_pool: ProcessPool, host: str, port: int) -> None:
    """Serve until SIGINT or SIGTERM. Requests use a restricted login, never the one of `engine`."""
    listener = create_listener(host, port)
    initial_access = _create_initial_access(engine, settings)
    database_url = resolve_dashboard_login(engine)
    dashboard_engine = create_database_engine(database_url)
    jobs = _create_jobs(engine, dashboard_engine, settings)
    engine.dispose()

    tile_source = None
    if settings.tile_url:
        tile_source = TileSource(settings.tile_url, settings.tile_credit, settings.tile_licence_url)
    renderer = PageRenderer(database_url, settings.min_judged_count, tile_source, settings.target_rate)
    render_page = partial(render_pool.run_with_retry, renderer)
    provider = RateRepositoryProvider(dashboard_engine, settings.min_judged_count, settings.target_rate)
    cache_warmer = CacheWarmer(provider, render_page, render_pool.process_count)
    warm_up_futures = cache_warmer.start_warm_up()
    jobs[cache_warmer.warm_up_after_publish] = PUBLISH_POLL_INTERVAL
    server = create_server(
        provider,
        render_page,
        partial(predict_event, models=ModelRegistry(settings.model_directory, get_cpu_count())),
        settings.audit_photo_directory,
        initial_access,
        tile_source,
        _create_queue_length_function(settings),
    )
    wait(warm_up_futures, WARM_UP_TIMEOUT_SECONDS)

    base_url = get_base_url(listener)
    if initial_access.token:
        log.info("Sign in at %s/?token=%s (Ctrl-C stops the server).", base_url, initial_access.token)
        log.info(
            "Until a user is created, scripts can send the token in %s.", settings.data_directory / TOKEN_FILE_NAME
        )
    else:
        log.info("The dashboard is at %s (Ctrl-C stops the server).", base_url)
    with _run_periodically(jobs):
        run_server(server, listener)


def _create_initial_access(engine: Engine, settings: Settings) -> InitialAccess:
    with engine.connect() as connection:
        if users.is_login_required(connection):
            return InitialAccess()
    if isinstance(settings, DemoSettings):
        return InitialAccess(allows_local_requests=True)
    return InitialAccess(load_initial_token(settings.data_directory))


def _create_queue_length_function(settings: Settings) -> QueueLengthFunction | None:
    if settings.broker_url is None:
        return None
    from etl.executors.broker import get_queue_length

    return partial(get_queue_length, settings.broker_url.get_secret_value())


def _create_jobs(engine: Engine, dashboard_engine: Engine, settings: Settings) -> PeriodicJobs:
    """Return the background jobs. Those that need the owner's login close its connections when they finish."""

    def delete_closed_audit_photos() -> None:
        with dashboard_engine.begin() as connection:
            audits.delete_closed_audit_photos(connection, settings.audit_photo_directory)

    def purge_personal_data() -> None:
        try:
            purge_expired_data(engine, settings)
        finally:
            engine.dispose()

    def apply_pending_exclusions() -> None:
        with dashboard_engine.connect() as connection:
            if fetch_pending_request(connection) is None:
                return
        from etl.maintenance.camera_exclusion import apply_exclusion_requests  # imports the spatial join

        try:
            apply_exclusion_requests(engine)
        finally:
            engine.dispose()

    if not can_read_events(engine):  # the daily job does the rest
        return {delete_closed_audit_photos: PURGE_INTERVAL}
    return {purge_personal_data: PURGE_INTERVAL, apply_pending_exclusions: EXCLUSION_POLL_INTERVAL}


@contextmanager
def _run_periodically(jobs: PeriodicJobs) -> Iterator[None]:
    """Run each of `jobs` in a background thread: at once, and then at its interval until the block ends."""
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for job, interval in jobs.items():
        scheduler.add_job(
            _run_job, "interval", [job], seconds=interval.total_seconds(), next_run_time=datetime.now(UTC)
        )
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown()


def _run_job(job: Callable[[], object]) -> None:
    try:
        job()
    except CONNECTION_ERRORS:
        pass  # /healthz reports the outage, and the next interval retries
    except USER_ERRORS as error:
        log.warning("The background job %s failed: %s", job.__name__, describe_error(error))
