"""A viewer cannot recover one passenger's verdict by subtracting two downloads."""

import io
from datetime import timedelta

import httpx
import numpy as np
import pandas as pd
import pytest

from db.access import users
from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import get_database_url

CELL_COLUMNS = ["hour", "line", "region"]
COUNT_COLUMNS = ["events", "judged", "mask", "incorrect", "none"]
LAST_DAY = factories.DAY + timedelta(1)


def generate_events():
    """Return a day with 30 to 200 passengers in each of 216 cells, and the next day, with one in each."""
    rng = np.random.default_rng(0)
    levels = [range(24), list(factories.LINES), list(factories.REGION_LONGITUDES)]
    cells = pd.MultiIndex.from_product(levels, names=CELL_COLUMNS).to_frame(index=False)
    first_day = pd.concat(
        cells.assign(day=factories.DAY, verdict=verdict, n=rng.integers(15, 100, len(cells)))
        for verdict in ("mask", "none")
    )
    verdicts = rng.permutation(["mask", "none"] * (len(cells) // 2))
    return first_day, cells.assign(day=LAST_DAY, verdict=verdicts, n=1)


@pytest.fixture(scope="module")
def download_counts(create_database, tmp_path_factory):
    """Return a function that downloads the cells of a date range as a role."""
    with create_database() as engine:
        factories.load_test_city(engine)
        factories.store_counts(engine, pd.concat(generate_events(), ignore_index=True))
        tokens = {}
        with engine.begin() as connection:
            connection.exec_driver_sql("UPDATE access SET noise_key = sha256('fixed for the test')")
            for role in ("viewer", "analyst"):
                users.add_user(connection, users.User(role, role), "correct horse battery")
                tokens[role] = users.create_token(connection, role)
        maskmap = CommandRunner(tmp_path_factory.mktemp("home"), database_url=get_database_url(engine))
        with maskmap.run_server("serve") as url:

            def download_table(role, first_day, last_day):
                parameters = {"by": ",".join(CELL_COLUMNS), "from": str(first_day), "to": str(last_day)}
                headers = {"Authorization": f"Bearer {tokens[role]}"}
                response = httpx.get(f"{url}/api/counts.csv", params=parameters, headers=headers, timeout=60)
                table = pd.read_csv(io.StringIO(response.raise_for_status().text), dtype={"line": str})
                table["line"] = table["line"].str.removeprefix("'")  # the escape of a spreadsheet formula
                return table.set_index(CELL_COLUMNS)

            yield download_table


@pytest.mark.parametrize(("role", "min_accuracy", "max_accuracy"), [("analyst", 1, 1), ("viewer", 0.4, 0.67)])
def test_accuracy_of_subtracting_two_date_ranges(download_counts, role, min_accuracy, max_accuracy):
    expected_verdicts = generate_events()[1].set_index(CELL_COLUMNS)["verdict"]
    both_days = download_counts(role, factories.DAY, LAST_DAY)
    first_day = download_counts(role, factories.DAY, factories.DAY)
    difference = both_days[["mask", "none"]] - first_day[["mask", "none"]]
    guesses = difference.idxmax(axis=1).loc[expected_verdicts.index]
    assert min_accuracy <= (guesses == expected_verdicts).mean() <= max_accuracy


def test_viewer_gets_no_counts_for_withheld_rows(download_counts):
    table = download_counts("viewer", LAST_DAY, LAST_DAY)
    withheld_rows = table[table["status"] == "too_few"]
    assert len(withheld_rows) > 200
    assert withheld_rows[COUNT_COLUMNS].isna().all(axis=None)


def test_viewer_rates_follow_from_noisy_counts_that_are_equal_for_equivalent_selections(download_counts):
    table = download_counts("viewer", factories.DAY, factories.DAY)
    assert table["rate"].to_numpy() == pytest.approx(table["mask"] / table["judged"], abs=1e-4)
    wider_range = download_counts("viewer", factories.DAY - timedelta(7), factories.DAY)
    pd.testing.assert_frame_equal(wider_range[COUNT_COLUMNS], table[COUNT_COLUMNS])
