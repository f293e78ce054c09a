import io
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

MIN_BLUR_RATIO = 10  # blurring must divide the variance of a face's Laplacian by this


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


def load_photo(photo_directory, verdict, size):
    return cv2.resize(cv2.imread(str(photo_directory / f"{verdict}.jpg")), size)


def measure_detail(image, face):
    """Return the variance of the Laplacian within the box of `face`, excluding the drawn outline."""
    x, y, width, height = face[["x", "y", "w", "h"]].astype(int)
    return cv2.Laplacian(image[y + 8 : y + height - 8, x + 8 : x + width - 8], cv2.CV_32F).var()


def write_video(path, codec, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def run_detect(maskmap, *arguments):
    with maskmap.start_process("detect", *arguments) as process:
        stdout, stderr = process.communicate()
    return process.returncode, parse_csv(stdout), stderr


def test_detect_lists_every_face_and_continues_after_an_invalid_file(maskmap, photo_directory, tmp_path):
    far_faces = np.tile(load_photo(photo_directory, "none", (160, 120)), (4, 1, 1))
    crowd = np.hstack([load_photo(photo_directory, "mask", (640, 480)), far_faces])
    (tmp_path / "in").mkdir()
    (tmp_path / "in/crowd.JPG").write_bytes(cv2.imencode(".jpg", crowd)[1].tobytes())
    (tmp_path / "in/bad.jpg").write_bytes(b"junk")
    (tmp_path / "in/bad.mp4").write_bytes(b"junk")
    exit_status, faces, stderr = run_detect(maskmap, tmp_path / "in", "--draw", tmp_path / "out")
    assert faces["label"].tolist() == ["mask", *["none"] * 4]
    assert exit_status == 1
    assert "bad.jpg: it is not a photo" in stderr
    assert "bad.mp4: it is not a video" in stderr
    assert cv2.imread(str(tmp_path / "out/crowd.JPG.faces.jpg")).shape == crowd.shape


def test_every_file_of_a_directory_is_read_or_named(maskmap, photo_directory, tmp_path):
    directory = tmp_path / "in"
    directory.mkdir()
    for name in ("photo.jfif", "jpeg.heic", "no-suffix", ".hidden.jpg"):
        shutil.copy(photo_directory / "mask.jpg", directory / name)
    write_video(directory / "clip.ts", "mp4v", [load_photo(photo_directory, "mask", (320, 240))] * 5)
    (directory / "real.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (directory / "link").symlink_to(photo_directory)
    exit_status, faces, stderr = run_detect(maskmap, directory)
    assert exit_status == 0
    assert faces["file"].str.rpartition("/")[2].tolist() == ["clip.ts", "jpeg.heic", "no-suffix", "photo.jfif"]
    for name in (".hidden.jpg", "real.heic", "link"):
        assert f"skipped {directory / name}: " in stderr


def test_optional_columns_and_activation_maps_appear_only_on_request(maskmap, photo_directory, tmp_path):
    crowd, path = np.full((120, 1100, 3), 128, np.uint8), tmp_path / "crowd.png"
    for left in (0, 130, 900):
        crowd[:, left : left + 160] = load_photo(photo_directory, "none", (160, 120))
    cv2.imwrite(str(path), crowd)
    output_path = tmp_path / "out/crowd.png.faces.jpg"
    plain_faces = parse_csv(maskmap("detect", path, "--draw", tmp_path / "out"))
    assert list(plain_faces) == ["file", "x", "y", "w", "h", "label", "confidence"]
    plain_copy = cv2.imread(str(output_path))
    options = ("--hands", "--distancing", "--explain", "--draw", tmp_path / "out")
    faces = parse_csv(maskmap("detect", path, *options)).sort_values("x")
    assert faces["close"].tolist() == [1, 1, 0]
    assert faces["hand"].tolist() == [0, 0, 0]
    is_column_changed = cv2.absdiff(plain_copy, cv2.imread(str(output_path))).max(axis=(0, 2)) > 30
    assert is_column_changed[900:].any()
    assert not is_column_changed[300:890].any()
    assert "--draw" in maskmap("detect", path, "--explain", expect_failure=True)


def test_annotated_photo_is_blurred_by_default(maskmap, photo_directory, tmp_path):
    path = tmp_path / "large.jpg"  # detection runs on a downscaled copy
    cv2.imwrite(str(path), np.pad(load_photo(photo_directory, "none", (640, 480)), ((1000, 0), (2000, 0), (0, 0))))
    details = []
    for options in ([], ["--no-blur"]):
        face = parse_csv(maskmap("detect", path, "--draw", tmp_path / "out", *options)).iloc[0]
        face[["x", "y", "w", "h"]] += np.array([8, 8, -16, -16])  # the outline is thicker in a large photo
        details.append(measure_detail(cv2.imread(str(tmp_path / "out/large.jpg.faces.jpg")), face))
    assert details[0] < details[1] / MIN_BLUR_RATIO


def test_video_has_a_row_for_each_person_and_is_blurred_where_detection_fails(maskmap, photo_directory, tmp_path):
    near, far = load_photo(photo_directory, "mask", (320, 240)), load_photo(photo_directory, "none", (120, 90))
    texture = np.random.default_rng(0).integers(256, size=near.shape, dtype=np.uint8)  # stands for an undetected face
    frames = np.full((18, 240, 640, 3), 128, np.uint8)
    for index, frame in enumerate(frames):
        frame[:, index : index + 320] = near if index < 12 else texture
        frame[50:140, 500:620] = far * (index != 6)
    write_video(tmp_path / "queue.avi", "MJPG", frames)
    details = []
    for options in ([], ["--no-blur"]):
        people = parse_csv(maskmap("detect", tmp_path / "queue.avi", "--draw", tmp_path / "out", *options))
        assert people[["label", "frames"]].to_numpy().tolist() == [["mask", 12], ["none", 17]]
        capture = cv2.VideoCapture(str(tmp_path / "out/queue.avi.faces.mp4"))
        assert capture.get(cv2.CAP_PROP_FRAME_COUNT) == len(frames)
        copies = [capture.read()[1] for _ in frames]
        person = people.iloc[0]
        details.append(np.array([measure_detail(copies[index], person) for index in (person["frame"], -1)]))
    assert details[0] / details[1] == pytest.approx([0, 0], abs=1 / MIN_BLUR_RATIO)
