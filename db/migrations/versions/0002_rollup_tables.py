"""Counts summed over weeks, months and quarters. They start empty, and the next aggregation fills them."""

from alembic import op

revision = "0002"
down_revision = "0001"

# Each aggregate table's prefix, with the keys that queries filter it on.
INDEX_KEYS = {
    "city": (),
    "line": ("line",),
    "region": ("region",),
    "line_region": ("line", "region"),
    "spot": ("region",),
    "line_spot": ("line",),
}


def upgrade() -> None:
    op.execute("CREATE TABLE bundles (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, days date[] NOT NULL)")
    op.execute("CREATE INDEX ON line_region_counts (line, region, day)")
    for prefix, keys in INDEX_KEYS.items():
        table = f"bundled_{prefix}_counts"  # its `day` is the bundle's first
        op.execute(f"CREATE TABLE {table} (bundle integer NOT NULL, LIKE {prefix}_counts)")
        op.execute(f"ALTER TABLE {table} ALTER pairs TYPE float8, ALTER links TYPE float8")
        op.execute(f"CREATE INDEX ON {table} (bundle)")
        for key in keys:
            op.execute(f"CREATE INDEX ON {table} ({key}, bundle)")
