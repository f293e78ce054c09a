"""Add each line's operator, which stays blank until the feed is loaded again, and the groups of lines."""

from alembic import op

revision = "0008"
down_revision = "0007"

STATEMENTS = """
ALTER TABLE lines ADD COLUMN operator text NOT NULL DEFAULT '';
CREATE TABLE line_groups (
    line integer REFERENCES lines,
    name text,
    PRIMARY KEY (line, name)
);
"""


def upgrade() -> None:
    op.execute(STATEMENTS)
