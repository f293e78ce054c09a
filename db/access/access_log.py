"""The access log: who signed in, viewed a photo, exported data or changed it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from db.schema.users import ACCESS_LOG

RETENTION = timedelta(days=365)
MAX_FIELD_LENGTH = 2000


class LogEntry(NamedTuple):
    logged_at: datetime
    actor: str
    source: str
    action: str
    detail: str


def _escape_unprintable(text: str) -> str:
    """Return `text` with control characters and surrogates escaped, so that an entry is one printable line."""
    characters = text[:MAX_FIELD_LENGTH]
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in characters)


def add_entry(connection: Connection, actor: str, source: str, action: str, detail: str = "") -> None:
    fields = {"actor": actor, "source": source, "action": action, "detail": detail}
    escaped_fields = {name: _escape_unprintable(value) for name, value in fields.items()}
    # inline() omits RETURNING, which needs the SELECT privilege that the dashboard lacks.
    connection.execute(ACCESS_LOG.insert().inline().values(escaped_fields))


def fetch_entries(
    connection: Connection, max_age: timedelta = RETENTION, actor: str | None = None, action: str | None = None
) -> list[LogEntry]:
    """Return the entries that are at most `max_age` old and match `actor` and `action`, oldest first."""
    columns = [ACCESS_LOG.c[name] for name in LogEntry._fields]
    query = select(*columns).where(ACCESS_LOG.c.logged_at >= func.now() - max_age).order_by(ACCESS_LOG.c.id)
    if actor:
        query = query.where(func.lower(ACCESS_LOG.c.actor) == func.lower(actor))
    if action:
        query = query.where(ACCESS_LOG.c.action == action)
    return [LogEntry(*row) for row in connection.execute(query)]


def delete_expired_entries(connection: Connection) -> int:
    """Delete the entries that are older than RETENTION, and return their count."""
    return connection.execute(ACCESS_LOG.delete().where(ACCESS_LOG.c.logged_at < func.now() - RETENTION)).rowcount
