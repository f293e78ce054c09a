"""Store and read the groups of lines."""

from collections.abc import Iterable

import pandas as pd
from sqlalchemy import Connection, select

from db.queries import read_dataframe
from db.repositories.city import invalidate_cache
from db.schema.city import LINE_GROUPS, LINES


def replace_line_groups(connection: Connection, memberships: Iterable[tuple[int, str]]) -> None:
    """Replace all groups with `memberships`: distinct pairs of a line id and a group name."""
    connection.execute(LINE_GROUPS.delete())
    if rows := [{"line": line_id, "name": name} for line_id, name in memberships]:
        connection.execute(LINE_GROUPS.insert(), rows)
    invalidate_cache(connection)


def fetch_line_groups(connection: Connection) -> pd.DataFrame:
    """Return line (its name) and name (the group's)."""
    return read_dataframe(
        connection, select(LINES.c.name.label("line"), LINE_GROUPS.c.name).join_from(LINES, LINE_GROUPS)
    )
