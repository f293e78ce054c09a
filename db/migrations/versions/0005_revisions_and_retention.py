"""Partition events by day, and add leases, camera profiles, the revision log and the records of deletion."""

from alembic import op

revision = "0005"
down_revision = "0004"

# Copying the rows also discards the dead tuples that earlier purges left in the old table's files.
PARTITIONS = """
ALTER TABLE events RENAME TO unpartitioned_events;
ALTER TABLE unpartitioned_events DROP CONSTRAINT events_pkey;
CREATE TABLE events (LIKE unpartitioned_events, PRIMARY KEY (day, delivery, key)) PARTITION BY LIST (day);
DO $$ DECLARE event_day date; table_name text; BEGIN
    FOR event_day IN SELECT DISTINCT day FROM unpartitioned_events LOOP
        EXECUTE 'CREATE TABLE events_' || to_char(event_day, 'YYYYMMDD')
            || ' PARTITION OF events FOR VALUES IN (' || quote_literal(to_char(event_day, 'YYYY-MM-DD')) || ')';
    END LOOP;
    FOR table_name IN SELECT 'staged_events' UNION ALL SELECT relid::text FROM pg_partition_tree('events') LOOP
        EXECUTE 'ALTER TABLE ' || table_name
            || ' ALTER key SET STATISTICS 0, ALTER longitude SET STATISTICS 0, ALTER latitude SET STATISTICS 0';
    END LOOP;
END $$;
INSERT INTO events TABLE unpartitioned_events;
DROP TABLE unpartitioned_events;
"""

LEASES = """
CREATE TABLE delivery_leases (
    path text PRIMARY KEY,
    token uuid NOT NULL,
    host text NOT NULL,  -- the scope within which process_id is unique
    process_id integer NOT NULL,
    expires_at timestamptz NOT NULL
);
"""

CAMERAS = """
ALTER TABLE excluded_cameras ADD automatic boolean NOT NULL DEFAULT false;  -- derived from camera_profiles
CREATE TABLE camera_profiles (  -- only the unusual ones
    day date,
    vehicle text,
    delivery integer REFERENCES deliveries,
    event_count integer NOT NULL,
    rotation_degrees integer NOT NULL,
    aspect_correction float8 NOT NULL,
    has_region boolean NOT NULL,
    static_face_count integer NOT NULL,
    is_classifiable boolean NOT NULL,
    PRIMARY KEY (day, vehicle, delivery)
);
-- Cameras that are counted even if their profile is not classifiable.
CREATE TABLE camera_overrides (vehicle text, day date, PRIMARY KEY (vehicle, day));
-- The dashboard may not change counts, so it queues a request for a process that may.
CREATE TABLE exclusion_requests (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    vehicle text NOT NULL,
    first_day date NOT NULL,
    last_day date NOT NULL,
    reason text NOT NULL,
    undo boolean NOT NULL,
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    applied_at timestamptz,
    result text,
    is_failed boolean NOT NULL DEFAULT false
);
"""

REVISIONS = """
CREATE TABLE revisions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    reason text NOT NULL,
    detail text NOT NULL,
    actor text NOT NULL
);
CREATE TABLE revision_days (
    revision integer REFERENCES revisions,
    day date,
    events_before integer NOT NULL,
    judged_before integer NOT NULL,
    mask_before integer NOT NULL,
    events_after integer NOT NULL,
    judged_after integer NOT NULL,
    mask_after integer NOT NULL,
    PRIMARY KEY (day, revision)
);
"""

RETENTION = """
ALTER TABLE city ADD retention_days integer;  -- that of the last daily job
-- The scheduler's setting is unknown until it next runs. The maximum keeps other processes from purging early.
UPDATE city SET retention_days = 3650;
CREATE TABLE erased_events (key bigint PRIMARY KEY);
-- The event of each item of an open audit, so that it can be erased.
CREATE TABLE audit_events (
    audit integer REFERENCES audits,
    number integer,
    key bigint NOT NULL,
    PRIMARY KEY (audit, number)
);
ALTER TABLE audit_events ALTER key SET STATISTICS 0;
CREATE TABLE deletions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    deleted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    kind text NOT NULL,
    subject text NOT NULL,
    item_count integer NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    in_wal boolean NOT NULL  -- whether the write-ahead log may still hold the deleted rows
);
"""


def upgrade() -> None:
    op.execute(PARTITIONS + LEASES + CAMERAS + REVISIONS + RETENTION)
