"""Store the subscriptions to the weekly report."""

from alembic import op

revision = "0011"
down_revision = "0010"

SUBSCRIPTIONS = """
CREATE TABLE subscriptions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    address text NOT NULL,
    weekday smallint NOT NULL CHECK (weekday BETWEEN 1 AND 7),
    query text NOT NULL,
    file_format text NOT NULL,
    next_day date NOT NULL,
    last_sent_day date,
    last_error text NOT NULL DEFAULT ''
)
"""


def upgrade() -> None:
    op.execute(SUBSCRIPTIONS)
