"""Erased events leave the rows, the counts and the audits, and no run loads them again."""

from datetime import datetime

import numpy as np
import pytest
from sqlalchemy import text

from db.access import access_log
from db.aggregates.revisions import fetch_revisions
from db.repositories import audits
from etl.audit.audit_sampling import draw_audit_sample
from etl.errors import InputError
from etl.maintenance.erasure import EventFilter, erase_events, find_events
from etl.parsing.input_options import InputOptions
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days
from tests.integration.etl.test_pipeline import get_totals

CAPTURES = build_captures(["mask", "none", "no_face"], event=[1, 2, 1], vehicle=["7", "7", "8"])


@pytest.fixture
def erase(engine, load_delivery, tmp_path):
    """Run CAPTURES as the delivery `a`, and return a function that erases from it."""
    load_delivery("a", CAPTURES)

    def erase_matching(*arguments, **options):
        matches = find_events(engine, tmp_path / "a", InputOptions(), EventFilter(*arguments, **options))
        return erase_events(engine, matches, tmp_path / "audits")

    return erase_matching


def test_command_erases_from_every_delivery_and_survives_reruns(
    engine, load_delivery, get_rate_repository, create_runner, tmp_path
):
    maskmap = create_runner(engine)
    load_delivery("a", CAPTURES)
    load_delivery("overlapping", CAPTURES[1:])
    arguments = ("erase", tmp_path / "a", "--vehicle", "007", "--from", "2020-07-13 06:00:01")
    assert "photos/none.jpg" in maskmap(*arguments, "--dry-run")
    assert get_totals(get_rate_repository) == [[3, 2]]
    maskmap(*arguments)
    assert get_totals(get_rate_repository) == [[2, 1]]
    assert load_delivery("a", reclassify=True).erased_count == 1
    assert "1 erased" in str(load_delivery("resent", CAPTURES[::-1]))
    assert get_totals(get_rate_repository) == [[2, 1]]
    with engine.connect() as connection:
        assert [entry.detail for entry in access_log.fetch_entries(connection)] == ["1 events"]


@pytest.mark.parametrize(
    ("event_filter", "expected_message"),
    [
        ({"event_ids": ["1"]}, "Several events .* have the id '1'"),
        ({"event_ids": ["2", "9"]}, "has the id '9'"),
        ({"vehicle": "8", "end_time": datetime(2020, 7, 13, 6, 0, 1)}, "No event"),
    ],
)
def test_ambiguous_or_unmatched_filter_erases_nothing(erase, get_rate_repository, event_filter, expected_message):
    with pytest.raises(InputError, match=expected_message):
        erase(**event_filter)
    assert get_totals(get_rate_repository) == [[3, 2]]


def test_erasure_during_a_run_is_not_published(engine, erase, load_delivery, get_rate_repository, tmp_path):
    def erase_before_staging(*_):
        erase_events(engine, find_events(engine, tmp_path / "b", InputOptions(), EventFilter(["50"])), tmp_path)

    load_delivery("b", build_captures(["mask"] * 2, 50), progress=erase_before_staging)
    assert get_totals(get_rate_repository) == [[4, 3]]


def test_erasure_removes_audit_item_and_its_photos(engine, erase, tmp_path):
    draw_audit_sample(engine, tmp_path / "a", InputOptions(), 3, tmp_path / "audits", np.random.default_rng(0))
    assert erase(["2"]).audit_item_count == 1
    with engine.connect() as connection:
        items = dict(connection.execute(text("SELECT verdict, number FROM audit_items")).all())
    assert items.keys() == {"mask", "no_face"}
    assert {path.name for path in tmp_path.glob("audits/*/*")} == {f"{number}-0.jpg" for number in items.values()}


def test_erasure_closes_an_audit_whose_items_have_no_links(engine, erase, tmp_path):
    draw_audit_sample(engine, tmp_path / "a", InputOptions(), 3, tmp_path / "audits", np.random.default_rng(0))
    with engine.begin() as connection:
        connection.execute(text("DELETE FROM audit_events"))
    erase(["2"])
    with engine.connect() as connection:
        assert audits.get_open_audit_id(connection) is None
    assert list(tmp_path.glob("audits/*")) == []


def test_erased_event_of_a_sealed_day_leaves_the_counts_on_replacement(
    engine, erase, load_delivery, get_rate_repository
):
    seal_old_days(engine, 0)
    assert erase(["2"]).sealed_days == [DAY]
    assert get_totals(get_rate_repository) == [[3, 2]]
    load_delivery("a", replaced_days=[DAY], force=True)
    assert get_totals(get_rate_repository) == [[2, 1]]


@pytest.mark.parametrize("is_sealed", [False, True])
def test_revision_log_keeps_no_mask_total_that_includes_an_erased_event(engine, erase, load_delivery, is_sealed):
    if is_sealed:
        seal_old_days(engine, 0)
    erase(["2"])
    if is_sealed:
        load_delivery("a", replaced_days=[DAY], force=True)
    load_delivery("late", build_captures(["mask"], 10))
    with engine.connect() as connection:
        totals = fetch_revisions(connection)[["mask_before", "mask_after"]]
    assert totals.to_numpy(object, na_value=None).tolist() == [[1, 2], [None, 1], [None, None]]
