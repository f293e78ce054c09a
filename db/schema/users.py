"""Users, their credentials and the access log."""

import sqlalchemy as sa
from sqlalchemy import Boolean, ForeignKey, LargeBinary, Text

from db.schema.base import TIMESTAMPTZ, declare_column, declare_id, declare_key, declare_table

ACCESS = declare_table(
    "access",
    declare_column("sign_in_required", Boolean),
    declare_column(
        "noise_key", LargeBinary, default="sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))"
    ),
)
USERS = declare_table(
    "users",
    declare_key("name", Text),
    declare_column("role", Text, sa.CheckConstraint("role IN ('viewer', 'analyst', 'admin')")),
    declare_column("password_hash", Text),
)
TOKENS = declare_table(
    "tokens", declare_key("digest", Text), declare_column("name", ForeignKey("users.name", ondelete="CASCADE"))
)
SESSIONS = declare_table(
    "sign_ins",
    declare_key("digest", Text),
    declare_column("name", ForeignKey("users.name", ondelete="CASCADE")),
    declare_column("expires_at", TIMESTAMPTZ),
)
ACCESS_LOG = declare_table(
    "access_log",
    declare_id(),
    declare_column("logged_at", TIMESTAMPTZ, default="clock_timestamp()"),
    declare_column("actor", Text),
    declare_column("source", Text),
    declare_column("action", Text),
    declare_column("detail", Text),
    sa.Index("access_log_logged_at_idx", "logged_at"),
    since="0004",
)
