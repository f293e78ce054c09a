"""Read a GTFS feed's dates, and decide which of its trips are in service."""

from datetime import date

import pandas as pd

from etl.city.gtfs_feed import GtfsFeed, resolve_references
from etl.parsing.field_parsing import parse_numbers
from etl.parsing.timestamps.date_parsing import parse_dates

WEEKDAY_COLUMNS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
START_DATE_COLUMNS = {"feed_info": "feed_start_date", "calendar": "start_date", "calendar_dates": "date"}
ADDED_DATE = 1  # an exception_type
MIN_REGULAR_SERVICE = pd.Timedelta(days=28)  # a shorter service, such as a holiday's, does not supersede others
SERVICE_MARGIN = pd.Timedelta(days=90)  # between a current service and its line's reference date


def read_start_date(feed: GtfsFeed) -> date | None:
    """Return the earliest date in the first of START_DATE_COLUMNS that has one."""
    for table, column in START_DATE_COLUMNS.items():
        dates = _parse_date_column(feed.read_optional_columns(table, [column])[column]).dropna()
        if len(dates):
            start_date: date = dates.min().date()
            return start_date
    return None


def find_current_trips(feed: GtfsFeed, trips: pd.DataFrame) -> pd.Series:
    """Return a mask of the `trips` (line, service_id) that run within SERVICE_MARGIN of their line's reference date.

    That date is today, or the end of the line's last regular service if it is earlier, so that an old feed serves old
    deliveries. A trip that the calendars omit is current, and so are all the trips of a line that would have none.
    """
    periods = _read_service_periods(feed)
    service_ids = resolve_references(trips["service_id"], periods.index.to_series())
    trip_periods = periods.reindex(service_ids).set_axis(trips.index)
    start, end, lines = trip_periods["start"], trip_periods["end"], trips["line"]

    today = pd.Timestamp.now().normalize()
    started_end = end.where(start <= today)
    regular_end = started_end.where(end - start >= MIN_REGULAR_SERVICE)
    last_end = regular_end.groupby(lines).transform("max").fillna(started_end.groupby(lines).transform("max"))
    reference = last_end.where(last_end < today, today)
    is_current = (end >= reference - SERVICE_MARGIN) & (start <= today + SERVICE_MARGIN)
    is_current |= ~service_ids.isin(periods.index)
    return is_current | ~is_current.groupby(lines).transform("any")


def _read_service_periods(feed: GtfsFeed) -> pd.DataFrame:
    """Return the `start` and `end` of each service id. Both are NaT for a service that never runs."""
    calendar = feed.read_optional_columns("calendar", ["service_id", "start_date", "end_date", *WEEKDAY_COLUMNS])
    weekly = calendar[["service_id"]].assign(
        start=_parse_date_column(calendar["start_date"]), end=_parse_date_column(calendar["end_date"])
    )
    has_dates = weekly.notna().all(axis=1)
    feed.log_warning(
        "calendar.txt has unreadable dates, so these services count as running", weekly["service_id"][~has_dates]
    )
    weekly.loc[calendar[WEEKDAY_COLUMNS].isin(["0", ""]).all(axis=1), ["start", "end"]] = pd.NaT

    exceptions = feed.read_optional_columns("calendar_dates", ["service_id", "date", "exception_type"])
    additions = exceptions[parse_numbers(exceptions["exception_type"]) == ADDED_DATE]
    added_dates = _parse_date_column(additions["date"])
    added = additions[["service_id"]].assign(start=added_dates, end=added_dates).dropna()
    periods = pd.concat([weekly, added]).groupby("service_id").agg({"start": "min", "end": "max"})
    return periods.drop(index=weekly["service_id"][~has_dates].unique())


def _parse_date_column(texts: pd.Series) -> pd.Series:
    """Parse dates that start with the year, as GTFS requires. Any other text gives NaT."""
    year_first = texts[texts.str.match(r"\d{4}")].drop_duplicates()
    dates = parse_dates(year_first.tolist(), "dmy", source="")
    timestamps = pd.to_datetime(pd.Series(dates, year_first.to_numpy(), object)).astype("datetime64[us]")
    return timestamps.reindex(texts.to_numpy()).set_axis(texts.index)
