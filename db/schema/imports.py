"""Imported external data. Every import keeps its own rows, so that undoing it restores those that it superseded."""

from sqlalchemy import Column, Date, Double, ForeignKey, Table, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_counters, declare_id, declare_key, declare_table

SINCE = "0009"

IMPORTS = declare_table(
    "imports",
    declare_id(),
    declare_column("kind", Text),
    declare_column("source", Text),
    declare_column("imported_at", TIMESTAMPTZ, default="now()"),
    since=SINCE,
)


def _declare_imported_table(name: str, *columns: Column) -> Table:
    import_id = declare_key("import_id", ForeignKey("imports.id", ondelete="CASCADE"))
    return declare_table(name, import_id, declare_key("name", Text), *columns, since=SINCE)


IMPORTED_ATTRIBUTES = _declare_imported_table(
    "imported_attributes", declare_key("region", Text), declare_column("value", Double)
)
IMPORTED_SERIES = _declare_imported_table(
    "imported_series", declare_key("first_day", Date), declare_column("last_day", Date), declare_column("value", Double)
)
IMPORTED_COUNTS = _declare_imported_table(
    "imported_counts", declare_key("day", Date), declare_key("line", Text), *declare_counters("mask", "judged")
)
