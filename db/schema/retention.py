"""Erased events, and the record of deletions."""

from sqlalchemy import BigInteger, Boolean, ForeignKey, Integer, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_id, declare_key, declare_table

ERASED_EVENTS = declare_table("erased_events", declare_key("key", BigInteger), since="0005")
AUDIT_EVENTS = declare_table(
    "audit_events",
    declare_key("audit", ForeignKey("audits.id")),
    declare_key("number", Integer),
    declare_column("key", BigInteger),
    since="0005",
)
DELETIONS = declare_table(
    "deletions",
    declare_id(),
    declare_column("deleted_at", TIMESTAMPTZ, default="clock_timestamp()"),
    declare_column("kind", Text),
    declare_column("subject", Text),
    declare_column("item_count", Integer),
    declare_column("reason", Text),
    declare_column("actor", Text),
    declare_column("in_wal", Boolean),
    since="0005",
)
