"""Rollups: counts summed over sets of days, so that a query over a year reads a few dozen rows per key and not 365.

A rollup covers a finished week, month or quarter, or one weekday of such a month or quarter. Any set of days is read
as a signed sum of rollups and single days. Rollups are only a cache: without them, the days give the same figures.
They are stored in `bundles` and the `bundled_*` tables. The perturbed tables have the same rollups as the exact ones.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from datetime import date, timedelta
from functools import lru_cache

from sqlalchemy import Connection, any_, literal, select

from core.enums import VERDICTS
from db.aggregates import perturbed_tables, vehicle_rows
from db.aggregates.aggregate_schema import AGGREGATE_TABLES, HOURS_PER_DAY, PERTURBED_PREFIX
from db.queries import format_any_array
from db.schema.counts import BUNDLED_COUNTS, BUNDLED_PERTURBED_COUNTS, BUNDLES, HOURLY_COUNTS

Days = tuple[date, ...]

MIN_ROLLUP_DAYS = 3
# For each kind of rollup, a key that all of its days share.
ROLLUP_PERIODS: dict[str, Callable[[date], Hashable]] = {
    "week": lambda day: day.isocalendar()[:2],
    "month": lambda day: (day.year, day.month),
    "quarter": lambda day: (day.year, (day.month - 1) // 3),
}


def fetch_calendar(connection: Connection) -> tuple[list[date], dict[Days, int]]:
    """Return the days that have counts, in ascending order, and each rollup's id by its days."""
    day_column = HOURLY_COUNTS["city_counts"].c.day
    counted_days = list(connection.scalars(select(day_column).order_by(day_column)))
    rollup_ids = {tuple(days): rollup_id for rollup_id, days in connection.execute(select(BUNDLES))}
    return counted_days, rollup_ids


@lru_cache(256)  # every aggregate table has the same cover
def compute_cover(selected_days: Days, rollups: tuple[Days, ...]) -> tuple[dict[Days, int], Counter[date]]:
    """Return coefficients of `rollups` and of single days whose weighted sum is `selected_days`.

    The search is greedy: from the longest rollup down, one is used if it reduces the number of terms.
    """
    day_coefficients = Counter(selected_days)
    rollup_coefficients = {}
    for days in sorted(rollups, key=len, reverse=True):
        if day_coefficients.keys().isdisjoint(days):
            continue
        residuals = [day_coefficients.get(day, 0) for day in days]
        sign = 1 if sum(residuals) > 0 else -1
        saved_term_count = sum(abs(residual) - abs(residual - sign) for residual in residuals)
        if saved_term_count > 1:
            rollup_coefficients[days] = sign
            day_coefficients.subtract(dict.fromkeys(days, sign))
    return rollup_coefficients, day_coefficients


def build_source_sql(table_name: str, selected_days: Collection[date], rollup_ids: dict[Days, int]) -> str:
    """Return a subquery of the rows of `table_name` on `selected_days`. Its column `times` is each row's weight."""
    key_columns = AGGREGATE_TABLES[table_name.removeprefix(PERTURBED_PREFIX)]
    columns = ", ".join(["day", *key_columns, "pairs::float8", "links::float8", "tally"])
    queries = (f"{columns} FROM {table_name}", f"{columns} FROM bundled_{table_name}")
    return build_cover_sql(*queries, selected_days, rollup_ids)


def build_cover_sql(day_sql: str, rollup_sql: str, selected_days: Collection[date], rollup_ids: dict[Days, int]) -> str:
    """Return the subquery of `build_source_sql`. `day_sql` and `rollup_sql` each have a select list and FROM."""
    rollup_coefficients, day_coefficients = compute_cover(tuple(selected_days), tuple(rollup_ids))
    values_by_term: dict[tuple[str, int], list[int | date]] = defaultdict(list)
    for days, coefficient in rollup_coefficients.items():
        values_by_term[f"{rollup_sql} WHERE bundle", coefficient].append(rollup_ids[days])
    for day, coefficient in day_coefficients.items():
        values_by_term[f"{day_sql} WHERE day", coefficient].append(day)
    selects = [
        f"SELECT {coefficient} AS times, {source} = {format_any_array(values)}"
        for (source, coefficient), values in values_by_term.items()
        if coefficient
    ]
    union_sql = " UNION ALL ".join(selects) or f"SELECT 0 AS times, {day_sql} WHERE false"
    return f"({union_sql}) counted"


