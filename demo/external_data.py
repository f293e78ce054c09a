"""Simulate a city's imports: an attribute of the regions, a weekly series and an earlier system's counts."""

from datetime import date, timedelta

import geopandas as gpd
import numpy as np
import pandas as pd
from sqlalchemy import Connection

from core.date_range import DateRange
from db.repositories.imports import ImportKind, save_import
from demo.passengers import DECREE_DAY, LAST_DAY

SOURCE = "simulated"
EARLIER_SYSTEM_DAY_COUNT = 21
EPIDEMIC_PEAK_DAY = date(2020, 5, 28)


def _simulate_income(regions: gpd.GeoDataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return incomes that fall towards the north-west, as the simulated compliance does."""
    northwest_ranks = regions.geometry.map(lambda polygon: polygon.centroid.y - polygon.centroid.x).rank(pct=True)
    incomes = np.round(rng.lognormal(7.9 - 1.5 * northwest_ranks, 0.3), -1)
    table = pd.DataFrame({"name": "Income per head (simulated)", "region": regions["name"], "value": incomes})
    return table.drop_duplicates("region")


def _simulate_admissions(first_day: date, rng: np.random.Generator) -> pd.DataFrame:
    """Return one wave of admissions, by epidemiological week: Sunday to Saturday."""
    saturdays = [day for day in DateRange(first_day, LAST_DAY) if day.isoweekday() == 6]
    days_from_peak = np.array([(day - EPIDEMIC_PEAK_DAY).days for day in saturdays])
    columns = {
        "name": "Weekly hospital admissions (simulated)",
        "first_day": [day - timedelta(days=6) for day in saturdays],
        "last_day": saturdays,
        "value": rng.poisson(5 + 400 * np.exp(-0.5 * (days_from_peak / 30) ** 2)),
    }
    return pd.DataFrame(columns)


def _simulate_earlier_counts(days: DateRange, lines: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.MultiIndex.from_product([list(days), lines], names=["day", "line"]).to_frame(index=False)
    rates = np.interp([(day - DECREE_DAY).days for day in table["day"]], [-55, -30, 0, 7], [0.08, 0.18, 0.4, 0.8])
    judged_counts = rng.poisson(40, len(table))
    return table.assign(name="Pilot (simulated)", judged=judged_counts, mask=rng.binomial(judged_counts, rates))


def store_external_data(connection: Connection, regions: gpd.GeoDataFrame, lines: pd.Series, first_day: date) -> None:
    """Store one import of each kind. The earlier system ends on the day before `first_day`."""
    rng = np.random.default_rng(2021)
    earlier_days = DateRange.ending_on(first_day - timedelta(days=1), EARLIER_SYSTEM_DAY_COUNT)
    save_import(connection, ImportKind.REGIONS, SOURCE, _simulate_income(regions, rng))
    save_import(connection, ImportKind.SERIES, SOURCE, _simulate_admissions(earlier_days.start, rng))
    save_import(connection, ImportKind.COUNTS, SOURCE, _simulate_earlier_counts(earlier_days, lines, rng))
