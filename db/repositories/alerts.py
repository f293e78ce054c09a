"""The keys of the alerts that have been sent."""

from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql import insert

from db.schema.alerts import SENT_ALERTS


def mark_alert_sent(connection: Connection, key: str) -> bool:
    """Insert `key`, and return False if it existed. Send the alert before committing, so that a failure is retried."""
    return connection.execute(insert(SENT_ALERTS).values(key=key).on_conflict_do_nothing()).rowcount > 0
