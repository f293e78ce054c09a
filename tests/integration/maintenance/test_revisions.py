"""The revision log records each change to the published counts."""

from core.date_range import DateRange
from db.aggregates.revisions import fetch_revisions
from db.repositories import city, days, exclusion_requests
from etl.maintenance.camera_exclusion import apply_exclusion_requests
from etl.maintenance.retraction import retract_delivery
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days


def test_log_has_reason_actor_and_totals_of_each_change(engine, load_delivery, tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "operator")
    load_delivery("first", build_captures(["mask", "none", "no_face"], vehicle=["7", "8", "8"]))
    load_delivery("first")  # changes nothing
    load_delivery("late", build_captures(["mask"] * 2, 10))
    with engine.begin() as connection:
        for vehicle in ("8", "unknown"):
            exclusion_requests.add_request(
                connection, vehicle, DateRange(DAY, DAY), "lens", undo=False, requested_by="analyst"
            )
    apply_exclusion_requests(engine)
    retract_delivery(engine, tmp_path / "late", undo=False)

    with engine.connect() as connection:
        revisions = fetch_revisions(connection)
        assert fetch_revisions(connection, first_loads=False)["revision"].tolist() == [4, 3, 2]
        assert city.fetch_city(connection).revision == 4
        assert exclusion_requests.fetch_recent_requests(connection)["is_failed"].tolist() == [True, False]
    columns = ["reason", "detail", "actor", "events_before", "events_after", "judged_after", "mask_after", "rate_after"]
    assert revisions[columns].to_numpy().tolist() == [
        ["retraction", str(tmp_path / "late"), "operator", 3, 1, 1, 1, 1],
        ["exclusion", "vehicle 8: lens", "analyst", 5, 3, 3, 3, 1],
        ["delivery", str(tmp_path / "late"), "operator", 3, 5, 4, 3, 0.75],
        ["delivery", str(tmp_path / "first"), "operator", 0, 3, 2, 1, 0.5],
    ]


def test_day_is_provisional_until_sealed_and_has_its_model_id(engine, load_delivery, executor):
    load_delivery("monday", build_captures(["mask"]))
    seal_old_days(engine, 0)
    load_delivery("tuesday", build_captures(["mask"], time="2020-07-14 06:00"))
    with engine.connect() as connection:
        table = days.fetch_days(connection)[["provisional", "revision", "model_id"]]
    assert table.to_numpy().tolist() == [[False, 1, executor.model_id], [True, 2, executor.model_id]]
