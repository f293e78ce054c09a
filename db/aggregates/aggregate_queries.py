"""Read the counts of a selection, grouped in any way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import Connection, Engine, select

from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates import count_sql
from db.aggregates.count_source import CountSource
from db.aggregates.count_sql import Weighting
from db.aggregates.perturbation import VARIANCE_SCALE, clip_verdict_counts
from db.queries import fetch_tuples, read_dataframe, read_record_batches
from db.schema.counts import MODEL_COUNTS
from db.schema.events import MODELS

if TYPE_CHECKING:
    from core.schemas import CountTable

GROUPINGS = tuple(count_sql.GROUP_EXPRESSIONS)
STRATUM_KEY_EXPRESSIONS = {
    "day": "day - DATE '0001-01-01' + 1",  # as `date.toordinal`
    "weekday": count_sql.GROUP_EXPRESSIONS["weekday"],
    "line": "line",
    "region": "region",
    "district": "region",
    "hexagon": "hexagon",
    "operator": count_sql.GROUP_EXPRESSIONS["operator"],
    "group": count_sql.GROUP_EXPRESSIONS["group"],
    "day_group": "day_group",
}
# Counts are joined only to small lookup tables. A merge join would sort their wide rows, and take five times as long.
PLANNER_SETTINGS = "SET LOCAL enable_mergejoin = off"
STATE_QUERY = "SELECT (SELECT updated_at FROM city), count(*), max(id) FROM bundles"  # changes with each publish


@dataclass(frozen=True)
class Strata:
    """Verdict counts as an array, for computations over more groups than a labelled table serves quickly."""

    keys: dict[str, np.ndarray]  # each of shape (groups,): ids, ISO weekdays, day ordinals or day group indices
    counts: np.ndarray  # (groups, hours or 1, verdicts), in the order of `selected_hours` and of MASK_CLASSES


@dataclass(frozen=True)
class CountSnapshot:
    """Queries that all read the same state of the database."""

    connection: Connection
    source: CountSource

    @property
    def _count_terms(self) -> Mapping[str, count_sql.VerdictTerms]:
        return count_sql.PERTURBED_COUNT_TERMS if self.source.is_perturbed else count_sql.COUNT_TERMS

    def query_counts(self, selection: Selection, by: Sequence[str], weighting: Weighting | None = None) -> CountTable:
        """Return a row for each group of `by` that has events, in order; without `by`, always one row.

        An unknown line, region, district, hexagon, operator or group has a blank name. With `weighting`, the table
        also has `weighting.columns`, and `squared_weights`: the sum of the squared weights of the judged events.
        A perturbed source adds `noise_variance`, which is that of each verdict's count.
        """
        dtypes = _get_column_dtypes(by, weighting, self._count_terms)
        rows = fetch_tuples(self.connection, self._build_count_query(selection, by, weighting))
        columns = zip(*rows, strict=True) if rows else [()] * len(dtypes)
        return self._build_count_table(columns, dtypes, selection, by)

    def iterate_counts(
        self, selection: Selection, by: Sequence[str], weighting: Weighting | None = None, limit: int | None = None
    ) -> Iterator[CountTable]:
        """Yield the first `limit` rows of `query_counts`, or all of them, in one or more chunks."""
        dtypes = _get_column_dtypes(by, weighting, self._count_terms)
        query = self._build_count_query(selection, by, weighting)
        if limit:
            query += f" LIMIT {limit:d}"
        schema = pa.schema({name: pa.type_for_alias(dtype) for name, dtype in dtypes.items()})
        for batch in read_record_batches(self.connection, query, schema):
            yield self._build_count_table(batch.columns, dtypes, selection, by)

    def query_strata(
        self,
        selection: Selection,
        by: Sequence[str],
        *,
        hourly: bool = False,
        day_groups: Sequence[Sequence[date]] = (),
    ) -> Strata:
        """Return the verdict counts of each group of `by`, in no order, for each hour if `hourly`.

        `day_groups` replaces the days of `selection`, and the key `day_group` is an index into it.
        """
        key_names = [*by, "day_group"]
        hour_ranges = [(hour, hour) for hour in selection.selected_hours] if hourly else selection.hour_ranges
        starts, ends = np.array(hour_ranges).T
        hour_bounds = np.union1d(starts, ends + 1)
        rows_sql = self.source.build_rows_sql(selection, by, day_groups or [self.source.list_days(selection)])
        key_expressions = [STRATUM_KEY_EXPRESSIONS[name] for name in key_names]
        query = count_sql.build_strata_query(key_expressions, hour_bounds.tolist(), rows_sql)
        ((encoded_arrays,),) = fetch_tuples(self.connection, query)

        items = _decode_int8_arrays(encoded_arrays, len(key_names) + len(hour_bounds) * len(MASK_CLASSES))
        cumulative_counts = items[:, len(key_names) :].reshape(len(items), len(hour_bounds), len(MASK_CLASSES))
        counts = cumulative_counts[:, hour_bounds.searchsorted(ends + 1)]
        counts -= cumulative_counts[:, hour_bounds.searchsorted(starts)]
        keys = {name: items[:, index] for index, name in enumerate(key_names)}
        return Strata(keys, counts if hourly else counts.sum(axis=1, keepdims=True))

    def get_labels(self, grouping: str, keys: np.ndarray) -> np.ndarray:
        """Return the values that `query_counts` gives in the column `grouping` for the `keys` of a `Strata`."""
        if grouping == "weekday":
            return keys
        if grouping in self.source.line_sets:
            return np.array(self.source.line_sets[grouping].names, object)[keys]
        distinct_keys, key_indices = np.unique(keys, return_inverse=True)
        if grouping == "hexagon":
            labels = [f"{key:x}" if key else "" for key in distinct_keys]
        else:
            source = self.source
            names = {"line": source.line_names, "region": source.region_names, "district": source.region_districts}
            labels = [names[grouping].get(key, "") for key in distinct_keys]
        return np.array(labels, object)[key_indices]

    def query_stop_peaks(self, selection: Selection) -> pd.Series:
        """Return each stop's highest hourly count of `incorrect` and `none` verdicts, indexed by stop id."""
        hourly_sums = [
            count_sql.build_sum_sql(count_sql.UNMASKED_TERMS, [(hour, hour)]) for hour in selection.selected_hours
        ]
        rows_sql = self.source.build_rows_sql(selection, ["stop"], [self.source.list_days(selection)])
        query = f"SELECT stop, greatest({', '.join(hourly_sums)}) FROM {rows_sql} GROUP BY stop ORDER BY stop"
        return pd.Series(dict(fetch_tuples(self.connection, query)), dtype="int64")

    def _build_count_query(self, selection: Selection, by: Sequence[str], weighting: Weighting | None) -> str:
        day_groups = weighting.day_groups if weighting else [self.source.list_days(selection)]
        required_keys = [*by, "line"] if weighting and weighting.line_weights else by
        rows_sql = self.source.build_rows_sql(selection, required_keys, day_groups)
        return count_sql.build_count_query(selection, by, rows_sql, weighting, self._count_terms)

    def _build_count_table(
        self, columns: Iterable[Any], dtypes: dict[str, str], selection: Selection, by: Sequence[str]
    ) -> CountTable:
        arrays: dict[str, Any] = {
            name: pd.array(values, "str") if dtype == "str" else np.asarray(values, dtype)
            for (name, dtype), values in zip(dtypes.items(), columns, strict=True)
        }
        for grouping in self.source.line_sets.keys() & by:
            arrays[grouping] = pd.array(self.source.line_sets[grouping].names, "str").take(arrays[grouping])
        if self.source.is_perturbed:
            arrays["noise_variance"] = arrays["noise_variance"] / VARIANCE_SCALE
            arrays |= clip_verdict_counts(*(arrays[verdict] for verdict in MASK_CLASSES))
        judged_counts = sum(arrays[verdict] for verdict in MASK_CLASSES)
        concentration_factor = self.source.get_concentration_factor(selection, by)
        arrays["companions"] = arrays.pop("sharing") * concentration_factor * judged_counts
        return pd.DataFrame(arrays, copy=False)


