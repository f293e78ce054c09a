"""The aggregate tables and their rollups give the same counts as the events."""

from datetime import date, timedelta
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis import team_allocation
from analysis.rate_repository import RateRepositoryProvider
from core.enums import VERDICTS
from core.selection import Selection
from db import queries
from db.aggregates import rollups
from tests.fixtures import factories

DAYS = [date(2020, 5, 20) + timedelta(offset) for offset in range(50) if offset != 17]  # over a quarter's end


@pytest.fixture(scope="module")
def populated_database(create_database):
    rng = np.random.default_rng(0)
    choices = {
        "day": DAYS,
        "hour": range(24),
        "line": [*factories.LINES, ""],
        "region": [*factories.REGION_LONGITUDES, ""],
        "verdict": VERDICTS,
    }
    rows = pd.DataFrame({name: rng.choice(values, 3000) for name, values in choices.items()})
    with create_database() as engine:
        factories.load_test_city(engine)
        factories.store_counts(engine, rows)
        day = pd.to_datetime(rows["day"]).dt
        yield (
            RateRepositoryProvider(engine, 1).get_current(),
            rows.assign(
                district=rows["region"].map({"Ribeira": "Orla", "São Brás": "Orla", "<b>Alto": "Miolo", "": ""}),
                weekday=day.isocalendar()["day"].astype(int),
                week=day.to_period("W").dt.start_time.dt.strftime("%F"),
                month=day.strftime("%Y-%m"),
                date=rows["day"],
                day=day.strftime("%F"),
            ),
        )


def generate_subsets(values):
    return st.lists(st.sampled_from(values), unique=True, max_size=4).map(tuple)


@given(
    st.builds(
        Selection,
        st.none() | st.sampled_from(DAYS[:25]),
        st.none() | st.sampled_from(DAYS[24:]),
        st.tuples(st.integers(0, 23), st.integers(0, 23)),
        generate_subsets(range(1, 8)),
        generate_subsets(list(factories.LINES)),
        generate_subsets(list(factories.REGION_LONGITUDES)),
    ),
    generate_subsets(["day", "week", "month", "weekday", "hour", "line", "region", "district"]),
)
def test_counts_of_any_selection_and_grouping_equal_pandas_sums(populated_database, selection, by):
    rate_repository, rows = populated_database
    start_hour, end_hour = selection.hours
    rows = rows[
        rows["date"].between(selection.start_date or DAYS[0], selection.end_date or DAYS[-1])
        & ((rows["hour"] - start_hour) % 24 <= (end_hour - start_hour) % 24)
        & rows["weekday"].isin(selection.weekdays or range(8))
        & rows["line"].isin(selection.lines or rows["line"])
        & rows["region"].isin(selection.regions or rows["region"])
    ]
    expected = rows.assign(all=0, events=1, **{name: rows["verdict"] == name for name in VERDICTS[:3]})
    columns = ["events", *VERDICTS[:3]]
    expected = expected.groupby(["all", *by])[columns].sum().reset_index()
    actual = rate_repository.get_rates(selection, *by).fillna(dict.fromkeys(columns, 0)).query("events > 0")
    assert sorted(actual[[*by, *columns]].to_numpy().tolist()) == sorted(expected[[*by, *columns]].to_numpy().tolist())


def test_chunks_of_a_large_table_sum_to_the_total(populated_database, monkeypatch):
    rate_repository, rows = populated_database
    monkeypatch.setattr(queries, "CHUNK_BYTES", 2000)
    chunks = list(rate_repository.iterate_chunks(Selection(), ("line", "region", "hour")))
    assert len(chunks) > 5
    assert sum(chunk["events"].sum() for chunk in chunks) == len(rows)


def test_cover_of_a_quarter_is_one_rollup_minus_omitted_days(populated_database):
    with populated_database[0].engine.connect() as connection:
        rollup_days = tuple(rollups.fetch_calendar(connection)[1])
    quarter = tuple(day for day in DAYS if day.month < 7)
    assert rollups.compute_cover(quarter, rollup_days)[0] == {quarter: 1}
    rollup_coefficients, day_coefficients = rollups.compute_cover(quarter[1:], rollup_days)
    assert (rollup_coefficients, -day_coefficients) == ({quarter: 1}, {quarter[0]: 1})


def test_late_change_invalidates_rollups_and_estimates_do_not_depend_on_them(create_database):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"day": rng.choice(DAYS, 4000), "vehicle": rng.choice(list("abcdefgh"), 4000)})
    rows["verdict"] = np.where(rng.random(4000) < np.where(rows["vehicle"] < "e", 0.9, 0.4), "mask", "none")
    with create_database() as engine:
        factories.load_test_city(engine)
        factories.store_counts(engine, rows)
        factories.store_counts(engine, {"day": [DAYS[20]], "verdict": ["incorrect"]})
        rates_with_rollups = RateRepositoryProvider(engine, 1).get_current().get_rates(Selection(DAYS[2]), "line")
        with engine.begin() as connection:
            for day in DAYS:
                rollups.invalidate_rollups(connection, day)
        pd.testing.assert_frame_equal(
            rates_with_rollups, RateRepositoryProvider(engine, 1).get_current().get_rates(Selection(DAYS[2]), "line")
        )
    unchanged_rows = rows[(rows["day"] >= DAYS[2]) & (rows["day"] != DAYS[20])]
    assert rates_with_rollups[["events", "incorrect"]].to_numpy().tolist() == [[len(unchanged_rows) + 1, 1]]


@given(st.integers(1, 3), st.sampled_from([1, 3, 12, 30]), st.tuples(st.integers(0, 23), st.integers(0, 23)))
def test_team_allocation_from_stop_peaks_equals_exhaustive_allocation(
    populated_database, team_count, min_judged_count, hours
):
    rate_repository, selection = (
        RateRepositoryProvider(populated_database[0].engine, min_judged_count).get_current(),
        Selection(DAYS[3], hours=hours),
    )
    with patch.object(team_allocation, "_restrict_to_candidate_stops", lambda *_: selection):
        expected = team_allocation.allocate_teams(rate_repository, selection, team_count)
    pd.testing.assert_frame_equal(team_allocation.allocate_teams(rate_repository, selection, team_count), expected)
    assert len(expected) or min_judged_count > 1
