"""The revision log."""

from sqlalchemy import Column, Date, ForeignKey, Integer, PrimaryKeyConstraint, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_counters, declare_id, declare_table

REVISIONS = declare_table(
    "revisions",
    declare_id(),
    declare_column("created_at", TIMESTAMPTZ, default="clock_timestamp()"),
    declare_column("reason", Text),
    declare_column("detail", Text),
    declare_column("actor", Text),
    since="0005",
)
REVISION_DAYS = declare_table(
    "revision_days",
    declare_column("revision", ForeignKey("revisions.id")),
    declare_column("day", Date),
    *declare_counters("events_before", "judged_before"),
    Column("mask_before", Integer),  # null after an erasure, as is mask_after
    *declare_counters("events_after", "judged_after"),
    Column("mask_after", Integer),
    PrimaryKeyConstraint("day", "revision"),
    since="0005",
)
