"""Imported boardings, and the weights that they give to lines."""

import csv
from datetime import timedelta

import pandas as pd
import pytest

from core.selection import Selection
from db.repositories.line_service import fetch_boardings
from etl.city.boardings import import_boardings, read_boardings
from etl.errors import InputError
from tests.fixtures import factories

NEXT_DAY = factories.DAY + timedelta(1)


def store_day(engine, day, mask_counts, judged_counts):
    rows = [
        (day, line, line, verdict, count)
        for line, mask_count, judged_count in zip(("0116", "<b>x"), mask_counts, judged_counts, strict=True)
        for verdict, count in (("mask", mask_count), ("none", judged_count - mask_count))
    ]
    factories.store_counts(engine, pd.DataFrame(rows, columns=["day", "line", "vehicle", "verdict", "n"]))


def test_boardings_weight_rates_changes_and_trends(engine, get_rate_repository, create_runner, tmp_path):
    """The lines carry equally many passengers, but the cameras see nine times as many on the first."""
    store_day(engine, factories.DAY, (7200, 200), (9000, 1000))
    store_day(engine, NEXT_DAY, (7200, 400), (9000, 1000))
    (path := tmp_path / "boardings.csv").write_text("line,boardings\n116,20000\n<b>x,20000\n=1+1,10000\n999,5\n")
    maskmap = create_runner(engine)
    assert "3 lines.\nSkipped 1 lines" in maskmap("boardings", path)

    repository, before, after = get_rate_repository(), Selection(end_date=factories.DAY), Selection(NEXT_DAY)
    expected_rate = repository.get_rates(before, "line")["corrected"].mean()
    row = repository.get_rates(before).iloc[0]
    assert (row["rate"], row["represented"]) == (0.74, 0.8)
    assert row["corrected"] == pytest.approx(expected_rate, abs=0.005)
    assert repository.get_trend(Selection(), 1)["corrected"][0] == pytest.approx(expected_rate, abs=0.005)
    assert repository.get_changes(before, after)["change"][0] == pytest.approx(0.1)
    assert repository.get_missing_lines(after)["line"].tolist() == ["=1+1"]

    maskmap("boardings", "--clear")
    assert get_rate_repository().get_changes(before, after)["change"][0] == pytest.approx(0.02)


def test_salvador_boardings_are_read_whole(shared_directory):
    path = shared_directory / "cities/salvador/line_boardings.csv"
    with path.open() as file:
        rows = list(csv.DictReader(file))
    expected = [[row["route_short_name"], row["day_type"], float(row["boardings_per_day"])] for row in rows]
    assert read_boardings(path).to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("line,passengers\n0116,5", "the columns line and boardings"),
        ("line;boardings\n0116;1.610", "thousands separator"),
        ("line,boardings\n0116,-5", "must be a number"),
        ("line,boardings,day_type\n0116,5,holiday", "weekday, saturday, sunday"),
        ("line,boardings\n0116,5\n116,6", "different boardings for line 0116"),
        ("line,boardings\n999,5", "no line of this city"),
    ],
)
def test_invalid_file_is_refused_and_stored_boardings_stay(engine, tmp_path, content, expected_message):
    path = tmp_path / "boardings.csv"
    with engine.begin() as connection:
        path.write_text("Annual report\nLine;Day Type;Boardings\n\n0116;Sunday;12,5\n")
        import_boardings(connection, path)
        path.write_text(content)
        with pytest.raises(InputError, match=expected_message):
            import_boardings(connection, path)
        assert fetch_boardings(connection)[["day_type", "boardings"]].to_numpy().tolist() == [["sunday", 12.5]]


def test_import_without_a_city_names_the_cause(empty_engine, tmp_path):
    (path := tmp_path / "boardings.csv").write_text("line,boardings\n0116,5\n")
    with empty_engine.begin() as connection, pytest.raises(InputError, match="maskmap city"):
        import_boardings(connection, path)
