"""Changes, trends and effects in a city whose cameras report unevenly, with seeded counts and a known truth."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from analysis.alerts.alert_rules import collect_alerts
from analysis.effects.policy_effects import estimate_policy_effect
from analysis.estimation import trend_estimator
from analysis.rate_repository import RateRepositoryProvider
from analysis.statistics.period_comparison import is_significant
from core.date_range import DateRange
from core.schemas import ChangeSchema, EstimateSchema
from core.selection import Selection
from db.repositories import city, line_groups, policies
from db.repositories.policies import Policy
from tests.fixtures import factories

START = date(2020, 3, 2)  # a Monday
LINE_RATES = {"0116": 0.85, "<b>x": 0.35, "=1+1": 0.7}
HOUR_EFFECTS = {6: 0.08, 12: 0, 20: -0.2}
REGION_EFFECTS = {"Ribeira": 0.02, "São Brás": -0.05, "<b>Alto": 0}


def select_week(index):
    return Selection().replace_dates(DateRange(START, START + timedelta(6)).shift_days(7 * index))


def build_cells(week_count):
    """Return a row for each day, line, region and hour, with its true `rate`."""
    rows = [
        (START + timedelta(offset), offset // 7, line, region, hour, rate + hour_effect + REGION_EFFECTS[region])
        for offset in range(7 * week_count)
        for line, rate in LINE_RATES.items()
        for region in factories.LINES[line]
        for hour, hour_effect in HOUR_EFFECTS.items()
    ]
    cells = pd.DataFrame(rows, columns=["day", "week", "line", "region", "hour", "rate"])
    return cells.assign(rate=cells["rate"] - 0.05 * cells["day"].map(lambda day: day.weekday() >= 5))


def store_cells(engine, cells, passenger_count=500):
    """Store binomial counts for two vehicles of each line, each with `passenger_count` in every cell."""
    cells = pd.concat([cells.assign(vehicle=cells["line"] + suffix) for suffix in "ab"])
    mask_counts = np.random.default_rng(0).binomial(passenger_count, cells["rate"])
    masked, unmasked = cells.assign(verdict="mask", n=mask_counts), cells.assign(verdict="none")
    factories.store_counts(engine, pd.concat([masked, unmasked.assign(n=passenger_count - mask_counts)]))


@pytest.fixture(scope="module")
def outage_repository(create_database):
    """Behaviour never changes. The lowest line sends nothing in the fifth and sixth week."""
    cells = build_cells(6)
    with create_database() as engine:
        factories.load_test_city(engine)
        store_cells(engine, cells[(cells["week"] < 4) | (cells["line"] != "<b>x")])
        yield RateRepositoryProvider(engine, 10).get_current()


@pytest.mark.parametrize("perturbed", [False, True])
def test_missing_line_is_attributed_to_mix(outage_repository, perturbed):
    repository = RateRepositoryProvider(outage_repository.engine, 10).get_current(perturbed=perturbed)
    changes = ChangeSchema.validate(repository.get_changes(select_week(3), select_week(4)))
    row = changes.iloc[0]
    assert row["rate"] - row["rate_before"] > 0.13
    assert not is_significant(changes).any()
    assert row["mix_change"] == pytest.approx(row["corrected"] - row["corrected_before"], abs=0.007)
    assert (row["caution"], row["represented"]) == ("missing_lines", pytest.approx(2 / 3, abs=0.001))


@pytest.mark.parametrize(
    "by", ["hour", "weekday", "line", "region", "district", "hexagon", "region,hour", "line,region"]
)
def test_grouped_changes_ignore_the_missing_line(outage_repository, by):
    changes = outage_repository.get_changes(select_week(3), select_week(4), *by.split(","))
    assert (changes["change"].abs() < changes["change_high"] - changes["change_low"]).all()


def test_change_from_an_empty_period_is_blank(outage_repository):
    for by in ((), ("region",), ("line", "hour")):
        assert outage_repository.get_changes(select_week(-1), select_week(0), *by)["change"].isna().all()
    assert outage_repository.get_changes(select_week(5), select_week(6), "region").empty
    assert outage_repository.get_trend(select_week(6)).empty


@pytest.mark.parametrize("selection", [Selection(), Selection(regions=("São Brás",), hours=(5, 13))])
def test_trend_is_flat_through_the_outage(outage_repository, selection):
    trend = EstimateSchema.validate(outage_repository.get_trend(selection))
    assert np.ptp(trend["rate"]) > 0.13
    assert np.ptp(trend["corrected"][6:]) < 0.02
    first_month = outage_repository.get_rates(replace(selection, end_date=START + timedelta(27)))
    assert trend["corrected"].iloc[-1] == pytest.approx(first_month["corrected"][0], abs=0.01)


def test_missing_line_is_named_for_as_long_as_it_is_missing(outage_repository):
    assert outage_repository.get_missing_lines(select_week(3)).empty
    (row,) = outage_repository.get_missing_lines(select_week(5)).to_numpy().tolist()
    assert row == ["<b>x", START + timedelta(28), 7, 6000, pytest.approx(1 / 3)]
    by_region = outage_repository.get_rates(select_week(5), "region").set_index("region")["represented"]
    assert by_region.to_dict() == {"Ribeira": 1, "São Brás": 0.5, "<b>Alto": 0.5}
    assert outage_repository.get_rates(Selection(), "week")["represented"].tolist() == [1] * 4 + [0.667] * 2


def test_decree_on_the_first_day_of_an_outage_has_no_effect(outage_repository):
    effect = estimate_policy_effect(outage_repository, Policy("Decree", START + timedelta(28)))
    assert (effect.conclusion, effect.estimate) == ("unclear", pytest.approx(0, abs=0.01))


def test_outage_raises_one_alert_that_names_the_line(engine, get_rate_repository):
    cells = build_cells(2)
    cells = cells[cells["day"] <= START + timedelta(7)]
    store_cells(engine, cells[(cells["week"] == 0) | (cells["line"] != "<b>x")])
    (alert,) = collect_alerts(get_rate_repository())
    assert "cover 67% of the usual passengers.\nLine <b>x: missing since 2020-03-09" in alert.text


def test_with_random_outages_false_changes_are_rare_and_five_points_are_recovered(engine, get_rate_repository):
    """Each odd week loses random hours of random lines. The last two weeks are five points higher."""
    rng, cells = np.random.default_rng(1), build_cells(10)
    is_lost = rng.random((10, len(LINE_RATES), 24)) < 0.4
    line_indices = pd.Index(LINE_RATES).get_indexer(cells["line"])
    cells = cells[~is_lost[cells["week"], line_indices, cells["hour"]] | (cells["week"] % 2 == 0)]
    store_cells(engine, cells.assign(rate=cells["rate"] + 0.05 * (cells["week"] >= 8)))
    repository = get_rate_repository()

    for by in (("line",), ("region",)):
        tables = []
        for offset in (offset for offset in range(49) if offset // 7 % 2 == 0):
            before, after = (Selection(day, day) for day in (START + timedelta(offset), START + timedelta(offset + 7)))
            tables.append(repository.get_changes(before, after, *by).dropna(subset="change"))
        assert is_significant(pd.concat(tables)).mean() <= 0.08
    assert repository.get_changes(select_week(6), select_week(9))["change"][0] == pytest.approx(0.05, abs=0.01)


def test_period_that_spans_two_models_is_corrected_part_by_part(engine, get_rate_repository):
    for offset, model, mask_count in ((0, "accurate-0", 900), (1, "default-0", 200)):
        counts = {"verdict": ["mask", "incorrect", "none"], "n": [mask_count, 40, 960 - mask_count]}
        factories.store_counts(engine, {"day": START + timedelta(offset), **counts}, model=model)
    repository = get_rate_repository()
    daily_rates = [repository.get_rates(Selection(day, day))["corrected"][0] for day in (START, START + timedelta(1))]
    assert repository.get_rates(Selection(), "day")["corrected"].tolist() == pytest.approx(daily_rates)
    assert repository.get_rates(Selection(), "month")["corrected"][0] == pytest.approx(np.mean(daily_rates), abs=0.005)


@pytest.fixture(scope="module")
def campaign_engine(create_database):
    """From the fifth week, Ribeira is ten points higher, and nothing else changes."""
    cells = build_cells(6)
    with create_database() as engine:
        factories.load_test_city(engine)
        rates = 0.8 * cells["rate"] + 0.1 * ((cells["week"] >= 4) & (cells["region"] == "Ribeira"))
        store_cells(engine, cells.assign(rate=rates))
        yield engine


def estimate_effects(engine, *recorded_policies):
    with engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM policies")
        for policy in recorded_policies:
            policies.save_policy(connection, policy)
    repository = RateRepositoryProvider(engine, 10).get_current()
    return [estimate_policy_effect(repository, policy) for policy in recorded_policies]


@pytest.mark.parametrize("placebo_lines", [("0116",), ("<b>x",), ()])
def test_placebo_is_not_credited_with_an_overlapping_campaign(campaign_engine, placebo_lines):
    start_date = START + timedelta(28)
    campaign, placebo = estimate_effects(
        campaign_engine,
        Policy("Campaign", start_date, regions=("Ribeira",)),
        Policy("Placebo", start_date, lines=placebo_lines),
    )
    assert (placebo.conclusion, placebo.estimate) == ("unclear", pytest.approx(0, abs=0.012))
    assert (campaign.conclusion, campaign.estimate) == ("rose", pytest.approx(0.1, abs=0.015))
    gaps = campaign.series["observed"] - campaign.series["counterfactual"]
    assert (gaps[:28].mean(), gaps[28:].mean()) == pytest.approx((0, campaign.estimate))


@pytest.mark.parametrize(("regions", "expected_effect"), [((), 0.1 / 3), (("Ribeira",), 0.1)])
def test_policies_with_one_start_and_scope_are_inseparable(campaign_engine, regions, expected_effect):
    start_date = START + timedelta(28)
    effects = estimate_effects(campaign_engine, *(Policy(name, start_date, regions=regions) for name in "AB"))
    assert [(effect.conclusion, effect.overlapping_policies) for effect in effects] == [
        ("inseparable", ("B",)),
        ("inseparable", ("A",)),
    ]
    assert effects[0].estimate == pytest.approx(expected_effect, abs=0.015)


def test_rows_by_line_represent_only_their_own_line(outage_repository):
    table = outage_repository.get_rates(Selection(), "line").set_index("line")
    assert table["represented"].to_dict() == {"0116": 1, "<b>x": 0.667, "=1+1": 1}


@pytest.mark.parametrize("week_index", [1, 4])
def test_change_by_hexagon_with_pooled_lines_matches_strata_by_line(outage_repository, week_index):
    before, after = select_week(0), select_week(week_index)
    pooled = outage_repository.get_changes(before, after, "hexagon")
    every_line = {"lines": tuple(LINE_RATES)}  # a filter on lines disables the pooling
    expected = outage_repository.get_changes(replace(before, **every_line), replace(after, **every_line), "hexagon")
    assert pooled["change"].tolist() == pytest.approx(expected["change"].tolist(), abs=1e-6)


def test_change_between_long_periods_matches_weighted_mean_over_strata(engine, get_rate_repository):
    """Weekends have a ten-point rise, and a tenth of a weekday's passengers. Weekdays have no change."""
    days = [START + timedelta(offset) for offset in range(42)]
    rows = []
    for day in days:
        mask_count, judged_count = (500, 1000) if day.weekday() < 5 else (50 + 10 * (day >= days[21]), 100)
        rows += [(day, "mask", mask_count), (day, "none", judged_count - mask_count)]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["day", "verdict", "n"]))
    changes = get_rate_repository().get_changes(Selection(days[0], days[20]), Selection(days[21], days[41]))
    assert changes["change"][0] == pytest.approx(0.1 * 200 / 5200)


