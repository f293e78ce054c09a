"""Who is mailed which report, and on which weekday."""

import sqlalchemy as sa
from sqlalchemy import Column, Date, SmallInteger, Text

from db.schema.base import declare_column, declare_id, declare_table

SUBSCRIPTIONS = declare_table(
    "subscriptions",
    declare_id(),
    declare_column("address", Text),
    declare_column("weekday", SmallInteger, sa.CheckConstraint("weekday BETWEEN 1 AND 7")),
    declare_column("query", Text),
    declare_column("file_format", Text),
    declare_column("next_day", Date),
    Column("last_sent_day", Date),
    declare_column("last_error", Text, default="''"),
    since="0011",
)
