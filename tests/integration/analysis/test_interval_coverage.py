"""The coverage of intervals when passengers share vehicles, from the stored counts to the table."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from analysis.rate_repository import RateRepositoryProvider
from analysis.statistics.confusion_prior import AUDITED_VERDICTS
from analysis.statistics.error_models import ErrorModel
from analysis.statistics.misclassification_correction import correct_counts
from core.selection import Selection
from tests.fixtures import factories
from tests.fixtures.simulated_model import CONFUSION_MATRIX, compute_raw_rate, compute_verdict_shares

TRUE_RATE, DAY_COUNT, VEHICLES_PER_LINE = 0.8, 40, 8


def simulate_city(create_database, get_hours, passenger_range):
    """Each vehicle has its own rate each day. `get_hours` gives the hours at which a vehicle, by index, calls."""
    rng = np.random.default_rng(0)
    rows = []
    for offset in range(DAY_COUNT):
        for line, regions in factories.LINES.items():
            for index in range(VEHICLES_PER_LINE):
                verdict_shares = compute_verdict_shares(rng.beta(32, 8))
                cell = (date(2020, 1, 1) + timedelta(offset), line, f"{line}{index}")
                for region in regions:
                    for hour in get_hours(index):
                        counts = rng.multinomial(rng.integers(*passenger_range), verdict_shares)
                        rows.append((*cell, region, hour, *counts))
    keys = ["day", "line", "vehicle", "region", "hour"]
    table = pd.DataFrame(rows, columns=[*keys, *AUDITED_VERDICTS]).melt(keys, var_name="verdict", value_name="n")
    with create_database() as engine:
        factories.load_test_city(engine)
        factories.store_counts(engine, table)
        yield RateRepositoryProvider(engine, 10).get_current()


@pytest.fixture(scope="module")
def mixed_repository(create_database):
    """Every vehicle calls at its stops in every one of four hours."""
    yield from simulate_city(create_database, lambda _: (6, 9, 12, 17), (10, 60))


@pytest.fixture(scope="module")
def timetabled_repository(create_database):
    """In any hour, a line's passengers at a stop all board one vehicle."""
    yield from simulate_city(create_database, lambda index: (6 + index,), (20, 120))


def compute_coverage(lower_bounds, upper_bounds, expected):
    return np.mean((lower_bounds <= expected) & (expected <= upper_bounds))


def test_raw_intervals_cover_with_clustered_vehicles(mixed_repository):
    groupings = [("line",), ("line", "region"), ("line", "hour"), ("region",), ("stop", "hour")]
    table = pd.concat(mixed_repository.get_rates(Selection(), "day", *by) for by in groupings)
    assert 0.93 <= compute_coverage(table["rate_low"], table["rate_high"], compute_raw_rate(TRUE_RATE)) <= 0.97
    naive_bounds = proportion_confint(table["mask"].astype(int), table["judged"], method="wilson")
    assert compute_coverage(*naive_bounds, compute_raw_rate(TRUE_RATE)) < 0.88


@pytest.mark.parametrize("by", [("stop", "hour"), ("line", "hour"), ("line", "stop", "hour")])
def test_hourly_intervals_cover_when_passengers_share_one_vehicle(timetabled_repository, by):
    table = timetabled_repository.get_rates(Selection(), "day", *by)
    assert 0.93 <= compute_coverage(table["rate_low"], table["rate_high"], compute_raw_rate(TRUE_RATE)) <= 0.97


@pytest.mark.parametrize("passenger_count", [30, 300, 30_000])
def test_corrected_intervals_cover_for_a_known_confusion_matrix(passenger_count):
    counts = np.random.default_rng(0).multinomial(passenger_count, compute_verdict_shares(TRUE_RATE), 3000)[:, :3]
    response = CONFUSION_MATRIX[:3, :3] + CONFUSION_MATRIX[3, :3] * 0.03 / 0.97
    corrected = correct_counts(counts[:, None], [ErrorModel(response, np.zeros((3, 3, 1)))], counts.sum(axis=1))
    _, lower_bounds, upper_bounds = corrected.compute_intervals()
    assert 0.93 <= compute_coverage(lower_bounds[:, 0], upper_bounds[:, 0], TRUE_RATE) <= 0.97
