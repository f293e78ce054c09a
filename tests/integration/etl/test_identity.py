"""A delivery is identified by its content, so a retraction survives any change of path or file metadata."""

import gzip
import os
import shutil
from unittest.mock import MagicMock

import pytest
from sqlalchemy import text

from db.repositories import runs
from etl.delivery.identity import RetractedDeliveryError, is_up_to_date
from etl.errors import InputError
from etl.maintenance.retraction import retract_delivery
from etl.parsing.input_options import InputOptions
from etl.scheduling.delivery_runner import DeliveryRunner
from etl.staging import RunOptions
from tests.fixtures import factories
from tests.fixtures.factories import DAY, build_captures
from tests.fixtures.retention import seal_old_days
from tests.integration.etl.test_pipeline import backdate_days, get_totals


def move_directory(path):
    return path.rename(path.with_name("moved"))


def copy_directory(path):
    return shutil.copytree(path, path.with_name("copy"), copy_function=shutil.copy)


def change_mode(path):
    (path / "captures.csv").chmod(0o600)
    return path


def compress_captures(path):
    (path / "captures.csv.gz").write_bytes(gzip.compress((path / "captures.csv").read_bytes()))
    (path / "captures.csv").unlink()
    return path


def move_and_append(path):
    build_captures(["none"], first_event=9).to_csv(path / "captures.csv", index=False, header=False, mode="a")
    return move_directory(path)


def forget_versions(engine):
    """Leave the deliveries as migration 0003 finds them."""
    with engine.begin() as connection:
        connection.execute(text("DELETE FROM delivery_versions"))


@pytest.mark.parametrize("change", [move_directory, copy_directory, change_mode, compress_captures, move_and_append])
def test_retracted_delivery_stays_retracted_until_undone(engine, load_delivery, get_rate_repository, tmp_path, change):
    load_delivery("a", build_captures(["mask", "none"]))
    retract_delivery(engine, tmp_path / "a", undo=False)
    path = change(tmp_path / "a")
    assert is_up_to_date(engine, path, "new signature")
    with pytest.raises(RetractedDeliveryError):
        load_delivery(path.name)
    assert get_totals(get_rate_repository) == [[0, 0]]
    retract_delivery(engine, path, undo=True)
    assert get_totals(get_rate_repository) == [[2, 2]]
    assert not is_up_to_date(engine, path, "new signature")


@pytest.mark.parametrize("change", [move_directory, change_mode, lambda path: path])
@pytest.mark.parametrize("is_purged", [False, True])
def test_delivery_retracted_before_format_0003_stays_retracted(
    engine, load_delivery, get_rate_repository, tmp_path, change, is_purged
):
    load_delivery("a", build_captures(["mask", "none"]))
    retract_delivery(engine, tmp_path / "a", undo=False)
    forget_versions(engine)
    if is_purged:
        seal_old_days(engine, 0)
    path = change(tmp_path / "a")
    with pytest.raises(RetractedDeliveryError):
        load_delivery(path.name)
    assert is_up_to_date(engine, path, "signature")
    load_delivery("other", build_captures(["mask"], first_event=5))
    assert get_totals(get_rate_repository) == [[1, 1]]


@pytest.mark.parametrize("is_unversioned", [False, True])
def test_retract_accepts_new_path_of_moved_delivery(
    engine, load_delivery, get_rate_repository, tmp_path, is_unversioned
):
    load_delivery("a", build_captures(["mask", "none"]))
    if is_unversioned:
        forget_versions(engine)
    assert retract_delivery(engine, move_directory(tmp_path / "a"), undo=False).days == [DAY]
    assert get_totals(get_rate_repository) == [[0, 0]]


def test_retracted_delivery_is_loaded_when_reverted_or_forced(engine, load_delivery, get_rate_repository, tmp_path):
    load_delivery("a", build_captures(["mask"]))
    load_delivery("a", build_captures(["mask", "none"]))
    retract_delivery(engine, tmp_path / "a", undo=False)
    load_delivery("a", build_captures(["mask"]))
    assert get_totals(get_rate_repository) == [[1, 1]]
    retract_delivery(engine, tmp_path / "a", undo=False)
    shutil.copy(tmp_path / "a/photos/none.jpg", tmp_path / "a/photos/mask.jpg")
    assert load_delivery("a", force=True).verdict_counts["none"] == 1


def test_reused_path_holds_separate_deliveries(engine, load_delivery, get_rate_repository, tmp_path):
    first = load_delivery("today", build_captures(["mask"]))
    load_delivery("today", build_captures(["mask", "none"], time="2020-07-14 06:00"))
    result = retract_delivery(engine, tmp_path / "today", undo=False)
    assert get_totals(get_rate_repository, "day") == [["2020-07-13", 1, 1]]
    assert f"--id {first.delivery_id} (2020-07-13" in str(result)
    retract_delivery(engine, tmp_path / "today", undo=False, delivery_id=first.delivery_id)
    assert get_totals(get_rate_repository) == [[0, 0]]


def test_retention_restarts_only_when_day_gains_events(engine, load_delivery, tmp_path):
    load_delivery("a", build_captures(["mask", "none"]))
    backdate_days(engine, 36)
    load_delivery("a", build_captures(["mask", "none", "none"]))
    assert seal_old_days(engine, 35) == []
    backdate_days(engine, 36)
    assert load_delivery(move_directory(tmp_path / "a").name).is_repeat
    assert not load_delivery("subset", build_captures(["mask"])).is_repeat
    assert seal_old_days(engine, 35) == [DAY]


def test_signature_skips_unchanged_or_moved_delivery_only(engine, executor, photo_directory, tmp_path):
    path = factories.write_delivery(tmp_path / "a", build_captures(["mask"]), photo_directory)
    assert not is_up_to_date(engine, path, "first")
    with DeliveryRunner(engine, RunOptions(InputOptions()), lambda: executor, MagicMock()) as runner:
        runner.run_delivery(path, "first")
    assert is_up_to_date(engine, path, "first")
    assert not is_up_to_date(engine, path, "second")
    assert is_up_to_date(engine, move_directory(path), "first")
    other_path = factories.write_delivery(tmp_path / "b", build_captures(["none"]), photo_directory)
    assert not is_up_to_date(engine, other_path, "first")


def test_directory_name_need_not_be_utf8(engine, load_delivery):
    assert load_delivery(os.fsdecode(b"s\xe3o"), build_captures(["missing"])).events == 1
    with engine.connect() as connection:
        assert runs.fetch_recent_runs(connection)["folder"][0].endswith(r"s\xe3o")


def test_named_pipe_as_captures_fails_run_without_blocking(engine, load_delivery, tmp_path):
    (tmp_path / "a").mkdir()
    os.mkfifo(tmp_path / "a/captures.csv")
    with pytest.raises(InputError, match="not a regular file"):
        load_delivery("a")
    with engine.connect() as connection:
        assert runs.fetch_recent_runs(connection)["status"].tolist() == ["failed"]
