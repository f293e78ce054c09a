"""Rate changes, policy effects, failing cameras and team allocation, in simulated cities."""

from datetime import date, timedelta

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from analysis.alerts.alert_rules import collect_alerts
from analysis.anomalies.anomaly_detection import detect_rate_changes
from analysis.effects.policy_effects import estimate_policy_effect
from analysis.rate_repository import RateRepositoryProvider
from analysis.team_allocation import allocate_teams
from core.selection import Selection
from db.aggregates import aggregate_writer
from db.repositories import days, events, policies
from db.repositories.policies import Policy
from demo.synthetic_city import generate_city
from etl.aggregation import load_spatial_joiner
from etl.city.city_loader import load_city
from tests.fixtures import factories

START, BASELINE_DAY_COUNT = date(2020, 3, 2), 56
CAMPAIGN_DAY, FALL_DAY, DARK_DAY, NEW_MODEL_DAY = (
    START + timedelta(BASELINE_DAY_COUNT + offset) for offset in (0, 14, 15, 16)
)
CAMPAIGN_LINES = ("0110", "0114", "0118", "0122", "0126", "0130")
BUSES_PER_LINE, STOPS_PER_LINE = 6, 4


@pytest.fixture(scope="module")
def simulated_city(create_database):
    """48 lines of six clustered buses: eight weeks without a change, and then the planted ones."""
    rng = np.random.default_rng(0)
    with create_database() as engine:
        network, regions = generate_city(rng)
        load_city(engine, network, regions)
        with engine.begin() as connection:
            joiner = load_spatial_joiner(connection)
            stops = joiner.join_events(joiner.line_stops.groupby("line").sample(STOPS_PER_LINE, random_state=0))
            cells = stops.merge(pd.Series(range(BUSES_PER_LINE), name="bus"), how="cross")
            cells = cells.sort_values(["line", "bus"], ignore_index=True)
            vehicle_indices = cells.index // STOPS_PER_LINE
            line_names = network.lines["name"].to_numpy()[cells["line"] - 1]
            cells = cells.assign(vehicle=vehicle_indices.astype(str), hour=6)
            baseline_rates = rng.uniform(0.65, 0.85, 49)[cells["line"]]
            for day in pd.date_range(START, NEW_MODEL_DAY).date:
                rates = baseline_rates + rng.normal(0, 0.025, 288)[vehicle_indices] + rng.normal(0, 0.004)
                rates -= 0.03 * (day.weekday() > 4)
                rates += 0.05 * np.isin(line_names, CAMPAIGN_LINES) * (day >= CAMPAIGN_DAY)
                rates -= 0.1 * (line_names == "0410") * (day == FALL_DAY)
                is_dark = (line_names == "0510") & (cells["bus"] < 3) & (day == DARK_DAY)
                rates -= 0.4 * is_dark + 0.08 * (day == NEW_MODEL_DAY)
                judged_counts = rng.poisson(120, len(cells))
                mask_counts = rng.binomial(judged_counts, rates)
                rows = cells.assign(
                    quality=np.where(is_dark, "dark", "good"),
                    model=events.get_or_create_model_id(connection, str(day == NEW_MODEL_DAY)),
                )
                none_rows = rows.assign(verdict="none", n=judged_counts - mask_counts)
                rows = pd.concat([rows.assign(verdict="mask", n=mask_counts), none_rows])
                aggregate_writer.replace_counts(connection, day, rows[(rows["vehicle"] != "0") | (day < FALL_DAY)])
                days.record_day(connection, day, loaded=True)
            policies.save_policy(connection, Policy("Posters", CAMPAIGN_DAY, FALL_DAY - timedelta(1), CAMPAIGN_LINES))
        yield RateRepositoryProvider(engine, 10).get_current()


def test_stable_city_raises_under_one_false_alert_a_week(simulated_city):
    tested_days = pd.date_range(START + timedelta(14), periods=42).date
    assert sum(len(detect_rate_changes(simulated_city, Selection(), day)) for day in tested_days) < len(tested_days) / 7


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        (FALL_DAY, ["line", "0410", "behaviour"]),
        (DARK_DAY, ["line", "0510", "camera"]),
        (NEW_MODEL_DAY, ["city", "", "model"]),
    ],
)
def test_planted_fall_is_detected_with_its_cause(simulated_city, day, expected):
    assert (
        expected in detect_rate_changes(simulated_city, Selection(), day)[["kind", "name", "cause"]].to_numpy().tolist()
    )


def test_dark_and_silent_cameras_are_listed(simulated_city):
    failing = simulated_city.get_failing_cameras(DARK_DAY)
    assert failing[["line", "fault"]].to_numpy().tolist() == [["0510", "dark"]] * 3 + [["0110", "silent"]]
    assert simulated_city.get_failing_cameras(CAMPAIGN_DAY).empty


