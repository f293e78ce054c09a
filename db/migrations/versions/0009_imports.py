"""Add imported external data: attributes of regions, time series, and an earlier system's counts."""

from alembic import op

revision = "0009"
down_revision = "0008"

STATEMENTS = """
CREATE TABLE imports (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,  -- city, regions, series or counts
    source text NOT NULL,  -- the file's name
    imported_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE imported_attributes (
    import_id integer REFERENCES imports ON DELETE CASCADE,
    name text,
    region text,
    value double precision NOT NULL,
    PRIMARY KEY (import_id, name, region)
);
CREATE TABLE imported_series (
    import_id integer REFERENCES imports ON DELETE CASCADE,
    name text,
    first_day date,
    last_day date NOT NULL,
    value double precision NOT NULL,
    PRIMARY KEY (import_id, name, first_day)
);
CREATE TABLE imported_counts (
    import_id integer REFERENCES imports ON DELETE CASCADE,
    name text,  -- of the earlier system
    day date,
    line text,
    mask integer NOT NULL,
    judged integer NOT NULL,
    PRIMARY KEY (import_id, name, day, line)
);
"""


def upgrade() -> None:
    op.execute(STATEMENTS)
