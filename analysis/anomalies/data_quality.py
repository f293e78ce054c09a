"""Data quality checks: each day's event counts, and failing cameras."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from core.date_range import DateRange
from core.enums import MASK_CLASSES, QUALITY_DEFECTS
from db.repositories import cameras

INCOMPLETE_DAY_THRESHOLD = 0.7  # of that weekday's median event count over four weeks
COVERAGE_DROP_THRESHOLD = 0.1  # below the median coverage of the previous week
MIN_CAMERA_EVENTS = 20  # in a day, for a camera to be checked
CAMERA_FAULT_THRESHOLD = 0.3  # the share of a camera's events, above the fleet's median
INACTIVE_DAYS, ACTIVITY_WINDOW_DAYS = 2, 7
SERVICE_HOURS = (5, 23)  # inclusive; a delivery's last trips fall in the hours before these, on the next date
MIN_SERVICE_SHARE = 0.01  # of the busiest recent day's events; above the few that wrong clocks misdate
MAX_SPILLOVER_SHARE = 0.5  # of the same; a city that has only night buses still has a latest day


def find_latest_day(event_counts: pd.Series, service_event_counts: pd.Series) -> date | None:
    """Return the last day that has been delivered, ignoring days that hold only another day's spillover.

    Both series are indexed by day, in ascending order. `service_event_counts` covers `SERVICE_HOURS` only.
    """
    recent_maximum = event_counts.shift().rolling(7, min_periods=1).max()
    service_event_counts = service_event_counts.reindex(event_counts.index, fill_value=0)
    lacks_service = service_event_counts < MIN_SERVICE_SHARE * recent_maximum
    is_spillover = lacks_service & (event_counts <= MAX_SPILLOVER_SHARE * recent_maximum)
    return max(event_counts.index[~is_spillover], default=None)


def compute_daily_event_counts(counted_days: pd.DataFrame) -> pd.DataFrame:
    """Reindex `counted_days`, from `db.repositories.days.fetch_days`, by every calendar day in its range.

    Adds `read`, `events`, `judged` and `coverage`, and the flags `missing`, `incomplete` and `low_coverage`.
    """
    calendar = list(DateRange(counted_days["day"].min(), counted_days["day"].max())) if len(counted_days) else []
    table = counted_days.set_index("day").reindex(calendar)
    judged_counts = table[list(MASK_CLASSES)].sum(axis=1, min_count=1).astype(float)
    event_counts = judged_counts + table["no_face"].astype(float) + table["unreadable"].astype(float)
    usual_counts = pd.concat([event_counts.shift(7 * weeks) for weeks in range(1, 5)], axis=1).median(axis=1)
    coverage = judged_counts / event_counts
    usual_coverage = coverage.shift().rolling(7, min_periods=1).median()
    return table.assign(
        judged=judged_counts,
        events=event_counts,
        read=event_counts + table["duplicate"] + table["excluded"],
        coverage=coverage,
        missing=event_counts.isna(),
        incomplete=event_counts < INCOMPLETE_DAY_THRESHOLD * usual_counts,
        low_coverage=coverage < usual_coverage - COVERAGE_DROP_THRESHOLD,
    )


def detect_failing_cameras(connection: Connection, day: date) -> pd.DataFrame:
    """Return vehicle, fault, share, events and line for the cameras that were failing on `day`.

    A fault is dark, bright, blurred, blind (few faces are detected) or silent.
    """
    start_date = day - timedelta(days=INACTIVE_DAYS + ACTIVITY_WINDOW_DAYS - 1)
    vehicle_counts = cameras.fetch_vehicle_counts(connection, start_date, day)
    faulty_cameras = _detect_image_faults(vehicle_counts[vehicle_counts["day"] == day])
    silent_vehicles = _list_silent_vehicles(vehicle_counts, day).difference(
        cameras.fetch_excluded_vehicles(connection, day)
    )
    silent_cameras = pd.DataFrame({"fault": "silent", "share": np.nan, "events": 0}, silent_vehicles)
    latest_lines = _find_latest_lines(vehicle_counts)
    return pd.concat([faulty_cameras, silent_cameras]).join(latest_lines).reset_index(names="vehicle")


def list_lines_with_image_faults(connection: Connection, day: date) -> list[str]:
    """Return the lines of the rows of `detect_failing_cameras` that are not silent. It reads only `day`."""
    day_counts = cameras.fetch_vehicle_counts(connection, day, day)
    return _find_latest_lines(day_counts).loc[_detect_image_faults(day_counts).index].tolist()


def _find_latest_lines(vehicle_counts: pd.DataFrame) -> pd.Series:
    """Return the line on which each vehicle had most events on its last day."""
    return vehicle_counts.sort_values(["day", "events"]).groupby("vehicle")["line"].last()


def _detect_image_faults(day_counts: pd.DataFrame) -> pd.DataFrame:
    """Return fault, share and events by vehicle. The baseline is the day's fleet, as all vehicles are dark at night."""
    totals = day_counts.groupby("vehicle")[["events", "judged", *QUALITY_DEFECTS]].sum().astype(float)
    totals = totals[totals["events"] >= MIN_CAMERA_EVENTS]
    totals["blind"] = totals["events"] - totals["judged"]
    shares = totals[[*QUALITY_DEFECTS, "blind"]].div(totals["events"], axis=0)
    exceeds_threshold = shares - shares.median() > CAMERA_FAULT_THRESHOLD
    is_faulty = exceeds_threshold.any(axis=1)
    shares = shares[is_faulty]
    fault_indices = exceeds_threshold[is_faulty].to_numpy().argmax(axis=1)
    fault_shares = shares.to_numpy()[np.arange(len(shares)), fault_indices]
    faults = pd.DataFrame({"fault": shares.columns[fault_indices], "share": fault_shares}, shares.index)
    return faults.join(totals["events"])


def _list_silent_vehicles(vehicle_counts: pd.DataFrame, day: date) -> pd.Index:
    """Return the vehicles that reported on most days, but not in the last INACTIVE_DAYS, which include a weekday."""
    recent_counts = vehicle_counts[vehicle_counts["day"] > day - timedelta(days=INACTIVE_DAYS)]
    active_day_counts = vehicle_counts.groupby("vehicle")["day"].nunique()
    regular_vehicles = active_day_counts.index[active_day_counts > ACTIVITY_WINDOW_DAYS / 2]
    includes_weekday = any(recent_day.weekday() < 5 for recent_day in set(recent_counts["day"]))
    return regular_vehicles.difference(recent_counts["vehicle"].tolist()) if includes_weekday else regular_vehicles[:0]
