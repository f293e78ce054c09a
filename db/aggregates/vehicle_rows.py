"""The vehicles' daily counts and their rollups. They have a column for each verdict, and no hours."""

from sqlalchemy import Connection

from core.enums import VERDICTS

VERDICT_COLUMNS = [f'"{verdict}"' for verdict in VERDICTS]
PAIRS_SQL = '(mask + incorrect + "none")::float8 * (mask + incorrect + "none" - 1)'
SHARED_COLUMNS_SQL = ", ".join(["day", "vehicle", "line", *VERDICT_COLUMNS])
# The arguments of `db.aggregates.rollups.build_cover_sql`.
DAY_SQL = f"{SHARED_COLUMNS_SQL}, {PAIRS_SQL} AS pairs FROM vehicle_counts"
ROLLUP_SQL = f"{SHARED_COLUMNS_SQL}, pairs FROM bundled_vehicle_counts"


def fill_rollups(connection: Connection) -> None:
    """Sum each rollup that has no rows for the vehicles. Deleting a rollup cascades to its rows."""
    sums = ", ".join(f"sum({column})" for column in [*VERDICT_COLUMNS, PAIRS_SQL])
    statement = f"""INSERT INTO bundled_vehicle_counts
        SELECT id, days[1], summed.* FROM bundles, LATERAL (
            SELECT vehicle, line, {sums} FROM vehicle_counts WHERE day = ANY(days) GROUP BY vehicle, line) summed
        WHERE NOT EXISTS (SELECT FROM bundled_vehicle_counts WHERE bundle = id)"""
    if connection.exec_driver_sql(statement).rowcount:
        connection.exec_driver_sql("ANALYZE (SKIP_LOCKED) bundled_vehicle_counts (bundle, vehicle, line)")
