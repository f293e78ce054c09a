"""Unusual camera profiles are stored, and a camera that is not classifiable is excluded."""

import shutil
from datetime import timedelta
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from cli.alerting import describe_losses
from core.date_range import DateRange
from db.repositories import cameras
from etl.audit.audit_sampling import draw_audit_sample
from etl.executors.camera_profiling import profile_cameras
from etl.maintenance.camera_exclusion import exclude_camera
from etl.maintenance.retraction import retract_delivery
from etl.parsing.input_options import InputOptions
from inference.cascade.camera_profile import CameraProfile
from tests.fixtures.cameras import LABELS, render_camera_photos
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days
from tests.integration.etl.test_pipeline import get_totals

ONE_DAY = DateRange(DAY, DAY)
CAPTURES = build_captures(["mask", "none", "none", "missing"], vehicle=["8", "007", "007", "007"])


@pytest.fixture
def load_faulty_delivery(load_delivery, monkeypatch):
    """Like `load_delivery`, but the profile of vehicle 7 is not classifiable."""

    def profile_with_fault(*arguments):
        fleet = profile_cameras(*arguments)
        fleet.table.loc[fleet.table["vehicle"] == "7", "profile"] = CameraProfile(is_classifiable=False)
        return fleet

    def load_with_fault(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("etl.classification.profile_cameras", profile_with_fault)
            return load_delivery(*arguments)

    return load_with_fault


def fetch_exclusions(engine, *columns):
    with engine.connect() as connection:
        return cameras.fetch_exclusions(connection)[list(columns)].to_numpy().tolist()


def test_rotated_camera_is_stored_counted_and_audited_upright(engine, load_delivery, get_rate_repository, tmp_path):
    (tmp_path / "a").mkdir()
    for index, content in enumerate(render_camera_photos("inverted")):
        (tmp_path / f"a/{index}.jpg").write_bytes(content)
    summary = load_delivery("a", build_captures(LABELS, photo=[f"{index}.jpg" for index in range(len(LABELS))]))
    assert "1 with an unusual profile" in str(summary)
    assert get_totals(get_rate_repository) == [[18, 18]]
    with engine.connect() as connection:
        (profile,) = cameras.fetch_unusual_profiles(connection, ONE_DAY).to_dict("records")
    assert (profile["vehicle"], abs(profile["rotation_degrees"]), profile["is_excluded"]) == ("20417", 180, False)

    draw_audit_sample(engine, tmp_path / "a", InputOptions(), 1, tmp_path / "audits", np.random.default_rng(0))
    audit_photo = cv2.imread(str(tmp_path / "audits/1/0-0.jpg"))
    upright_photos = [cv2.imdecode(np.frombuffer(content, np.uint8), 1) for content in render_camera_photos("plain")]
    assert min(cv2.absdiff(audit_photo, photo).mean() for photo in upright_photos) < 5


def test_unclassifiable_camera_is_excluded_and_reported(engine, load_faulty_delivery, get_rate_repository):
    summary = load_faulty_delivery("a", CAPTURES)
    assert get_totals(get_rate_repository) == [[1, 1]]
    assert get_rate_repository().city_metadata.daily_event_counts.loc[DAY, "excluded"] == 3
    assert fetch_exclusions(engine, "vehicle", "reason", "automatic") == [["7", "not classifiable", True]]
    for expected_text in ("3 of excluded cameras", "100.0% wore a mask", "not classifiable: vehicle 7 on 2020-07-13"):
        assert expected_text in str(summary)
    (alert_text,) = describe_losses(summary, [], Path())
    assert "vehicle 7 on 2020-07-13" in alert_text


def test_exclusion_outlasts_rerun_without_photos_and_ends_with_retraction(
    engine, load_delivery, load_faulty_delivery, get_rate_repository, tmp_path
):
    load_faulty_delivery("a", CAPTURES)
    shutil.rmtree(tmp_path / "a/photos")
    load_delivery("a")
    load_delivery("late", build_captures(["mask"], 10, vehicle="7"))
    assert get_totals(get_rate_repository) == [[1, 1]]
    retract_delivery(engine, tmp_path / "a", undo=False)
    assert (get_totals(get_rate_repository), fetch_exclusions(engine, "vehicle")) == ([[1, 1]], [])


def test_minority_of_unclassifiable_events_does_not_exclude_the_day(
    load_delivery, load_faulty_delivery, get_rate_repository
):
    load_faulty_delivery("previous_night", build_captures(["mask"], vehicle="7", time="2020-07-13 00:05"))
    load_delivery("repaired", build_captures(["mask"] * 2, vehicle="7"))
    assert get_totals(get_rate_repository) == [[3, 3]]


def test_undo_removes_manual_exclusion_before_it_overrides_automatic_one(
    engine, load_faulty_delivery, get_rate_repository
):
    load_faulty_delivery("a", CAPTURES)
    exclude_camera(engine, "7", ONE_DAY, "lens")
    assert "Still excluded as not classifiable: 2020-07-13" in str(exclude_camera(engine, "7", ONE_DAY, undo=True))
    exclude_camera(engine, "7", ONE_DAY, undo=True)
    assert get_totals(get_rate_repository) == [[4, 3]]
    load_faulty_delivery("a", pd.concat([CAPTURES, build_captures(["mask"], 10, vehicle="7")]))
    assert get_totals(get_rate_repository) == [[5, 4]]


def test_listed_exclusions_are_runs_of_consecutive_days_in_force(engine, load_delivery):
    load_delivery("sealed", build_captures(["mask"]))
    seal_old_days(engine, 0)
    load_delivery("open", build_captures(["mask"], time="2020-07-14 06:00"))
    exclude_camera(engine, "20417", DateRange(DAY, DAY + timedelta(2)))
    exclude_camera(engine, "20417", ONE_DAY.shift_days(4))
    assert fetch_exclusions(engine, "first", "days") == [[DAY + timedelta(4), 1], [DAY + timedelta(1), 2]]