def invalidate_rollups(connection: Connection, day: date) -> None:
    """Delete what is derived from the exact counts of `day`: its perturbed counts, and the rollups that include it."""
    perturbed_tables.delete_perturbed_counts(connection, day)
    rollup_ids = connection.scalars(select(BUNDLES.c.id).where(literal(day) == any_(BUNDLES.c.days))).all()
    _delete_rollups(connection, rollup_ids)


def _delete_rollups(connection: Connection, rollup_ids: Collection[int]) -> None:
    if not rollup_ids:
        return
    connection.execute(BUNDLES.delete().where(BUNDLES.c.id.in_(rollup_ids)))
    for table in (*BUNDLED_COUNTS.values(), *BUNDLED_PERTURBED_COUNTS.values()):
        connection.execute(table.delete().where(table.c.bundle.in_(rollup_ids)))


def _list_required_rollups(counted_days: list[date]) -> set[Days]:
    groups: dict[Hashable, list[date]] = defaultdict(list)
    for day in counted_days:
        for period_name, get_period in ROLLUP_PERIODS.items():
            period = get_period(day)
            if period == get_period(counted_days[-1] + timedelta(days=1)):  # not finished
                continue
            groups[period_name, period, None].append(day)
            if period_name != "week":
                groups[period_name, period, day.weekday()].append(day)
    return {tuple(days) for days in groups.values() if len(days) >= MIN_ROLLUP_DAYS}


def refresh_rollups(connection: Connection) -> None:
    """Create the missing rollups and perturbed counts, and delete obsolete rollups. The caller holds PUBLISH_LOCK."""
    counted_days, rollup_ids = fetch_calendar(connection)
    required_rollups = _list_required_rollups(counted_days)
    _delete_rollups(connection, [rollup_ids.pop(days) for days in rollup_ids.keys() - required_rollups])
    for days in sorted(required_rollups - rollup_ids.keys(), key=len):
        connection.execute(BUNDLES.insert().values(days=list(days)))
    _fill_rollups(connection, "", len(VERDICTS))
    vehicle_rows.fill_rollups(connection)
    fill_perturbed_tables(connection)


def fill_perturbed_tables(connection: Connection) -> None:
    """Write the perturbed counts of each day and rollup that lacks them, as all do after an upgrade or a restore."""
    perturbed_tables.refresh_perturbed_counts(connection)
    _fill_rollups(connection, PERTURBED_PREFIX, len(VERDICTS) + 1)


def _fill_rollups(connection: Connection, table_prefix: str, column_count: int) -> None:
    """Sum each rollup that has no rows in the tables of `table_prefix`, from shorter ones."""
    _, rollup_ids = fetch_calendar(connection)
    filled_ids = set(connection.exec_driver_sql(f"SELECT bundle FROM bundled_{table_prefix}city_counts").scalars())
    filled_rollups = {days: rollup_id for days, rollup_id in rollup_ids.items() if rollup_id in filled_ids}
    missing_rollups = sorted(rollup_ids.keys() - filled_rollups.keys(), key=len)
    for days in missing_rollups:
        for table_name, key_columns in AGGREGATE_TABLES.items():
            source_sql = build_source_sql(table_prefix + table_name, days, filled_rollups)
            columns_sql = ", ".join([*key_columns, *_build_rollup_aggregates(column_count)])
            keys_sql = ", ".join(key_columns)
            grouping_sql = f"GROUP BY {keys_sql} ORDER BY {keys_sql}" if key_columns else ""
            connection.exec_driver_sql(
                f"INSERT INTO bundled_{table_prefix}{table_name} "
                f"SELECT {rollup_ids[days]}, '{days[0]}', {columns_sql} FROM {source_sql} {grouping_sql}"
            )
        filled_rollups[days] = rollup_ids[days]
    if missing_rollups:
        targets = [
            f"bundled_{table_prefix}{name} ({', '.join(['bundle', *keys])})" for name, keys in AGGREGATE_TABLES.items()
        ]
        connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {', '.join(targets)}")


def _build_rollup_aggregates(column_count: int) -> list[str]:
    """Return the expressions of `pairs`, `links` and `tally`, for arrays with `column_count` values an hour."""
    hour_arrays = []
    for hour_index in range(1, HOURS_PER_DAY + 1):  # SQL arrays start at 1
        sums = [f"sum(times * tally[{hour_index}][{column_index}])" for column_index in range(1, column_count + 1)]
        hour_arrays.append(f"[{', '.join(sums)}]")
    return ["sum(times * pairs)", "sum(times * links)", f"ARRAY[{', '.join(hour_arrays)}]"]
