"""Identify deliveries by content, keep each feed's route ids and each day's time zones, and normalise vehicle ids."""

from alembic import op

revision = "0003"
down_revision = "0002"

# Deliveries stored by earlier formats have no versions. etl.delivery.identity adds one when it next sees their files.
DELIVERIES = """
DROP INDEX deliveries_folder_idx;
CREATE INDEX ON deliveries (folder);  -- the last known path; no longer unique
ALTER TABLE runs ADD folder text;  -- the path that was run
UPDATE runs SET folder = deliveries.folder FROM deliveries WHERE deliveries.id = delivery;
ALTER TABLE runs ALTER folder SET NOT NULL;
CREATE INDEX ON runs (delivery);
CREATE TABLE delivery_versions (
    delivery integer REFERENCES deliveries,
    digest text,  -- SHA-256 of the captures table
    size bigint NOT NULL,  -- in bytes, uncompressed
    seen_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    published boolean NOT NULL,
    PRIMARY KEY (delivery, digest)
);
-- A cache that lets the scheduler skip an unchanged path without reading its files.
CREATE TABLE delivery_scans (
    folder text PRIMARY KEY,
    delivery integer NOT NULL REFERENCES deliveries,
    signature text NOT NULL,
    scanned_at timestamptz NOT NULL DEFAULT now()
);
"""

FEEDS = """
CREATE TABLE feeds (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_day date NOT NULL,  -- on which it is in force
    declared_day date  -- the start date in its own files
);
CREATE TABLE feed_routes (feed integer REFERENCES feeds, line text, route_id text, PRIMARY KEY (feed, line, route_id));
INSERT INTO feeds (first_day) SELECT DATE '0001-01-01' WHERE EXISTS (SELECT FROM lines WHERE route_ids <> '{}');
INSERT INTO feed_routes SELECT DISTINCT feeds.id, name, unnest(route_ids) FROM feeds, lines;
DELETE FROM lines WHERE route_ids = '{}' AND NOT EXISTS (SELECT FROM line_counts WHERE line = lines.id)
    AND name NOT IN (SELECT unnest(policies.lines) FROM policies);
"""

TIMEZONES = """
-- The zones in which a day's timestamps with UTC offsets were converted, in the order first used.
CREATE TABLE day_timezones (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    day date NOT NULL,
    timezone text NOT NULL,
    UNIQUE (day, timezone)
);
INSERT INTO day_timezones (day, timezone) SELECT day, timezone FROM days, city ORDER BY day;
"""

# The two patterns are those of core.identifiers.normalize_identifiers as of this format.
VEHICLES = r"""
CREATE TEMP TABLE renamed AS
    SELECT vehicle AS written, regexp_replace(
        regexp_replace(vehicle, '^([0-9]{1,3})[., \u00a0]([0-9]{3})([., \u00a0]([0-9]{3}))?$', '\1\2\4'),
        '^0*([1-9][0-9]*|0)(\.0)?$', '\1') AS normalised
    FROM (SELECT vehicle FROM vehicle_counts UNION SELECT vehicle FROM excluded_cameras
        UNION SELECT vehicle FROM events UNION SELECT vehicle FROM staged_events) vehicles;
DELETE FROM renamed WHERE written = normalised;
ANALYZE renamed;
UPDATE events SET vehicle = normalised FROM renamed WHERE vehicle = written;
UPDATE staged_events SET vehicle = normalised FROM renamed WHERE vehicle = written;
WITH removed AS (DELETE FROM excluded_cameras USING renamed WHERE vehicle = written RETURNING normalised, day, reason)
    INSERT INTO excluded_cameras SELECT * FROM removed ON CONFLICT DO NOTHING;
WITH removed AS (DELETE FROM vehicle_counts USING renamed WHERE vehicle = written RETURNING *)
    INSERT INTO vehicle_counts SELECT day, normalised, line, $SUMS FROM removed GROUP BY day, normalised, line
    ON CONFLICT (day, vehicle, line) DO UPDATE SET $ADDITIONS;
DROP TABLE renamed;
"""
VEHICLE_COUNTS = ("mask", "incorrect", '"none"', "no_face", "unreadable", "dark", "bright", "blurred")


def upgrade() -> None:
    op.execute(DELIVERIES + FEEDS + TIMEZONES)
    sums = ", ".join(f"sum({name})" for name in VEHICLE_COUNTS)
    additions = ", ".join(f"{name} = vehicle_counts.{name} + excluded.{name}" for name in VEHICLE_COUNTS)
    op.execute(VEHICLES.replace("$SUMS", sums).replace("$ADDITIONS", additions))
