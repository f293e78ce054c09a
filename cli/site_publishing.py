"""Build the public site from the database, for the command and the scheduler."""

import logging
from pathlib import Path

from sqlalchemy import Engine

from analysis.public_site.edition import compute_edition
from analysis.public_site.maps import SiteMaps
from analysis.public_site.open_data import build_data_files
from analysis.public_site.pages import render_pages
from analysis.public_site.site_directory import update_site
from analysis.rate_repository import RateRepositoryProvider
from core.settings import Settings
from db.repositories import days

log = logging.getLogger("maskmap")


def publish_site(engine: Engine, settings: Settings, directory: Path) -> str:
    """Write the current edition to `directory`, and return a description of it."""
    repository = RateRepositoryProvider(engine, settings.min_judged_count).get_current()
    edition = compute_edition(repository)
    pages = render_pages(edition, SiteMaps.from_repository(repository), settings.language)
    update = update_site(directory, build_data_files(edition) | pages)
    rated_count = sum(line.overall is not None for line in edition.lines)
    return (
        f"Published {edition.period} in {directory}. {rated_count:,} of {len(edition.lines):,} lines have the "
        f"{edition.min_judged_count:,} judged events that a rate needs. "
        f"Files written: {update.written_count:,}; removed: {update.removed_count:,}."
    )


def refresh_public_site(engine: Engine, settings: Settings, directory: Path) -> None:
    """Publish to `directory`, unless no day has been counted yet."""
    with engine.connect() as connection:
        has_counts = not days.fetch_days(connection).empty
    if has_counts:
        log.info("%s", publish_site(engine, settings, directory))
