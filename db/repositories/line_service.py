"""The service that lines are expected to provide: their boardings, and the day on which each was withdrawn."""

from datetime import date

import pandas as pd
from sqlalchemy import Connection, delete, func, insert, select

from db.queries import read_dataframe
from db.repositories.city import invalidate_cache
from db.schema.city import FEED_ROUTES, FEEDS
from db.schema.line_service import LINE_BOARDINGS


def fetch_boardings(connection: Connection) -> pd.DataFrame:
    """Return line (its id), day_type and boardings."""
    return read_dataframe(connection, select(LINE_BOARDINGS))


def replace_boardings(connection: Connection, boardings: pd.DataFrame) -> None:
    """Replace all boardings with `boardings`, which has the columns of `fetch_boardings` and may be empty."""
    connection.execute(delete(LINE_BOARDINGS))
    if len(boardings):
        connection.execute(insert(LINE_BOARDINGS).values(boardings.to_dict("records")))
    invalidate_cache(connection)


def fetch_retirement_days(connection: Connection) -> dict[str, date]:
    """Return the first day of the feed that follows each line's last feed, for the lines that have one."""
    last_feeds = select(FEED_ROUTES.c.line, func.max(FEED_ROUTES.c.feed).label("feed")).group_by("line").subquery()
    query = (
        select(last_feeds.c.line, func.min(FEEDS.c.first_day))
        .join(FEEDS, FEEDS.c.id > last_feeds.c.feed)
        .group_by(last_feeds.c.line)
    )
    return dict(connection.execute(query).all())
