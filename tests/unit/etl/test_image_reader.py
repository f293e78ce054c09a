"""Reading photos and clips from directories and archives."""

import shutil
import tarfile
import zipfile

import cv2
import numpy as np
import pytest

from etl.delivery.diagnostics import describe_unreadable_photos
from etl.delivery.image_reader import read_image_bytes
from tests.fixtures.captures import read_captures_text, write_files


@pytest.mark.parametrize("is_zipped", [False, True])
def test_photos_are_read_from_archives_in_any_letter_case_and_missing_ones_are_skipped(tmp_path, is_zipped):
    path = write_files(tmp_path / "day", {"Photos/é.jpg": b"plain", "3.zip": b"PK truncated"})
    with zipfile.ZipFile(path / "1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("in/b.jpg", b"zipped")
    with tarfile.open(path / "2.tar", "w") as archive:
        archive.add(path / "Photos/é.jpg", "./c.jpg")
    if is_zipped:
        path = tmp_path / shutil.make_archive(path, "zip", path)
    existing_paths = ["1.zip/in/b.jpg", "1.ZIP/IN/b.jpg", "2.tar/c.jpg", "Photos/é.JPG", "photos/E\u0301.jpg"]
    missing_paths = ["absent.jpg", "1.zip/absent.jpg", "3.zip/a.jpg", ".", "a\0.jpg"]
    assert list(read_image_bytes(path, missing_paths + existing_paths)) == [b"zipped"] * 2 + [b"plain"] * 3


def test_case_insensitive_lookup_does_not_follow_symlinks(tmp_path):
    write_files(tmp_path, {"private.jpg": b"private", "day/photos/a.jpg": b"public"})
    (tmp_path / "day/photos/link.jpg").symlink_to("../../private.jpg")
    paths = ["photos/LINK.jpg", "PHOTOS/link.jpg", "PHOTOS/a.jpg"]
    assert list(read_image_bytes(tmp_path / "day", paths)) == [b"public"]


@pytest.mark.parametrize(("file_name", "codec"), [("a.ts", "mp4v"), ("a.mp4", "mp4v"), ("a.avi", "MJPG")])
def test_clip_yields_evenly_spaced_frames(tmp_path, file_name, codec):
    writer = cv2.VideoWriter(str(tmp_path / file_name), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for index in range(48):
        writer.write(np.full((48, 64, 3), 5 * index, np.uint8))
    writer.release()
    frames = [cv2.imdecode(np.frombuffer(image, np.uint8), 1) for image in read_image_bytes(tmp_path, [file_name])]
    assert [frame.mean() / 5 for frame in frames] == pytest.approx([6, 18, 30, 42], abs=4)


def test_unreadable_reasons_are_counted_with_examples(tmp_path):
    write_files(tmp_path, {"empty.jpg": b"", "text.jpg": "text", "a.mp4": b"\0\0\0\x18ftypmp42"})
    paths = ["absent.jpg", "absent2.jpg", "empty.jpg", "text.jpg", "a.mp4", ""]
    rows = "".join(f"2020-07-13 06:00:01,{vehicle},{path}\n" for vehicle, path in enumerate(paths))
    delivery = read_captures_text(tmp_path, f"time,vehicle,photo\n{rows}")
    description = describe_unreadable_photos(delivery, delivery.events)
    assert description.startswith("unreadable: 2 because it was not found ('absent.jpg'); 1 because")
    assert "1 because the file is empty ('empty.jpg')" in description
    assert description.count("because") == 5
    assert "no decodable frame ('a.mp4')" in description
