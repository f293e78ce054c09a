"""Add the rollups of the vehicles' counts, and sum them for the existing bundles."""

from alembic import op

revision = "0012"
down_revision = "0011"

STATEMENTS = """
CREATE TABLE bundled_vehicle_counts (
    bundle integer NOT NULL REFERENCES bundles ON DELETE CASCADE,
    day date NOT NULL,  -- the bundle's first
    vehicle text NOT NULL,
    line integer NOT NULL,
    mask integer NOT NULL,
    incorrect integer NOT NULL,
    "none" integer NOT NULL,
    no_face integer NOT NULL,
    unreadable integer NOT NULL,
    pairs double precision NOT NULL  -- ordered pairs of judged events on the same day
);
INSERT INTO bundled_vehicle_counts
    SELECT id, days[1], summed.* FROM bundles, LATERAL (
        SELECT vehicle, line, sum(mask), sum(incorrect), sum("none"), sum(no_face), sum(unreadable),
            sum((mask + incorrect + "none")::float8 * (mask + incorrect + "none" - 1))
        FROM vehicle_counts WHERE day = ANY(days) GROUP BY vehicle, line) summed;
CREATE INDEX ix_bundled_vehicle_counts_bundle ON bundled_vehicle_counts (bundle);
ANALYZE bundled_vehicle_counts;
"""


def upgrade() -> None:
    op.execute(STATEMENTS)
