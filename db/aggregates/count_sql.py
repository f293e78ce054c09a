"""Build the SQL that sums the stored arrays of cumulative hourly counts.

A query by hour has hundreds of aggregate expressions. SQLAlchemy Core takes longer to build them than PostgreSQL to
run them, so they are strings. Only integers and floats are interpolated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from core.enums import MASK_CLASSES, VERDICTS
from core.selection import Selection

type VerdictTerms = Sequence[Sequence[int]]
type HourRanges = Sequence[tuple[int, int]] | None  # None for daily counts, which have a column for each verdict

# The expression to group by. The hour has none, because it is an array index.
GROUP_EXPRESSIONS = {
    "day": "day",
    "week": "day - (extract(isodow FROM day)::int - 1)",
    "month": "day - (extract(day FROM day)::int - 1)",
    "weekday": "extract(isodow FROM day)::int",
    "hour": "",
    "line": "line",
    "region": "region",
    "district": "coalesce(regions.district, '')",
    "stop": "stop",
    "hexagon": "hexagon",
    "operator": "operator_index",  # see `db.aggregates.line_sets`
    "group": "group_index",
    "vehicle": "vehicle",
}
# The groupings that are returned as text. psycopg2 sets the ISO date style, and a cast is faster than to_char.
LABEL_EXPRESSIONS = {
    "day": "day::text",
    "week": "week::text",
    "month": "left(month::text, 7)",
    "line": "coalesce(lines.name, '')",
    "region": "coalesce(regions.name, '')",
    "district": "summed.district",
    "hexagon": "CASE hexagon WHEN 0 THEN '' ELSE to_hex(hexagon) END",
    "vehicle": "summed.vehicle",
}
# The 1-based verdict indices of each count, one tuple for each SQL sum. PostgreSQL evaluates a repeated sum once.
COUNT_TERMS = {"events": ((1,), (2,), (3,), (4, 5)), "mask": ((1,),), "incorrect": ((2,),), "none": ((3,),)}
PERTURBED_COUNT_TERMS = {**COUNT_TERMS, "noise_variance": ((6,),)}
JUDGED_TERMS = ((1,), (2,), (3,))
UNMASKED_TERMS = ((2, 3),)
ALL_HOURS = [(0, 23)]


@dataclass(frozen=True)
class Weighting:
    """A request for further verdict counts: one set for each of `day_groups`, weighted by line."""

    day_groups: Sequence[Sequence[date]]  # they partition the days of the selection
    line_weights: Mapping[int, float] = field(default_factory=dict)  # by line id; the default weight is 1

    @property
    def columns(self) -> list[str]:
        """The names of the counts, by day group and then by verdict."""
        return [f"weighted_{index}_{verdict}" for index in range(len(self.day_groups)) for verdict in MASK_CLASSES]


def build_sum_sql(terms: VerdictTerms, hour_ranges: HourRanges, multiplier: str = "times", condition: str = "") -> str:
    """Return an aggregate expression for the events with the verdicts of `terms` in `hour_ranges`."""
    aggregate_filter = f" FILTER (WHERE {condition})" if condition else ""

    def build_sum(verdict_expressions: Sequence[str]) -> str:
        addends = [" + ".join(verdict_expressions[index - 1] for index in term) for term in terms]
        return "(" + " + ".join(f"sum({multiplier} * ({addend})){aggregate_filter}" for addend in addends) + ")"

    def build_cumulative_sum(hour_count: int) -> str:
        if hour_count == 0:
            return "0"
        column_count = len(VERDICTS) + 1  # the last is the noise variance, which only perturbed tables have
        return build_sum([f"tally[{hour_count:d}][{index + 1}]" for index in range(column_count)])

    if hour_ranges is None:
        return f"coalesce({build_sum([f'"{verdict}"' for verdict in VERDICTS])}, 0)"
    differences = [f"{build_cumulative_sum(end + 1)} - {build_cumulative_sum(start)}" for start, end in hour_ranges]
    return f"coalesce({' + '.join(differences)}, 0)"


def _build_count_sums(
    hour_ranges: HourRanges, weighting: Weighting | None, count_terms: Mapping[str, VerdictTerms]
) -> dict[str, str]:
    """Return the aggregate expression of each count column."""
    sums = {name: build_sum_sql(terms, hour_ranges) for name, terms in count_terms.items()}
    if weighting is None:
        return sums
    weight = "1"
    if weighting.line_weights:
        line_ids = range(max(weighting.line_weights) + 1)
        weights = ",".join(f"{weighting.line_weights.get(line_id, 1):f}" for line_id in line_ids)
        weight = f"coalesce(('{{{weights}}}'::float8[])[line + 1], 1)"
    weighted_sums = [
        build_sum_sql(COUNT_TERMS[verdict], hour_ranges, f"times * {weight}", f"day_group = {index}")
        for index in range(len(weighting.day_groups))
        for verdict in MASK_CLASSES
    ]
    sums |= dict(zip(weighting.columns, weighted_sums, strict=True))
    multiplier = f"times * {weight} ^ 2" if weighting.line_weights else "times"
    sums["squared_weights"] = build_sum_sql(JUDGED_TERMS, hour_ranges, multiplier)
    return sums


def _build_sharing_sql(selection: Selection, by: Sequence[str]) -> str:
    """Return an expression for the probability that two judged passengers of a row shared a vehicle and a day."""
    # `pairs` omits passengers of one vehicle in different regions or lines. `links` includes them: an upper bound.
    is_within_region = bool({"region", "stop", "hexagon"} & set(by))
    spans_regions = not is_within_region and ("district" in by or len(selection.regions) > 1)
    has_several_lines = "line" not in by and ("operator" in by or "group" in by or len(selection.lines) > 1)
    spans_lines = has_several_lines and not (is_within_region or selection.regions or "vehicle" in by)
    pair_count = f"greatest(0, sum(times * {'links' if spans_regions or spans_lines else 'pairs'}))"
    judged_count = build_sum_sql(JUDGED_TERMS, None if "vehicle" in by else ALL_HOURS)
    return f"coalesce({pair_count} / nullif({judged_count}, 0)::float8 ^ 2, 0)"


def build_count_query(
    selection: Selection,
    by: Sequence[str],
    rows_sql: str,
    weighting: Weighting | None,
    count_terms: Mapping[str, VerdictTerms],
) -> str:
    """Return a query for the `by` columns, the count columns and `sharing`, ordered by `by`."""
    sums = _build_count_sums(None if "vehicle" in by else selection.hour_ranges, weighting, count_terms)
    outputs = {name: LABEL_EXPRESSIONS.get(name, f"summed.{name}") for name in (*by, *sums, "sharing")}
    if "hour" in by:
        # Summing the hours as columns and then unnesting is several times faster than the reverse order.
        hours = sorted(selection.selected_hours)
        hourly_sums = [_build_count_sums([(hour, hour)], weighting, count_terms) for hour in hours]
        sums = {name: f"ARRAY[{', '.join(hour_sums[name] for hour_sums in hourly_sums)}]" for name in sums}
        outputs |= {name: f"unnest(summed.{name})" for name in sums}
        outputs["hour"] = f"unnest(ARRAY{hours})"

    keys = {name: GROUP_EXPRESSIONS[name] for name in by if name != "hour"}
    columns = keys | sums | {"sharing": _build_sharing_sql(selection, by)}
    key_positions = ", ".join(str(index + 1) for index in range(len(keys))) or "()"
    summed = f"SELECT {_format_select_list(columns)} FROM {rows_sql} GROUP BY {key_positions}"
    joins = "".join(f" LEFT JOIN {name}s ON {name}s.id = summed.{name}" for name in ("line", "region") if name in by)
    labelled = f"SELECT {_format_select_list(outputs)} FROM ({summed}) summed{joins}"
    if not by:
        return labelled
    sort_positions = ", ".join(str(index + 1) for index in range(len(by)))
    return f"SELECT * FROM ({labelled}) labelled WHERE events > 0 ORDER BY {sort_positions}"


def build_strata_query(keys: Sequence[str], hour_bounds: Sequence[int], rows_sql: str) -> str:
    """Return a query for one bytea that holds an int8 array for each group, in PostgreSQL's binary format.

    An array has the integer expressions `keys`, then the three verdict counts before each of `hour_bounds`.
    """
    sums = [
        f"sum(times * tally[{hour_count:d}][{index + 1}])" if hour_count else "0"
        for hour_count in hour_bounds
        for index in range(len(MASK_CLASSES))
    ]
    key_list = ", ".join(keys)
    groups = f"SELECT ARRAY[{key_list}, {', '.join(sums)}]::int8[] AS items FROM {rows_sql} GROUP BY {key_list}"
    return f"SELECT coalesce(string_agg(array_send(items), ''), '') FROM ({groups}) summed"


def _format_select_list(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{expression} AS {name}" for name, expression in columns.items())
