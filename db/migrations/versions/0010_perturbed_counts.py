"""Add the count tables that viewers read, and let an erasure remove a revision's totals of verdicts.

The tables are derived, and are filled after the last migration.
"""

from alembic import op

revision = "0010"
down_revision = "0009"

TABLE_PREFIXES = ("city", "line", "region", "line_region", "spot", "line_spot")


def upgrade() -> None:
    for prefix in TABLE_PREFIXES:
        op.execute(f"CREATE TABLE perturbed_{prefix}_counts (LIKE {prefix}_counts INCLUDING INDEXES)")
        op.execute(f"CREATE TABLE bundled_perturbed_{prefix}_counts (LIKE bundled_{prefix}_counts INCLUDING INDEXES)")
    op.execute("ALTER TABLE revision_days ALTER mask_before DROP NOT NULL, ALTER mask_after DROP NOT NULL")
