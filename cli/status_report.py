"""Print the tables of `maskmap status`."""

from typing import Any

import pandas as pd
from sqlalchemy import Connection

from analysis.rate_repository import RateRepository
from core.date_range import DateRange
from core.selection import Selection
from db.aggregates.revisions import fetch_revisions
from db.repositories import cameras, runs

RUN_COLUMNS = ["started", "status", "events", "known", "sealed", "rejected", "folder"]
EVENT_COUNT_COLUMNS = ["read", "duplicate", "excluded", "unreadable", "no_face", "judged", "unplaced"]
DAY_FLAGS = ["missing", "incomplete", "low_coverage"]
REVISION_COLUMNS = [
    "revision",
    "created",
    "day",
    "reason",
    "judged_before",
    "judged_after",
    "rate_before",
    "rate_after",
    "actor",
    "detail",
]
MAX_MISSING_DAYS = 30


def print_status(connection: Connection, repository: RateRepository, row_count: int) -> None:
    """Print the latest `row_count` runs, days and revisions, and the state of the cameras."""
    metadata = repository.city_metadata
    days = metadata.daily_event_counts
    simulation_notice = "Simulated data. " if metadata.city.simulated else ""
    print(f"{simulation_notice}The latest day is {metadata.latest_day or 'yet to come'}.")
    missing_days = days.index[days["missing"]][-MAX_MISSING_DAYS:]
    print(f"Missing days: {', '.join(map(str, missing_days)) or 'none'}.")

    _print_runs(runs.fetch_recent_runs(connection, row_count), metadata.city.timezone)
    _print_days(days.tail(row_count))
    if metadata.latest_day:
        missing_lines = repository.get_missing_lines(Selection(metadata.latest_day, metadata.latest_day))
        _print_table("Missing lines", missing_lines.round(3))
        failing_cameras = repository.get_failing_cameras(metadata.latest_day)
        _print_table("Failing cameras", failing_cameras.round(2).astype({"events": int}))
        latest_range = DateRange(metadata.latest_day, metadata.latest_day)
        _print_camera_profiles(cameras.fetch_unusual_profiles(connection, latest_range))
    _print_table("Excluded cameras", cameras.fetch_exclusions(connection))
    _print_revisions(fetch_revisions(connection, row_count, first_loads=False), metadata.city.timezone)


def _print_table(title: str, table: pd.DataFrame) -> None:
    text = table.astype(object).fillna("").to_string(index=False) if len(table) else "none"
    print(f"\n{title}\n{text}")


def _format_timestamps(timestamps: pd.Series, timezone: str) -> pd.Series:
    return pd.to_datetime(timestamps, utc=True).dt.tz_convert(timezone).dt.strftime("%F %R")


def _print_runs(recent_runs: pd.DataFrame, timezone: str) -> None:
    started = _format_timestamps(recent_runs["started_at"], timezone)
    _print_table("Runs", recent_runs.assign(started=started)[RUN_COLUMNS])
    for error in recent_runs.drop_duplicates("folder")["error"].dropna():
        print(f"Failed: {error}")


def _print_days(days: pd.DataFrame) -> None:
    flags = days[DAY_FLAGS].assign(provisional=days["provisional"].eq(True))  # NaN on a missing day
    notes = [" ".join(flags.columns[row]) for row in flags.to_numpy(bool)]
    counts = days[EVENT_COUNT_COLUMNS].astype("Int64")
    _print_table("Days", counts.assign(note=notes).reset_index(names="day"))


def _describe_camera_profile(profile: Any) -> str:
    """Return what is unusual about a row of `fetch_unusual_profiles`."""
    is_present_by_finding = {
        f"rotated {profile.rotation_degrees:g} degrees": profile.rotation_degrees != 0,
        f"aspect ratio corrected by {profile.aspect_correction:.2f}": profile.aspect_correction != 1,
        "small faces": profile.has_region,
        f"static faces: {profile.static_face_count}": profile.static_face_count > 0,
        "not classifiable": not profile.is_classifiable,
        "excluded": profile.is_excluded,
    }
    return ", ".join(finding for finding, is_present in is_present_by_finding.items() if is_present)


def _print_camera_profiles(profiles: pd.DataFrame) -> None:
    descriptions = [_describe_camera_profile(profile) for profile in profiles.itertuples()]
    table = profiles[["vehicle"]].assign(events=profiles["event_count"], profile=descriptions)
    _print_table("Unusual cameras", table)


def _print_revisions(revisions: pd.DataFrame, timezone: str) -> None:
    created = _format_timestamps(revisions["created_at"], timezone)
    _print_table("Revisions", revisions.assign(created=created)[REVISION_COLUMNS].round(3))
