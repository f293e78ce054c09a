"""Importing groups of lines."""

import pytest

from db.repositories import line_groups
from etl.city.city_loader import load_city
from etl.city.line_groups import read_line_groups
from etl.errors import InputError


def write_groups(directory, text):
    path = directory / "groups.csv"
    path.write_text(text)
    return path


def test_each_import_replaces_the_groups_unless_it_fails(engine, tmp_path, caplog):
    def import_groups(text):
        load_city(engine, None, None, groups=read_line_groups(write_groups(tmp_path, text)))

    def fetch_groups():
        with engine.connect() as connection:
            return sorted(map(tuple, line_groups.fetch_line_groups(connection).to_numpy()))

    import_groups("Corredores\nLinha;Grupo\n116;Orla  Atlântica\n\n0116;BRT\nr2;orla atlantica\n116.0;brt\n999;BRT\n")
    expected = [("0116", "BRT"), ("0116", "Orla Atlântica"), ("<b>x", "Orla Atlântica")]
    assert fetch_groups() == expected
    assert "'999'" in caplog.text
    with pytest.raises(InputError, match="names no line of this city"):
        import_groups("line,group\n999,BRT\n")
    load_city(engine, None, None)
    assert fetch_groups() == expected
    import_groups("line,group\n")
    assert fetch_groups() == []


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("line,depot\n1,A\n", "needs a header"),
        ("line,group\n1,A\n2,\n", "row 3: group is blank"),
        ("line,group\n,A\n", "row 2: line is blank"),
        ("line,group\n1,A,B\n", "row 2: it has more fields"),
        (f"line,group\n1,{'A' * 81}\n", "at most 80"),
    ],
)
def test_invalid_file_is_refused_with_its_row(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_line_groups(write_groups(tmp_path, text))
