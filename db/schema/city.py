"""The city: its lines, stops, GTFS feeds, regions and policies."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Date, ForeignKey, Integer, Text
from sqlalchemy.dialects.postgresql import ARRAY

from db.schema.base import TIMESTAMPTZ, Geometry, declare_column, declare_id, declare_key, declare_table

CITY = declare_table(
    "city",
    declare_column("only_row", Boolean, sa.CheckConstraint("only_row"), primary_key=True, default="true"),
    declare_column("timezone", Text),
    declare_column("simulated", Boolean, default="false"),
    declare_column("updated_at", TIMESTAMPTZ, default="clock_timestamp()"),
    Column("retention_days", Integer),
)
LINES = declare_table(
    "lines",
    declare_id(),
    declare_column("name", Text, unique=True),
    declare_column("long_name", Text, default="''"),
    declare_column("route_ids", ARRAY(Text), default="'{}'"),
    Column("route", Geometry("MultiLineString")),
    declare_column("operator", Text, default="''"),
)
LINE_GROUPS = declare_table(
    "line_groups", declare_key("line", ForeignKey("lines.id")), declare_key("name", Text), since="0008"
)
STOPS = declare_table(
    "stops",
    declare_id(),
    declare_column("code", Text),
    declare_column("name", Text),
    declare_column("place", Geometry("Point")),
    sa.UniqueConstraint("code", "place"),
)
LINE_STOPS = declare_table(
    "line_stops",
    declare_key("line", ForeignKey("lines.id")),
    declare_key("stop", ForeignKey("stops.id")),
    declare_column("position", Integer),
)
FEEDS = declare_table(
    "feeds", declare_id(), declare_column("first_day", Date), Column("declared_day", Date), since="0003"
)
FEED_ROUTES = declare_table(
    "feed_routes",
    declare_key("feed", ForeignKey("feeds.id")),
    declare_key("line", Text),
    declare_key("route_id", Text),
    since="0003",
)
REGIONS = declare_table(
    "regions",
    declare_id(),
    declare_column("name", Text, unique=True),
    declare_column("district", Text, default="''"),
)
DIVISIONS = declare_table(
    "divisions",
    declare_id(),
    declare_column("digest", Text),
    declare_column("loaded_at", TIMESTAMPTZ, default="now()"),
)
BOUNDARIES = declare_table(
    "boundaries",
    declare_key("division", ForeignKey("divisions.id")),
    declare_key("region", ForeignKey("regions.id")),
    declare_column("area", Geometry("MultiPolygon")),
)
POLICIES = declare_table(
    "policies",
    declare_id(),
    declare_column("name", Text),
    declare_column("first_day", Date),
    Column("last_day", Date, sa.CheckConstraint("last_day >= first_day")),
    declare_column("lines", ARRAY(Text), default="'{}'"),
    declare_column("regions", ARRAY(Text), default="'{}'"),
    sa.UniqueConstraint("name", "first_day"),
)