@pytest.mark.parametrize("lines", [(), ("0116", "<b>x")])
def test_trend_from_the_complement_of_a_filter_matches_the_direct_query(outage_repository, monkeypatch, lines):
    selection = Selection(hours=(20, 6), lines=lines, regions=("Ribeira", "São Brás"))
    trend = outage_repository.get_trend(selection)
    monkeypatch.setattr(trend_estimator, "MIN_SHARE_FOR_COMPLEMENT", 1)
    expected = RateRepositoryProvider(outage_repository.engine, 10).get_current().get_trend(selection)
    pd.testing.assert_frame_equal(trend, expected)


def test_rows_by_group_represent_and_compare_their_own_lines(outage_repository):
    with outage_repository.engine.begin() as connection:
        line_ids = city.fetch_lines(connection).set_index("name")["id"].to_dict()
        memberships = [(line_ids["0116"], "A"), (line_ids["<b>x"], "A"), (line_ids["0116"], "B")]
        line_groups.replace_line_groups(connection, memberships)
    repository = RateRepositoryProvider(outage_repository.engine, 10).get_current()
    changes = repository.get_changes(select_week(3), select_week(4), "group").set_index("group")
    assert changes["represented"].to_dict() == {"": 1, "A": 0.5, "B": 1}
    line_changes = repository.get_changes(select_week(3), select_week(4), "line").set_index("line")["change"]
    assert changes["change"].tolist() == pytest.approx(line_changes[["=1+1", "0116", "0116"]].tolist())
