"""Deliveries, the versions of their content, and their runs."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Date, ForeignKey, Integer, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_id, declare_key, declare_table

DELIVERIES = declare_table(
    "deliveries",
    declare_id(),
    declare_column("folder", Text, index=True),
    declare_column("retracted", Boolean, default="false"),
)
DELIVERY_DAYS = declare_table(
    "delivery_days", declare_key("delivery", ForeignKey("deliveries.id")), declare_key("day", Date)
)
DELIVERY_VERSIONS = declare_table(
    "delivery_versions",
    declare_key("delivery", ForeignKey("deliveries.id")),
    declare_key("digest", Text),
    declare_column("size", BigInteger),
    declare_column("seen_at", TIMESTAMPTZ, default="clock_timestamp()"),
    declare_column("published", Boolean),
    since="0003",
)
DELIVERY_SCANS = declare_table(
    "delivery_scans",
    declare_key("folder", Text),
    declare_column("delivery", ForeignKey("deliveries.id")),
    declare_column("signature", Text),
    declare_column("scanned_at", TIMESTAMPTZ, default="now()"),
    since="0003",
)
DELIVERY_LEASES = declare_table(
    "delivery_leases",
    declare_key("path", Text),
    declare_column("token", sa.Uuid),
    declare_column("host", Text),
    declare_column("process_id", Integer),
    declare_column("expires_at", TIMESTAMPTZ),
    since="0005",
)
RUNS = declare_table(
    "runs",
    declare_id(),
    declare_column("delivery", ForeignKey("deliveries.id")),
    declare_column("started_at", TIMESTAMPTZ, default="now()"),
    Column("finished_at", TIMESTAMPTZ),
    Column("error", Text),
    *(Column(name, Integer) for name in ("events", "known", "sealed", "rejected")),
    declare_column("folder", Text),
    sa.Index("runs_delivery", "delivery"),
)
