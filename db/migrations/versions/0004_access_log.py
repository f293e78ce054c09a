"""Add the access log, and the secret key of the noise in viewers' counts."""

from alembic import op

revision = "0004"
down_revision = "0003"

# gen_random_uuid() is PostgreSQL's only cryptographic random source that needs no extension.
STATEMENTS = """
ALTER TABLE access ADD noise_key bytea NOT NULL
    DEFAULT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
CREATE TABLE access_log (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    logged_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    actor text NOT NULL,  -- a user's name, or the operating-system account that ran a command
    source text NOT NULL,  -- the client's address, or "command"
    action text NOT NULL,
    detail text NOT NULL
);
CREATE INDEX ON access_log (logged_at);
"""


def upgrade() -> None:
    op.execute(STATEMENTS)
