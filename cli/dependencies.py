"""Build the commands' dependencies from the settings: database, profile, executor and input options."""

import logging
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from core.enums import AccessAction
from core.errors import describe_error
from inference.profiles import Profile, choose_profile

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from core.settings import Settings
    from etl.executors.executor import InferenceExecutor
    from etl.parsing.input_options import InputOptions

log = logging.getLogger("maskmap")


def load_settings(context: typer.Context) -> Settings:
    from core.settings import read_settings

    return read_settings(demo=context.find_root().params["is_demo"])


@contextmanager
def open_configured_database(
    settings: Settings, *, migrated: bool = True, action: str | None = None
) -> Iterator[Engine]:
    """Yield an engine for the configured database. With an `action`, first add the command line to the access log."""
    from core.settings import get_secret_value
    from db.connection import open_database

    database_url = get_secret_value(settings.database_url)
    with open_database(settings.data_directory, database_url, migrated=migrated) as engine:
        if action:
            _log_command(engine, AccessAction(action))
        yield engine


def _log_command(engine: Engine, action: AccessAction) -> None:
    from sqlalchemy.exc import DBAPIError

    from core.actor import get_actor
    from db.access import access_log

    try:
        with engine.begin() as connection:
            access_log.add_entry(connection, get_actor(), "command", action, shlex.join(sys.argv[1:]))
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
        # A read-only login, a standby or a full disk must not prevent an export or a backup.
        log.warning("This command is missing from the access log. %s", describe_error(error))


@contextmanager
def alert_on_failure(settings: Settings) -> Iterator[None]:
    """Send an alert for any error that ends the block, such as a database that cannot be opened, and re-raise it."""
    try:
        yield
    except Exception as error:
        from cli.alerting import create_notifier

        create_notifier(settings).report_job_failure(error)
        raise


def build_profile(
    name: str | None,
    detectors: Iterable[str] | None = None,
    quality_filter: str | None = None,
    classifier: str | None = None,
) -> Profile:
    """Return the profile for these options. Enum members become plain strings, which are part of the model id."""
    return choose_profile(
        str(name or "default"),
        tuple(map(str, detectors or ())),
        str(quality_filter) if quality_filter else None,
        str(classifier) if classifier else None,
    )


def create_executor(
    settings: Settings, model_directory: Path | None, profile: Profile, device_name: str | None = None
) -> InferenceExecutor:
    """Return a Celery executor if a broker is configured, and otherwise a local process pool."""
    model_directory = model_directory or settings.model_directory
    if settings.broker_url:
        from etl.executors.celery_executor import CeleryExecutor

        broker_url = settings.broker_url.get_secret_value()
        return CeleryExecutor(model_directory, profile, broker_url, settings.worker_timeout_seconds)
    from etl.executors.local_executor import LocalExecutor

    return LocalExecutor(model_directory, profile, device_name or settings.device)


def build_input_options(settings: Settings) -> InputOptions:
    from etl.parsing.input_options import InputOptions

    return InputOptions(
        date_order=settings.date_order,
        column_mapping=settings.column_mapping,
        photo_name_pattern=settings.photo_name_pattern,
    )
