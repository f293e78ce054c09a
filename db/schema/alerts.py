"""The alerts that have been sent."""

from sqlalchemy import Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_key, declare_table

SENT_ALERTS = declare_table(
    "sent_alerts", declare_key("key", Text), declare_column("sent_at", TIMESTAMPTZ, default="now()")
)
