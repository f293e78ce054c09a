"""Remove the segments of the write-ahead log that hold deleted rows."""

from sqlalchemy import Connection, Engine, select, text

from db.schema.retention import DELETIONS

FUTURE_SEGMENT_COUNT_QUERY = """SELECT count(*) FROM pg_ls_waldir()
    WHERE name ~ '^[0-9A-F]{24}$' AND name > pg_walfile_name(pg_current_wal_insert_lsn())"""


def can_clear_wal(connection: Connection) -> bool:
    """Return True if this login may force a checkpoint, and a checkpoint unlinks old segments.

    With `wal_recycle` on, it renames them for reuse instead, with their content intact.
    """
    query = "SELECT current_setting('is_superuser')::boolean AND NOT current_setting('wal_recycle')::boolean"
    return bool(connection.scalar(text(query)))


def clear_wal(engine: Engine) -> None:
    """Remove every past segment, if rows have been deleted since the last call and `can_clear_wal`."""
    with engine.connect() as connection:
        deletion_ids = connection.scalars(select(DELETIONS.c.id).where(DELETIONS.c.in_wal)).all()
        if not deletion_ids or not can_clear_wal(connection):
            return
        # A segment that was recycled before `wal_recycle` was turned off keeps old records until it is overwritten.
        for _ in range(connection.scalar(text(FUTURE_SEGMENT_COUNT_QUERY)) + 1):
            connection.execute(text("SELECT pg_logical_emit_message(false, 'maskmap', '')"))  # or no switch occurs
            connection.execute(text("SELECT pg_switch_wal()"))
        connection.execute(text("CHECKPOINT"))
        connection.execute(DELETIONS.update().where(DELETIONS.c.id.in_(deletion_ids)).values(in_wal=False))
        connection.commit()
