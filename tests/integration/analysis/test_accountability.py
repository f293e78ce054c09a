"""Selection and grouping by district, operator, group and vehicle, and the scorecard."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import ForbiddenSelectionError, SelectionError
from analysis.query_params import parse_selection, to_query_params
from analysis.rate_repository import RateRepositoryProvider
from core.enums import VERDICTS
from core.schemas import ScorecardSchema
from core.selection import Selection
from db.aggregates.aggregate_queries import CountReader
from etl.city.city_loader import load_city
from tests.fixtures import factories

DAYS = [date(2020, 6, 20) + timedelta(offset) for offset in range(44)]  # includes the whole of July
OPERATORS = {"0116": "Ônibus d'Água", "<b>x": "Plataforma", "=1+1": "Plataforma"}
GROUPS = pd.DataFrame({"line": ["0116", "0116", "<b>x"], "group": ["BRT", "Night", "BRT"]})
DISTRICTS = {"Ribeira": "Orla", "São Brás": "Orla", "<b>Alto": "Miolo"}
FILTER_CHOICES = {
    "line": list(OPERATORS),
    "operator": sorted(set(OPERATORS.values())),
    "group": ["BRT", "Night"],
    "region": list(DISTRICTS),
    "district": ["Miolo", "Orla"],
}


def load_accountable_city(engine):
    network = factories.build_transit_network()
    network.lines["operator"] = network.lines["name"].map(OPERATORS)
    load_city(engine, network, factories.build_regions(), groups=GROUPS)


@pytest.fixture(scope="module")
def random_events():
    rng = np.random.default_rng(0)
    choices = {
        "day": DAYS,
        "hour": [6, 7, 18],
        "line": [*OPERATORS, ""],
        "region": [*DISTRICTS, ""],
        "vehicle": ["1", "20417", "=B"],
        "verdict": VERDICTS,
    }
    return pd.DataFrame({name: rng.choice(values, 6000) for name, values in choices.items()})


@pytest.fixture(scope="module")
def provider(create_database, random_events):
    with create_database() as engine:
        load_accountable_city(engine)
        factories.store_counts(engine, random_events)
        yield RateRepositoryProvider(engine, 1)


def generate_subsets(values, max_size=2):
    return st.lists(st.sampled_from(values), unique=True, max_size=max_size)


@given(
    st.fixed_dictionaries({}, optional={name: generate_subsets(values) for name, values in FILTER_CHOICES.items()}),
    generate_subsets(["day", "month", "line", "operator", "group", "district", "vehicle"], 3),
    st.sampled_from(DAYS[:20]),
)
def test_counts_of_any_scope_and_grouping_equal_pandas_sums(provider, random_events, filters, by, start_date):
    if "vehicle" in by:
        by = [name for name in by if name != "district"]
        filters = {name: values for name, values in filters.items() if name not in ("region", "district")}
    rows = random_events[random_events["day"] >= start_date].reset_index(names="event")
    rows = rows.assign(operator=rows["line"].map(OPERATORS), district=rows["region"].map(DISTRICTS))
    rows = rows.merge(GROUPS, how="left").fillna("")
    rows = rows.assign(day=rows["day"].astype(str), month=rows["day"].astype(str).str[:7])
    for name, values in filters.items():
        rows = rows[rows[name].isin(values or rows[name])]
    rows = rows.drop_duplicates(["event", *by])
    repository = provider.get_current()
    query_params = filters | {"from": [str(start_date)]}
    if rows.empty:
        with pytest.raises(SelectionError, match="no line or region in common"):
            parse_selection(query_params, repository.city_metadata)
        return

    selection = parse_selection(query_params, repository.city_metadata)
    assert parse_selection(to_query_params(selection), repository.city_metadata) == selection
    counts = rows.assign(events=1, mask=(rows["verdict"] == "mask").astype(int), city="")
    expected = counts.groupby(by or "city")[["events", "mask"]].sum().reset_index()[[*by, "events", "mask"]]
    for table in (repository.get_rates(selection, *by), pd.concat(repository.iterate_chunks(selection, by))):
        actual = table[expected.columns].fillna({"mask": 0}).sort_values(by)
        assert actual.to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(("by", "name"), [("operator", "Plataforma"), ("group", "BRT"), ("district", "Orla")])
def test_change_of_a_row_equals_the_change_of_its_filter(provider, by, name):
    repository = provider.get_current()

    def get_changes(filters, *groupings):
        before, after = (
            parse_selection(filters | {"from": [str(days[0])], "to": [str(days[-1])]}, repository.city_metadata)
            for days in (DAYS[:21], DAYS[21:42])
        )
        return repository.get_changes(before, after, *groupings)

    row = get_changes({}, by).set_index(by).loc[name]
    expected = get_changes({by: [name]}).iloc[0]
    assert row["rate_before"] == expected["rate_before"]
    assert row["change"] == pytest.approx(expected["change"], abs=0.01 if by == "district" else 1e-9)


def test_vehicle_rollups_give_the_intervals_of_single_days_after_a_day_is_replaced(engine, random_events):
    factories.store_counts(engine, random_events[random_events["day"] < DAYS[10]])
    factories.store_counts(engine, [{"day": DAYS[4], "verdict": "mask", "n": 500}])
    actual = RateRepositoryProvider(engine, 1).get_current().get_rates(Selection(), "vehicle")
    with engine.begin() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM bundled_vehicle_counts").scalar_one()
        connection.exec_driver_sql("DELETE FROM bundles")
    expected = RateRepositoryProvider(engine, 1).get_current().get_rates(Selection(), "vehicle")
    pd.testing.assert_frame_equal(actual, expected)


def test_companions_of_an_operator_include_a_vehicles_other_lines(empty_engine):
    load_accountable_city(empty_engine)
    factories.store_counts(empty_engine, [{"line": line, "verdict": "mask", "n": 10} for line in ("<b>x", "=1+1")])
    with CountReader(empty_engine).open_snapshot() as snapshot:
        assert snapshot.query_counts(Selection(), ["operator"])["companions"].tolist() == pytest.approx([19])
        assert snapshot.query_counts(Selection(), ["line"])["companions"].tolist() == pytest.approx([9, 9])


def test_names_match_regardless_of_case_and_accents(provider):
    selection = parse_selection(
        {"operator": ["onibus D'AGUA"], "district": ["orla"]}, provider.get_current().city_metadata
    )
    assert (selection.lines, selection.regions) == (("0116",), ("Ribeira", "São Brás"))
    assert to_query_params(selection) == {"district": ["Orla"], "operator": ["Ônibus d'Água"]}


@pytest.mark.parametrize("name", ["district", "operator", "group"])
def test_unknown_name_is_an_error(provider, name):
    with pytest.raises(SelectionError, match="has no “Cajazeiras”"):
        parse_selection({name: ["Cajazeiras"]}, provider.get_current().city_metadata)


def test_viewers_cannot_group_by_vehicle(provider):
    repository = provider.get_current(perturbed=True)
    for request in (
        lambda: repository.get_rates(Selection(), "day", "vehicle"),
        lambda: repository.iterate_chunks(Selection(), ["vehicle"]),
        lambda: repository.get_scorecard(Selection(), "vehicle", 0.9),
    ):
        with pytest.raises(ForbiddenSelectionError):
            request()


@pytest.mark.parametrize(
    ("selection", "by"), [(Selection(hours=(6, 9)), []), (Selection(regions=("Ribeira",)), []), (Selection(), ["stop"])]
)
def test_vehicle_grouping_rejects_hour_and_region_filters(provider, selection, by):
    with pytest.raises(SelectionError, match="by day and line only"):
        provider.get_current().get_rates(selection, "vehicle", *by)


def test_city_without_operators_names_the_command_that_loads_them(engine):
    factories.store_counts(engine, [{"verdict": "mask", "n": 30}])
    provider = RateRepositoryProvider(engine, 1)
    with pytest.raises(SelectionError, match="maskmap city --gtfs"):
        provider.get_current().get_rates(Selection(), "operator")
    with pytest.raises(SelectionError, match="maskmap city --groups"):
        parse_selection({"group": ["BRT"]}, provider.get_current().city_metadata)

    load_accountable_city(engine)  # the day is sealed, and gains its operator nevertheless
    table = provider.get_current().get_rates(Selection(), "operator")
    assert table[["operator", "events"]].to_numpy().tolist() == [["Ônibus d'Água", 30]]


def test_commands_load_groups_and_print_their_scorecard(engine, create_runner, tmp_path):
    factories.store_counts(engine, [{"verdict": "none", "n": 900}, {"verdict": "mask", "n": 100}])
    (tmp_path / "groups.csv").write_text("line,group\n116,BRT\n")
    maskmap = create_runner(engine)
    maskmap.update_settings(target=0.9)
    assert "Groups: 1." in maskmap("city", "--groups", tmp_path / "groups.csv")
    summary, _, _, row = maskmap("scorecard", "--district", "orla").splitlines()
    assert summary == "From 2020-07-13 to 2020-07-13, by group: 1 of 1 significantly below the target of 90.0%."
    assert row.split()[:2] == ["BRT", "below"]
    maskmap("export", "--group", "brt", "--by", "vehicle,day", "--out", tmp_path / "counts.parquet")
    table = pd.read_parquet(tmp_path / "counts.parquet")
    assert table[["vehicle", "day", "mask"]].to_numpy().tolist() == [["1", factories.DAY, 100]]


def test_scorecard_counts_the_days_significantly_below_the_target(engine):
    # Each day has 20 vehicles of 50 passengers, so a rate of 0.4 or 1.0 is far outside any interval around 0.8.
    daily_mask_counts = {"0116": [20, 50, 20], "<b>x": [50, 50, 50], "": [0, 0, 0]}
    rows = [
        {"line": line, "day": day, "vehicle": f"{line}{vehicle}", "verdict": verdict, "n": count}
        for line, mask_counts in daily_mask_counts.items()
        for day, mask_count in zip(DAYS[2:], mask_counts, strict=False)
        for vehicle in range(20)
        for verdict, count in (("mask", mask_count), ("none", 50 - mask_count))
        if count
    ]
    factories.store_counts(engine, [*rows, {"line": "=1+1", "day": DAYS[2], "verdict": "none", "n": 3}])
    repository = RateRepositoryProvider(engine, 10, target=0.8).get_current()
    table = ScorecardSchema.validate(repository.get_scorecard(Selection(), "line"))
    assert table[["line", "standing", "days", "days_below"]].to_numpy().tolist() == [
        ["0116", "below", 3, 2],
        ["<b>x", "above", 3, 0],
        ["=1+1", "too_few", 0, 0],
    ]
    own_rate = table["corrected"][0]
    assert repository.get_scorecard(Selection(), "line", own_rate)["standing"][0] == "unclear"
    assert repository.get_scorecard(Selection(date(2021, 1, 1)), "line").empty
    with pytest.raises(SelectionError, match="MASKMAP_TARGET"):
        RateRepositoryProvider(engine, 10).get_current().get_scorecard(Selection(), "line")
