"""Operators and groups: named sets of lines. No count is stored for them, so changing one recounts nothing."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sqlalchemy import Connection, select

from db.schema.city import LINE_GROUPS, LINES


@dataclass(frozen=True, eq=False)
class LineSets:
    """The operators, or the groups. Queries identify a set by its index in `names`."""

    names: list[str]  # sorted; the first is blank, for the lines that are in no set
    line_ids: np.ndarray  # (memberships,); every line id appears at least once, and so does 0
    set_indices: np.ndarray  # (memberships,)

    @classmethod
    def from_memberships(cls, memberships: Iterable[tuple[int, str]]) -> Self:
        """`memberships` has pairs of a line id and a set name."""
        line_ids, set_names = zip((0, ""), *memberships, strict=True)
        names, set_indices = np.unique(np.array(set_names, object), return_inverse=True)
        return cls(names.tolist(), np.array(line_ids), set_indices)

    def list_members(self, selected_names: Collection[str] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Return `line_ids` and `set_indices`, restricted to `selected_names` if there are any."""
        is_selected = np.array([not selected_names or name in selected_names for name in self.names])[self.set_indices]
        return self.line_ids[is_selected], self.set_indices[is_selected]

    def build_join_sql(self, grouping: str, selected_names: Collection[str]) -> str:
        """Return a join that repeats a row of counts for each set of its line, as the column `{grouping}_index`."""
        arrays = [f"ARRAY{values.tolist()}::int[]" for values in self.list_members(selected_names)]
        columns = f"{grouping}_line, {grouping}_index"
        # With a bare `line`, the planner can choose to probe an index for every line, region and day.
        return f" JOIN unnest({', '.join(arrays)}) AS {grouping}_members ({columns}) ON {grouping}_line = line + 0"


def fetch_line_sets(connection: Connection) -> dict[str, LineSets]:
    """Return the sets of the groupings `operator` and `group`."""
    queries = {
        "operator": select(LINES.c.id, LINES.c.operator),
        "group": select(LINES.c.id, LINE_GROUPS.c.name).outerjoin_from(LINES, LINE_GROUPS),
    }
    return {
        grouping: LineSets.from_memberships((line_id, name or "") for line_id, name in connection.execute(query))
        for grouping, query in queries.items()
    }
