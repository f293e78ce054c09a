"""Numbers and periods in tables from other institutions."""

from datetime import date, datetime

import pandas as pd
import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from etl.errors import InputError
from etl.imports.number_parsing import parse_with_decimal_mark
from etl.imports.series import read_series


@pytest.fixture
def read_text(tmp_path):
    def write_and_read_series(content, decimal_mark=None):
        (path := tmp_path / "series.csv").write_text(content)
        return read_series(path, None, decimal_mark)

    return write_and_read_series


@given(st.lists(st.decimals(-(10**9), 10**9, places=3), min_size=1), st.sampled_from([("pt_BR", ","), ("en_US", ".")]))
def test_localised_numbers_are_parsed_to_their_values(numbers, convention):
    locale, decimal_mark = convention
    texts = pd.Series([format_decimal(number, locale=locale) for number in numbers])
    assert parse_with_decimal_mark(texts, decimal_mark).tolist() == pytest.approx(list(map(float, numbers)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1.234", "R$ 2.500,75"), [1234, 2500.75]),
        (("1.234", "0.5"), [1.234, 0.5]),
        (("1,234", "1,234,567"), [1234, 1234567]),
        (("12,5%", "1 234"), [12.5, 1234]),
        (("...", "7"), [7]),
    ],
)
def test_decimal_mark_is_inferred_from_the_whole_file(read_text, cells, expected):
    parsed = read_text("date;cases\n2020-07-06;{}\n2020-07-13;{}\n".format(*cells))
    assert parsed.rows["value"].tolist() == expected


def test_ambiguous_number_needs_the_option(read_text):
    content = "week;cases\n2020-07-06;987\n2020-07-13;1.234\n"
    with pytest.raises(InputError, match=r"row 3: .*'1.234'. Add --decimal"):
        read_text(content)
    assert read_text(content, ",").rows["value"].tolist() == [987, 1234]


@pytest.mark.parametrize(
    ("column", "texts", "expected_first_period"),
    [
        ("Data", ("05/07/2020", "19/07/2020"), (date(2020, 7, 5), date(2020, 7, 11))),
        ("date", ("2020-07-05", "2020-07-06"), (date(2020, 7, 5), date(2020, 7, 5))),
        ("Week ending", ("2020-07-11", "2020-07-18"), (date(2020, 7, 5), date(2020, 7, 11))),
        ("week", ("2020-W29", "2020-W30"), (date(2020, 7, 13), date(2020, 7, 19))),
        ("Mês", ("02/2020", "03/2020"), (date(2020, 2, 1), date(2020, 2, 29))),
        ("day", ("44025", "44026"), (date(2020, 7, 13), date(2020, 7, 13))),
    ],
)
def test_periods_follow_from_the_column_and_its_dates(read_text, column, texts, expected_first_period):
    parsed = read_text(f"Boletim\n\n{column},Óbitos\n{texts[0]},1\n{texts[1]},2\nTotal,3\nFonte: SMS 2020\n")
    assert parsed.rows[["name", "value"]].to_numpy().tolist() == [["obitos", 1], ["obitos", 2]]
    assert tuple(parsed.rows.iloc[0][["first_day", "last_day"]]) == expected_first_period


def test_workbook_dates_and_numbers_are_read(tmp_path):
    table = pd.DataFrame({"week": [datetime(2020, 7, 6), datetime(2020, 7, 13)], "r": [1.234, 2]})
    table.to_excel(path := tmp_path / "series.xlsx", index=False)
    rows = read_series(path, None, None).rows
    assert rows[["first_day", "value"]].to_numpy().tolist() == [[date(2020, 7, 6), 1.234], [date(2020, 7, 13), 2]]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("week,cases\n", "no column of numbers"),
        ("when,cases\n2020-07-06,1", "needs a header"),
        ("week,cases\n202029,1", "row 2: week is not a date"),
        ("week,cases\n2020-07-06,1\n2020-07-06,2", "row 3: its week is repeated"),
        ("week,cases\n2020-07-06,1,5", "row 2: it has more fields"),
        ("week,cases\n2020-07-06,1\n2020-07-13,2\n2020-07-20,<5", "row 4: cases is not a number"),
        ("week,cases\n05/07/2020,1", "cannot tell the day from the month"),
    ],
)
def test_invalid_series_is_refused(read_text, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_text(content)
