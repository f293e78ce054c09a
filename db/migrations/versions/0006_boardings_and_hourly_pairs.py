"""Add the lines' imported boardings, and each day's pairs of passengers who shared a vehicle within an hour."""

from alembic import op

revision = "0006"
down_revision = "0005"

STATEMENTS = """
CREATE TABLE line_boardings (
    line integer REFERENCES lines,
    day_type text,  -- weekday, saturday or sunday
    boardings double precision NOT NULL CHECK (boardings >= 0),  -- a day
    PRIMARY KEY (line, day_type)
);
CREATE TABLE hourly_pairs (
    day date,
    grain text,  -- the name of a count table
    observed double precision NOT NULL,  -- ordered pairs of judged events with the same cell, hour and vehicle
    expected double precision NOT NULL,  -- the same, if a cell's vehicles were spread evenly over its hours
    PRIMARY KEY (day, grain)
);
"""


def upgrade() -> None:
    op.execute(STATEMENTS)
