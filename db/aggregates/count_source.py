"""Choose the coarsest table and the fewest rollups that answer a query, and build the SQL for their rows."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Self

from sqlalchemy import Connection, select

from core.selection import Selection
from db.aggregates import hourly_pairs, rollups, vehicle_rows
from db.aggregates.aggregate_schema import AGGREGATE_TABLES, PERTURBED_PREFIX
from db.aggregates.line_sets import LineSets, fetch_line_sets
from db.queries import format_any_array
from db.schema.city import LINES, REGIONS

KEY_COLUMN_BY_GROUPING = {
    "line": "line",
    "operator": "line",
    "group": "line",
    "region": "region",
    "district": "region",
    "stop": "stop",
    "hexagon": "hexagon",
}
# For each calendar grouping, a function whose value is equal on the days of one group.
CALENDAR_GROUP_KEYS: dict[str, Callable[[date], Hashable]] = {
    "day": date.toordinal,
    "weekday": date.weekday,
    **rollups.ROLLUP_PERIODS,
}


def choose_table(selection: Selection, by: Collection[str]) -> str:
    """Return the coarsest count table that has every column that `selection` filters on or `by` groups by."""
    filters = {"line": selection.lines, "region": selection.regions, "stop": selection.stop_ids}
    required_columns = {column for column, values in filters.items() if values}
    required_columns |= {KEY_COLUMN_BY_GROUPING[name] for name in by if name in KEY_COLUMN_BY_GROUPING}
    return next(table for table, columns in AGGREGATE_TABLES.items() if required_columns <= set(columns))


@dataclass(frozen=True, eq=False)
class CountSource:
    """The days, rollups and ids of one published state of the database."""

    days: list[date]
    rollup_ids: dict[rollups.Days, int]
    line_names: dict[int, str]
    region_names: dict[int, str]
    region_districts: dict[int, str]
    concentration_factors: dict[str, float]  # see `db.aggregates.hourly_pairs`
    line_sets: dict[str, LineSets]  # by grouping: operator and group
    is_perturbed: bool = False  # if set, queries read the tables of `db.aggregates.perturbed_tables`
    _usable_rollups: dict[frozenset[str], dict[rollups.Days, int]] = field(default_factory=dict)

    @classmethod
    def from_database(cls, connection: Connection, *, perturbed: bool = False) -> Self:
        days, rollup_ids = rollups.fetch_calendar(connection)
        lines = connection.execute(select(LINES.c.id, LINES.c.name)).all()
        regions = connection.execute(select(REGIONS.c.id, REGIONS.c.name, REGIONS.c.district)).all()
        return cls(
            days,
            rollup_ids,
            line_names={line.id: line.name for line in lines},
            region_names={region.id: region.name for region in regions},
            region_districts={region.id: region.district for region in regions},
            concentration_factors=hourly_pairs.fetch_concentration_factors(connection),
            line_sets=fetch_line_sets(connection),
            is_perturbed=perturbed,
        )

    def get_concentration_factor(self, selection: Selection, by: Collection[str]) -> float:
        """Return the factor by which a row's hours raise the probability that two passengers shared a vehicle."""
        single_hour_factor = self.concentration_factors.get(choose_table(selection, by), 1.0)
        hour_count = 1 if "hour" in by else len(selection.selected_hours)
        return hourly_pairs.interpolate_factor(single_hour_factor, hour_count)

    def list_days(self, selection: Selection) -> list[date]:
        """Return the days of `selection` that have counts."""
        return [day for day in self.days if selection.contains_day(day)]

    def build_rows_sql(self, selection: Selection, by: Collection[str], day_groups: Sequence[Sequence[date]]) -> str:
        """Return the FROM and WHERE clauses for the rows of `selection` on the days of `day_groups`.

        A row is to be summed `times` times, and `day_group` is its index in `day_groups`. Names are replaced by ids,
        so the SQL holds no text from the user.
        """
        if self.is_perturbed and "vehicle" in by:
            raise ValueError("`by` has `vehicle`, whose counts are exact, but the source is perturbed.")
        table = (PERTURBED_PREFIX if self.is_perturbed else "") + choose_table(selection, by)
        rollup_ids = self._get_usable_rollups(frozenset(by).intersection(CALENDAR_GROUP_KEYS))
        build_source_sql = partial(rollups.build_source_sql, table)
        if "vehicle" in by:
            build_source_sql = partial(rollups.build_cover_sql, vehicle_rows.DAY_SQL, vehicle_rows.ROLLUP_SQL)
        subqueries = [
            f"SELECT {index} AS day_group, * FROM {build_source_sql(days, rollup_ids)}"
            for index, days in enumerate(day_groups)
        ]
        join = " LEFT JOIN regions ON regions.id = region" if "district" in by else ""
        for grouping, selected_names in (("operator", selection.operators), ("group", selection.groups)):
            if grouping in by:
                join += self.line_sets[grouping].build_join_sql(grouping, selected_names)
        return f"({' UNION ALL '.join(subqueries)}) counted{join} WHERE {self._build_filter_sql(selection)}"

    def _build_filter_sql(self, selection: Selection) -> str:
        conditions = ["true"]
        if selection.lines:
            conditions.append(f"line = {format_any_array(_find_ids(self.line_names, selection.lines))}")
        if selection.regions:
            conditions.append(f"region = {format_any_array(_find_ids(self.region_names, selection.regions))}")
        if selection.stop_ids:
            conditions.append(f"stop = {format_any_array(selection.stop_ids)}")
        return " AND ".join(conditions)

    def _get_usable_rollups(self, calendar_groupings: frozenset[str]) -> dict[rollups.Days, int]:
        """Return the rollups whose days all fall in one group of each of `calendar_groupings`."""
        if calendar_groupings not in self._usable_rollups:
            key_functions = [CALENDAR_GROUP_KEYS[name] for name in calendar_groupings]
            self._usable_rollups[calendar_groupings] = {
                days: rollup_id
                for days, rollup_id in self.rollup_ids.items()
                if all(len(set(map(get_key, days))) == 1 for get_key in key_functions)
            }
        return self._usable_rollups[calendar_groupings]


def _find_ids(name_by_id: dict[int, str], names: Collection[str]) -> list[int]:
    selected_names = set(names)
    return [row_id for row_id, name in name_by_id.items() if name in selected_names]
