"""A viewer who averages many subtractions of selections does little better than guessing a passenger's verdict."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from analysis.rate_repository import RateRepository, RateRepositoryProvider
from core.selection import Selection
from db.backups import restore_backup, write_backup
from db.schema.city import LINES
from db.schema.counts import PERTURBED_TABLES
from tests.fixtures import factories

DAYS = [factories.DAY + timedelta(offset) for offset in range(14)]
LINE_NAMES = [f"L{number:02d}" for number in range(20)]
REGIONS = list(factories.REGION_LONGITUDES)
HOURS = list(range(5, 12))
TARGET_HOUR = 8
MASK_RATE = 0.7  # of the passengers who are not targets
MAX_RANGE_LENGTH = 5
# For each axis: its values, the selection of a range of them, and the groupings that then identify a target.
AXES = {
    "day": (DAYS, lambda days: Selection(days[0], days[-1]), ["line", "region"]),
    "weekday": (range(1, 8), lambda weekdays: Selection(weekdays=tuple(weekdays)), ["week", "line", "region"]),
    "line": (LINE_NAMES, lambda lines: Selection(lines=tuple(lines)), ["day", "region"]),
    "region": (REGIONS, lambda regions: Selection(regions=tuple(regions)), ["day", "line"]),
    "hour": (HOURS, lambda hours: Selection(hours=(hours[0], hours[-1])), ["day", "line", "region"]),
}


def generate_targets():
    """Return the only passenger of TARGET_HOUR for each day, line and region. Some are alone for the whole day."""
    rng = np.random.default_rng(0)
    levels = [DAYS, LINE_NAMES, REGIONS]
    targets = pd.MultiIndex.from_product(levels, names=["day", "line", "region"]).to_frame(index=False)
    verdicts = rng.choice(["mask", "none"], len(targets))
    return targets.assign(hour=TARGET_HOUR, verdict=verdicts, n=1, is_alone=rng.random(len(targets)) < 0.4)


def generate_other_passengers(targets):
    rng = np.random.default_rng(1)
    hours = pd.DataFrame({"hour": [hour for hour in HOURS if hour != TARGET_HOUR]})
    cells = targets.loc[~targets["is_alone"], ["day", "line", "region"]].merge(hours, how="cross")
    rates = {"mask": MASK_RATE, "none": 1 - MASK_RATE}
    return pd.concat(cells.assign(verdict=name, n=rng.poisson(40 * rate, len(cells))) for name, rate in rates.items())


@pytest.fixture(scope="module")
def provider(create_database):
    with create_database() as engine:
        factories.load_test_city(engine)
        with engine.begin() as connection:
            connection.exec_driver_sql("UPDATE access SET noise_key = sha256('fixed for the test')")
            connection.execute(
                LINES.insert(), [{"name": name, "long_name": "", "route_ids": []} for name in LINE_NAMES]
            )
        targets = generate_targets()
        events = pd.concat([targets.drop(columns="is_alone"), generate_other_passengers(targets)], ignore_index=True)
        factories.store_counts(engine, events)
        yield RateRepositoryProvider(engine, 10)


def measure_accuracy(repository, axis):
    """Average each target's effect on `mask - none` over the ranges of `axis` that it extends, and guess by sign."""
    values, select_range, by = AXES[axis]
    margins = {}
    for start in range(len(values)):
        for stop in range(start + 1, min(start + MAX_RANGE_LENGTH, len(values)) + 1):
            table = repository.get_rates(select_range(values[start:stop]), *by).set_index(by)
            margins[start, stop] = (table["mask"] - table["none"]).astype(float)

    targets = generate_targets()
    targets = targets[targets["is_alone"] == (axis != "hour")]
    weekdays = pd.to_datetime(targets["day"]).dt.day_of_week
    weeks = pd.to_datetime(targets["day"]) - pd.to_timedelta(weekdays, "D")
    labels = targets.assign(day=targets["day"].map(str), week=weeks.dt.strftime("%Y-%m-%d"))
    targets = targets.assign(weekday=weekdays + 1).set_index(pd.MultiIndex.from_frame(labels[by]))
    outcomes = []
    for index, value in enumerate(values):
        differences = [
            margins[start, stop] - margins[start, index] for start, stop in margins if start < index == stop - 1
        ]
        differences += [
            margins[start, stop] - margins[index + 1, stop] for start, stop in margins if start == index < stop - 1
        ]
        verdicts = targets.loc[targets[axis] == value, "verdict"]
        means = pd.concat(differences, axis=1).mean(axis=1).reindex(verdicts.index)
        outcomes += ((means > 0) == (verdicts == "mask"))[means.notna()].tolist()
    assert len(outcomes) > 250
    return np.mean(outcomes)


@pytest.mark.parametrize("axis", AXES)
def test_averaged_subtraction_does_little_better_than_guessing(provider, axis):
    assert measure_accuracy(provider.get_current(perturbed=True), axis) < 0.64


def test_averaged_subtraction_removes_noise_that_is_not_stored(provider):
    repository = RateRepository(provider.engine, provider.get_current().city_metadata, 10, noise_key=bytes(32))
    assert measure_accuracy(repository, "day") > 0.66


def test_viewer_intervals_cover_the_true_rate_and_no_change_is_found(provider):
    viewer_repository = provider.get_current(perturbed=True)
    rates = viewer_repository.get_rates(Selection(), "day", "line", "region").dropna(subset="rate")
    is_covered = (rates["rate_low"] <= MASK_RATE) & (rates["rate_high"] >= MASK_RATE)
    assert is_covered.mean() == pytest.approx(0.95, abs=0.025)

    weeks = Selection(DAYS[0], DAYS[6]), Selection(DAYS[7], DAYS[13])
    changes = viewer_repository.get_changes(*weeks, "line", "region").dropna(subset="change")
    assert len(changes) > 40
    assert ((changes["change_low"] > 0) | (changes["change_high"] < 0)).mean() < 0.12


def test_restored_backup_has_the_same_noise(provider, empty_engine, tmp_path):
    stream = io.BytesIO()
    write_backup(provider.engine, stream)
    (tmp_path / "backup.zip").write_bytes(stream.getvalue())
    restore_backup(empty_engine, tmp_path / "backup.zip")
    with provider.engine.connect() as source, empty_engine.connect() as target:
        for table in PERTURBED_TABLES:
            expected_rows = sorted(source.execute(table.select().with_only_columns(table.c.day, table.c.tally)))
            assert expected_rows
            assert sorted(target.execute(table.select().with_only_columns(table.c.day, table.c.tally))) == expected_rows