class CountReader:
    """Opens snapshots, and reloads the `CountSource` only after a publish."""

    def __init__(self, engine: Engine, *, perturbed: bool = False) -> None:
        self.engine = engine
        self.is_perturbed = perturbed
        self._source_by_state: dict[tuple[Any, ...], CountSource] = {}  # the latest only

    @contextmanager
    def open_snapshot(self) -> Iterator[CountSnapshot]:
        """The caller must hold no other connection: concurrent requests that each need two can deadlock the pool."""
        with self.engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
            (state,) = fetch_tuples(connection, f"{PLANNER_SETTINGS}; {STATE_QUERY}")
            source = self._source_by_state.get(state) or CountSource.from_database(
                connection, perturbed=self.is_perturbed
            )
            self._source_by_state = {state: source}
            yield CountSnapshot(connection, source)


def fetch_model_counts(connection: Connection) -> pd.DataFrame:
    """Return day, model (its row id), mask, incorrect and none, for each model of each day."""
    query = select(*MODEL_COUNTS.c["day", "model", *MASK_CLASSES]).order_by(MODEL_COUNTS.c.day)
    return read_dataframe(connection, query)


def fetch_model_names(connection: Connection) -> dict[int, str]:
    """Return the model id, such as `default-0123456789ab`, of each row id."""
    return {model.id: model.name for model in connection.execute(select(MODELS))}


def _get_column_dtypes(by: Sequence[str], weighting: Weighting | None, count_names: Iterable[str]) -> dict[str, str]:
    dtypes = {name: "str" if name in count_sql.LABEL_EXPRESSIONS else "int64" for name in (*by, *count_names)}
    weighted_columns = [*weighting.columns, "squared_weights"] if weighting else []
    return dtypes | dict.fromkeys([*weighted_columns, "sharing"], "float64")


def _decode_int8_arrays(encoded_arrays: memoryview, item_count: int) -> np.ndarray:
    """Decode concatenated one-dimensional arrays in PostgreSQL's binary format, as (arrays, item_count)."""
    item_dtype = np.dtype([("size", ">i4"), ("value", ">i8")])
    array_dtype = np.dtype([("header", ">i4", 5), ("items", item_dtype, item_count)])
    return np.frombuffer(encoded_arrays, array_dtype)["items"]["value"].astype(np.int64)