def test_planted_campaign_is_recovered_against_control_lines(simulated_city):
    effect = estimate_policy_effect(simulated_city, simulated_city.city_metadata.policies[0])
    assert (effect.conclusion, len(effect.control.lines)) == ("rose", 42)
    assert effect.estimate == pytest.approx(0.05, abs=0.01)
    assert effect.upper_bound - effect.lower_bound < 0.015


def test_city_wide_placebo_is_unclear_and_recent_policy_has_too_few_days(simulated_city):
    placebo = estimate_policy_effect(simulated_city, Policy("Nothing", START + timedelta(28)))
    assert (placebo.conclusion, placebo.control) == ("unclear", None)
    assert estimate_policy_effect(simulated_city, Policy("Yesterday", DARK_DAY)).conclusion == "too_little"


def test_teams_start_at_highest_reach_and_stay_a_kilometre_apart(simulated_city):
    teams = allocate_teams(simulated_city, Selection(), 10)
    cells = simulated_city.get_rates(Selection(), "stop", "hour")
    assert teams["stop"][0] == cells["stop"][cells["none"].idxmax()]
    locations = gpd.GeoSeries.from_xy(teams["longitude"], teams["latitude"], crs=4326)
    locations = locations.to_crs(locations.estimate_utm_crs())
    assert min(locations.drop(team).distance(locations[team]).min() for team in range(10)) > 990


def test_team_message_is_the_commoner_verdict_at_its_stop(engine, get_rate_repository):
    rows = [("Ribeira", "incorrect", 30), ("Ribeira", "none", 10), ("São Brás", "none", 20), ("São Brás", "mask", 900)]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["region", "verdict", "n"]))
    allocation = allocate_teams(get_rate_repository(), Selection(), 5)[["stop", "reach", "message"]]
    assert allocation.to_numpy().tolist() == [["Ribeira stop", 40, "incorrect"], ["São Brás stop", 20, "none"]]


def test_weak_low_coverage_and_incomplete_rows_are_flagged(engine, get_rate_repository):
    rows = [(0, "mask", 1000), (7, "mask", 500), (7, "no_face", 400), (14, "mask", 12)]
    factories.store_counts(
        engine, [{"day": START + timedelta(offset), "verdict": verdict, "n": n} for offset, verdict, n in rows]
    )
    assert get_rate_repository().get_rates(Selection(), "day")["caution"].tolist() == [
        "",
        "low_coverage",
        "weak incomplete",
    ]


@pytest.mark.parametrize(
    ("rows", "expected_offset"),
    [
        ([(0, 6, 20), (1, 0, 1)], 0),  # one passenger after midnight
        ([(0, 6, 1000), (1, 1, 80)], 0),  # night buses
        ([(0, 6, 1000), (1, 0, 5), (2, 14, 1)], 0),  # and a wrong clock
        ([(0, 6, 1000), (1, 9, 50), (2, 0, 1)], 1),  # a strike day is still a day
        ([(0, 1, 100), (1, 1, 90)], 1),  # a city with only night buses
        ([(0, 0, 1)], 0),
    ],
)
def test_latest_day_ignores_spillover(engine, get_rate_repository, rows, expected_offset):
    counts = [{"day": START + timedelta(offset), "hour": hour, "n": count} for offset, hour, count in rows]
    factories.store_counts(engine, pd.DataFrame(counts).assign(verdict="mask"))
    metadata = get_rate_repository().city_metadata
    assert metadata.latest_day == START + timedelta(expected_offset)
    assert metadata.select_latest_day(metadata.boundary_version_by_day) == metadata.latest_day


def test_city_without_events_has_no_latest_day(get_rate_repository):
    assert get_rate_repository().city_metadata.latest_day is None


def test_doubling_from_three_percent_raises_an_alert_and_changes_colour_class(engine, get_rate_repository):
    rates = [0.03] * 14 + [0.06]
    rows = [
        {"day": START + timedelta(offset), "verdict": verdict, "n": round(20_000 * share)}
        for offset, rate in enumerate(rates)
        for verdict, share in (("mask", rate), ("none", 1 - rate))
    ]
    factories.store_counts(engine, rows)
    repository = get_rate_repository()
    (alert,) = collect_alerts(repository)
    assert alert.subject == "maskmap: mask wearing rose on 2020-03-16"
    corrected_rates = repository.get_rates(Selection(), "day")["corrected"]
    assert f"City: {corrected_rates.iloc[-1]:.1%}" in alert.text
    classes = np.digitize(corrected_rates, repository.get_colour_breaks().rate)
    assert classes[-1] - classes[0] >= 5
