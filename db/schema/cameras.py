"""Unusual camera profiles, and the cameras that are excluded from the counts."""

from sqlalchemy import Boolean, Column, Date, Double, ForeignKey, Integer, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_counters, declare_id, declare_key, declare_table

EXCLUDED_CAMERAS = declare_table(
    "excluded_cameras",
    declare_key("vehicle", Text),
    declare_key("day", Date),
    declare_column("reason", Text, default="''"),
    declare_column("automatic", Boolean, default="false"),
)
CAMERA_PROFILES = declare_table(
    "camera_profiles",
    declare_key("day", Date),
    declare_key("vehicle", Text),
    declare_key("delivery", ForeignKey("deliveries.id")),
    *declare_counters("event_count", "rotation_degrees"),
    declare_column("aspect_correction", Double),
    declare_column("has_region", Boolean),
    declare_column("static_face_count", Integer),
    declare_column("is_classifiable", Boolean),
    since="0005",
)
CAMERA_OVERRIDES = declare_table(
    "camera_overrides", declare_key("vehicle", Text), declare_key("day", Date), since="0005"
)
EXCLUSION_REQUESTS = declare_table(
    "exclusion_requests",
    declare_id(),
    declare_column("vehicle", Text),
    declare_column("first_day", Date),
    declare_column("last_day", Date),
    declare_column("reason", Text),
    declare_column("undo", Boolean),
    declare_column("requested_by", Text),
    declare_column("requested_at", TIMESTAMPTZ, default="now()"),
    Column("applied_at", TIMESTAMPTZ),
    Column("result", Text),
    declare_column("is_failed", Boolean, default="false"),
    since="0005",
)
