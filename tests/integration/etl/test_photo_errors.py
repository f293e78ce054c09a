"""Corrupt photos and archives are skipped; I/O errors fail the run, which can be resumed."""

import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from db.repositories import runs
from etl.delivery.archives import index_archive_file
from etl.delivery.image_reader import read_image_bytes
from etl.errors import PhotoReadError
from tests.fixtures import factories
from tests.fixtures.permissions import create_public_directory, drop_root_privileges

MEMBERS = {f"{index}.jpg": np.random.default_rng(index).bytes(3000) for index in range(10)}


def write_archive(path, compression=zipfile.ZIP_DEFLATED, members=MEMBERS):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def read_members(path):
    return list(read_image_bytes(path.parent, [f"{path.name}/{name}" for name in MEMBERS]))


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
@pytest.mark.parametrize(("cut_offset", "expected_count"), [(-20, 6), (1500, 6), (3010, 7)])
def test_truncated_archive_yields_complete_members_and_is_indexed_once(tmp_path, name, cut_offset, expected_count):
    write_archive(path := tmp_path / name, zipfile.ZIP_STORED)
    os.truncate(path, path.read_bytes().index(MEMBERS["6.jpg"]) + cut_offset)
    index_archive_file.cache_clear()
    assert read_members(path) == list(MEMBERS.values())[:expected_count]
    assert index_archive_file.cache_info().misses == 1


@pytest.mark.parametrize("is_truncated", [False, True])
@pytest.mark.parametrize(
    "compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD]
)
def test_corrupt_zip_member_is_skipped(tmp_path, compression, is_truncated):
    write_archive(path := tmp_path / "a.zip", compression)
    data = bytearray(path.read_bytes())
    data[39:60] = b"\xff" * 21  # the first member's data starts at byte 35
    path.write_bytes(data[:-100] if is_truncated else data)
    assert read_members(path) == list(MEMBERS.values())[1:]


@pytest.mark.parametrize("name", ["a.jpg", "a.zip/0.jpg", "a.tar/0.jpg"])
def test_permission_error_is_raised_with_its_cause(name):
    with create_public_directory() as directory:
        write_archive(path := directory / name.partition("/")[0])
        path.chmod(0)
        with drop_root_privileges(), pytest.raises(PhotoReadError, match=f"{name}: Permission denied"):
            list(read_image_bytes(directory, [name]))


def test_dangling_photo_link_fails_the_run_until_its_target_returns(engine, load_delivery, photo_directory, tmp_path):
    delivery = factories.write_delivery(tmp_path / "a", factories.build_captures(["mask", "none"]), photo_directory)
    (delivery / "photos").rename(tmp_path / "unmounted")
    (delivery / "photos").symlink_to(tmp_path / "disk")
    with pytest.raises(PhotoReadError, match="disk, which does not exist"):
        list(read_image_bytes(delivery, ["photos/mask.jpg"]))
    with pytest.raises(PhotoReadError, match="disk, which does not exist"):
        load_delivery("a")
    (tmp_path / "unmounted").rename(tmp_path / "disk")
    assert load_delivery("a").verdict_counts["unreadable"] == 0


def test_directory_that_disappears_during_a_run_fails_it(
    engine, load_delivery, executor, photo_directory, tmp_path, monkeypatch
):
    delivery = factories.write_delivery(tmp_path / "a", factories.build_captures(["mask", "none"]), photo_directory)
    submit = executor.submit

    def remove_photos_and_submit(*arguments):
        shutil.rmtree(delivery / "photos")
        return submit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(executor, "submit", remove_photos_and_submit)
        with pytest.raises(PhotoReadError, match="photos was removed or unmounted"):
            load_delivery("a")
    with engine.connect() as connection:
        assert runs.fetch_recent_runs(connection)["status"].tolist() == ["failed"]
    shutil.copytree(photo_directory, delivery / "photos")
    assert load_delivery("a").verdict_counts == {"mask": 1, "incorrect": 0, "none": 1, "no_face": 0, "unreadable": 0}
