"""Decide whether the latest daily job succeeded, for `status`, the health endpoints and the metrics."""

from datetime import timedelta

import pandas as pd
from sqlalchemy import Connection

from db.repositories import city, runs
from db.retention.expiry import fetch_time_since_last_load

JOB_WINDOW = timedelta(hours=12)  # runs that start within this time of the newest belong to the same job
MAX_LOAD_INTERVAL = timedelta(hours=30)  # a day, and a margin for a late upload or a long run
MAX_RUN_COUNT = 1000


def fetch_latest_job_runs(connection: Connection) -> pd.DataFrame:
    """Return the newest run of each delivery of the latest job, newest first."""
    recent_runs = runs.fetch_recent_runs(connection, MAX_RUN_COUNT)
    started_at = pd.to_datetime(recent_runs["started_at"], utc=True)
    if started_at.empty:
        return recent_runs
    return recent_runs[started_at >= started_at.max() - JOB_WINDOW].drop_duplicates("folder")


def get_failed_runs(job_runs: pd.DataFrame) -> pd.DataFrame:
    return job_runs[job_runs["status"].isin(["failed", "interrupted"])]


def has_latest_job_failed(connection: Connection) -> bool:
    return not get_failed_runs(fetch_latest_job_runs(connection)).empty


def is_delivery_overdue(connection: Connection) -> bool:
    """Return True if a real city that has had events has gained none for MAX_LOAD_INTERVAL."""
    stored_city = city.fetch_city(connection)
    if stored_city is None or stored_city.simulated:
        return False
    elapsed_time = fetch_time_since_last_load(connection)
    return elapsed_time is not None and elapsed_time > MAX_LOAD_INTERVAL
