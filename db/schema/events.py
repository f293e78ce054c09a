"""Event rows, and the days that they are aggregated into."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Date, Double, ForeignKey, Integer, SmallInteger, Text

from db.schema.base import (
    QUALITY,
    TIMESTAMPTZ,
    VERDICT,
    declare_column,
    declare_counters,
    declare_id,
    declare_key,
    declare_table,
)

MODELS = declare_table("models", declare_id(), declare_column("name", Text, unique=True))
DAYS = declare_table(
    "days",
    declare_key("day", Date),
    declare_column("division", ForeignKey("divisions.id")),
    declare_column("loaded_at", TIMESTAMPTZ, default="now()"),
    declare_column("sealed", Boolean, default="false"),
    *declare_counters("duplicate", "excluded"),
)
DAY_TIMEZONES = declare_table(
    "day_timezones",
    declare_id(),
    declare_column("day", Date),
    declare_column("timezone", Text),
    sa.UniqueConstraint("day", "timezone"),
    since="0003",
)


def _declare_event_columns() -> list[Column[Any]]:
    return [
        declare_column("key", BigInteger),
        declare_column("day", Date),
        declare_column("hour", SmallInteger),
        Column("longitude", Double),
        Column("latitude", Double),
        declare_column("verdict", VERDICT),
        Column("quality", QUALITY),
        *(declare_column(name, Integer) for name in ("model", "delivery", "run")),
        declare_column("vehicle", Text),
        declare_column("line", Text),
    ]


STAGED_EVENTS = declare_table("staged_events", *_declare_event_columns())
EVENTS = declare_table(
    "events",
    *_declare_event_columns(),
    sa.PrimaryKeyConstraint("day", "delivery", "key"),
    postgresql_partition_by="LIST (day)",  # db.retention.partitions manages the partitions
)
