"""The city, its events and their counts. docs/architecture.md explains the layout."""

from alembic import op

revision = "0001"
down_revision = None

CITY = """
CREATE EXTENSION IF NOT EXISTS postgis;

CREATE TABLE city (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    timezone text NOT NULL,
    simulated boolean NOT NULL DEFAULT false,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp()  -- of anything that readers cache
);
-- Lines and regions keep their id for as long as they keep their name. Counts use 0 for unknown.
CREATE TABLE lines (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    long_name text NOT NULL DEFAULT '',
    route_ids text[] NOT NULL DEFAULT '{}',  -- empty for a line that no feed has had
    route geometry(MultiLineString, 4326)
);
CREATE TABLE stops (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    code text NOT NULL,
    name text NOT NULL,
    place geometry(Point, 4326) NOT NULL,
    UNIQUE (code, place)
);
CREATE TABLE line_stops (
    line integer REFERENCES lines,
    stop integer REFERENCES stops,
    position integer NOT NULL,
    PRIMARY KEY (line, stop)
);
CREATE TABLE regions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    district text NOT NULL DEFAULT ''
);
-- Each version of the regions' boundaries.
CREATE TABLE divisions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest text NOT NULL,
    loaded_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE boundaries (
    division integer REFERENCES divisions,
    region integer REFERENCES regions,
    area geometry(MultiPolygon, 4326) NOT NULL,
    PRIMARY KEY (division, region)
);
CREATE TABLE policies (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    first_day date NOT NULL,
    last_day date CHECK (last_day >= first_day),
    lines text[] NOT NULL DEFAULT '{}',  -- empty means all
    regions text[] NOT NULL DEFAULT '{}',
    UNIQUE (name, first_day)
);
"""

EVENTS = """
CREATE TYPE verdict AS ENUM ('mask', 'incorrect', 'none', 'no_face', 'unreadable');
CREATE TYPE quality AS ENUM ('good', 'dark', 'bright', 'blurred');

CREATE TABLE deliveries (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    folder text NOT NULL,
    retracted boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX ON deliveries (folder) WHERE NOT retracted;
CREATE TABLE delivery_days (delivery integer REFERENCES deliveries, day date, PRIMARY KEY (delivery, day));
CREATE TABLE runs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    delivery integer NOT NULL REFERENCES deliveries,
    started_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    error text,
    events integer,
    known integer,  -- of those, counted before
    sealed integer,  -- of those, left out because their day was sealed
    rejected integer  -- rows
);
CREATE TABLE models (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE
);
CREATE TABLE days (
    day date PRIMARY KEY,
    division integer NOT NULL REFERENCES divisions,
    loaded_at timestamptz NOT NULL DEFAULT now(),
    sealed boolean NOT NULL DEFAULT false,
    duplicate integer NOT NULL,  -- events that more than one delivery brought
    excluded integer NOT NULL  -- events of excluded cameras
);
-- No foreign keys on these two: checking a million rows a night would cost more than loading them.
CREATE TABLE staged_events (
    key bigint NOT NULL,
    day date NOT NULL,
    hour smallint NOT NULL,
    longitude double precision,
    latitude double precision,
    verdict verdict NOT NULL,
    quality quality,
    model integer NOT NULL,
    delivery integer NOT NULL,
    run integer NOT NULL,
    vehicle text NOT NULL,
    line text NOT NULL
);
-- Each delivery keeps its own row of an event, so retracting one does not affect another.
CREATE TABLE events (LIKE staged_events, PRIMARY KEY (day, delivery, key));
CREATE TABLE excluded_cameras (
    vehicle text,
    day date,
    reason text NOT NULL DEFAULT '',
    PRIMARY KEY (vehicle, day)
);
"""

PEOPLE = """
CREATE TABLE access (sign_in_required boolean NOT NULL);
INSERT INTO access VALUES (false);
CREATE TABLE users (
    name text PRIMARY KEY,
    role text NOT NULL CHECK (role IN ('viewer', 'analyst', 'admin')),
    password_hash text NOT NULL
);
CREATE TABLE tokens (digest text PRIMARY KEY, name text NOT NULL REFERENCES users ON DELETE CASCADE);
CREATE TABLE sign_ins (
    digest text PRIMARY KEY,
    name text NOT NULL REFERENCES users ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE TABLE sent_alerts (key text PRIMARY KEY, sent_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE audits (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    model integer NOT NULL REFERENCES models,
    drawn_at timestamptz NOT NULL DEFAULT now(),
    closes_at timestamptz NOT NULL
);
CREATE TABLE audit_items (
    audit integer REFERENCES audits,
    number integer,
    verdict verdict NOT NULL,
    stratum integer NOT NULL,  -- how many of the delivery's events had that verdict
    photos integer NOT NULL,
    label text CHECK (label IN ('mask', 'incorrect', 'none', 'no_face', 'unsure')),
    PRIMARY KEY (audit, number)
);
"""

VERDICTS = ", ".join(f"{name} integer NOT NULL" for name in ("mask", "incorrect", "none", "no_face", "unreadable"))
DAILY_COUNTS = f"""
CREATE TABLE vehicle_counts (
    day date, vehicle text, line integer, {VERDICTS},
    dark integer NOT NULL, bright integer NOT NULL, blurred integer NOT NULL,
    PRIMARY KEY (day, vehicle, line)
);
CREATE TABLE model_counts (day date, model integer REFERENCES models, {VERDICTS}, PRIMARY KEY (day, model));
"""

# tally[h + 1][v + 1] is the number of events with verdict v from midnight to the end of hour h.
# `pairs` and `links` measure how its judged passengers share buses; see db.aggregates.aggregate_writer.
HOURLY_COUNTS = {
    "city_counts": (),
    "line_counts": ("line",),
    "region_counts": ("region",),
    "line_region_counts": ("line", "region"),
    "spot_counts": ("region", "stop", "hexagon"),
    "line_spot_counts": ("line", "region", "stop", "hexagon"),
}


def upgrade() -> None:
    op.execute(CITY + EVENTS + PEOPLE + DAILY_COUNTS)
    for table, keys in HOURLY_COUNTS.items():
        columns = "".join(f"{key} {'bigint' if key == 'hexagon' else 'integer'} NOT NULL, " for key in keys)
        columns += "pairs real NOT NULL, links real NOT NULL, tally integer[24][5] NOT NULL"
        op.execute(f"CREATE TABLE {table} (day date NOT NULL, {columns})")
        op.execute(f"CREATE INDEX ON {table} (day)")
        for key in keys[:2] if table == "line_region_counts" else keys[:1]:
            op.execute(f"CREATE INDEX ON {table} ({key}, day)")
