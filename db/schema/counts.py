"""Daily and hourly counts, and their rollups."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import REAL, BigInteger, Column, Date, Double, ForeignKey, Integer, Text
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.types import TypeEngine

from core.enums import VERDICTS
from db.aggregates.aggregate_schema import AGGREGATE_TABLES, PERTURBED_PREFIX
from db.schema.base import (
    declare_column,
    declare_counters,
    declare_id,
    declare_key,
    declare_table,
)

VEHICLE_COUNTS = declare_table(
    "vehicle_counts",
    declare_key("day", Date),
    declare_key("vehicle", Text),
    declare_key("line", Integer),
    *declare_counters(*VERDICTS, "dark", "bright", "blurred"),
)
MODEL_COUNTS = declare_table(
    "model_counts",
    declare_key("day", Date),
    declare_key("model", ForeignKey("models.id")),
    *declare_counters(*VERDICTS),
)
BUNDLES = declare_table("bundles", declare_id(), declare_column("days", ARRAY(Date)), since="0002")
BUNDLED_VEHICLE_COUNTS = declare_table(
    "bundled_vehicle_counts",
    declare_column("bundle", ForeignKey("bundles.id", ondelete="CASCADE"), index=True),
    declare_column("day", Date),
    declare_column("vehicle", Text),
    declare_column("line", Integer),
    *declare_counters(*VERDICTS),
    declare_column("pairs", Double),
    since="0012",
)


def _declare_count_columns(table_name: str, float_type: type[TypeEngine[Any]]) -> list[Column[Any]]:
    return [
        declare_column("day", Date),
        *(declare_column(key, BigInteger if key == "hexagon" else Integer) for key in AGGREGATE_TABLES[table_name]),
        declare_column("pairs", float_type),
        declare_column("links", float_type),
        declare_column("tally", ARRAY(Integer, dimensions=2)),
    ]


def _declare_count_indexes(table_name: str, table_prefix: str, period_column: str) -> list[sa.Index]:
    """Index `period_column`, alone and after each key that queries of `table_name` filter on."""
    keys = AGGREGATE_TABLES[table_name]
    prefixes: list[tuple[str, ...]] = [(), *((key,) for key in keys[:1])]
    if table_name == "line_region_counts":
        prefixes.append(("region",))
        if period_column == "day":
            prefixes.append(keys)
    index_columns = [(*prefix, period_column) for prefix in prefixes]
    return [sa.Index("_".join([table_prefix + table_name, *columns]), *columns) for columns in index_columns]


def _declare_daily_tables(table_prefix: str, since: str) -> dict[str, sa.Table]:
    return {
        table_name: declare_table(
            table_prefix + table_name,
            *_declare_count_columns(table_name, REAL),
            *_declare_count_indexes(table_name, table_prefix, "day"),
            since=since,
        )
        for table_name in AGGREGATE_TABLES
    }


def _declare_rollup_tables(table_prefix: str, since: str) -> dict[str, sa.Table]:
    return {
        table_name: declare_table(
            f"bundled_{table_prefix}{table_name}",
            declare_column("bundle", Integer),
            *_declare_count_columns(table_name, Double),
            *_declare_count_indexes(table_name, table_prefix, "bundle"),
            since=since,
        )
        for table_name in AGGREGATE_TABLES
    }


# Each is keyed by the names of AGGREGATE_TABLES.
HOURLY_COUNTS = _declare_daily_tables("", since="0001")
BUNDLED_COUNTS = _declare_rollup_tables("", since="0002")
PERTURBED_COUNTS = _declare_daily_tables(PERTURBED_PREFIX, since="0010")
BUNDLED_PERTURBED_COUNTS = _declare_rollup_tables(PERTURBED_PREFIX, since="0010")
PERTURBED_TABLES = (*PERTURBED_COUNTS.values(), *BUNDLED_PERTURBED_COUNTS.values())
