import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.detections import Detections
from inference.media.blurring import compute_blur_boxes
from inference.media.tracking import interpolate_track, summarise_track, track_faces

FRAME_RATE = 25


def build_faces(faces):
    """Build labelled detections of 40 x 50 pixels from `(x, y, label)` tuples."""
    detections = Detections.from_ordered_boxes([(x, y, 40, 50) for x, y, _ in faces], [0.9] * len(faces))
    flags = np.zeros(len(faces), bool)
    return detections.assign_attributes(label=np.array([label for *_, label in faces], str), hand=flags, close=flags)


@given(st.sets(st.integers(1, 38), max_size=12), st.sets(st.integers(0, 39), max_size=10), st.integers(-6, 6))
def test_person_is_counted_once_despite_missed_and_misclassified_frames(missed_frames, misclassified_frames, speed):
    frames = [[(400, 300, "none")] for _ in range(40)]
    for index in set(range(40)) - missed_frames:
        frames[index].insert(0, (300 + speed * index // 2, 50, "none" if index in misclassified_frames else "mask"))
    frames[5].append((700, 600, "none"))  # a false positive in one frame
    moving_track, static_track = track_faces([build_faces(faces) for faces in frames], FRAME_RATE)
    assert summarise_track(moving_track).attributes["label"].tolist() == ["mask"]
    assert summarise_track(moving_track).attributes["frames"].tolist() == [40 - len(missed_frames)]
    assert summarise_track(static_track).attributes["label"].tolist() == ["none"]
    interpolated = interpolate_track(moving_track)
    assert interpolated.attributes["frame"].tolist() == list(range(40))
    assert interpolated.boxes[:, 0] == pytest.approx(300 + speed * np.arange(40) / 2, abs=1.5)


@pytest.mark.parametrize(
    ("speed", "missed_frames"),
    [
        pytest.param(0, range(20, 120), id="static for four seconds"),
        pytest.param(4, range(50, 95), id="walking too far to be linked"),
        pytest.param(4, [*range(20), *range(130, 150)], id="entering and leaving"),
        pytest.param(1, [index for index in range(150) if index % 20], id="detected in single frames"),
    ],
)
def test_blur_covers_a_face_in_frames_where_it_is_undetected(speed, missed_frames):
    frames = [[] if index in missed_frames else [(speed * index, 50, "mask")] for index in range(150)]
    blur_boxes = compute_blur_boxes([build_faces(faces) for faces in frames], FRAME_RATE)
    margin = 10  # BLUR_SCALE enlarges a box by at least this many pixels on each side
    for index, boxes in enumerate(blur_boxes):
        left, right = speed * index + margin, speed * index + 40 - margin
        assert ((boxes[:, 0] <= left) & (boxes[:, 0] + boxes[:, 2] >= right)).any(), index


def test_blur_ends_one_second_after_the_last_detection():
    frames = [build_faces([(0, 50, "mask")] if index < 10 else []) for index in range(60)]
    assert [len(boxes) > 0 for boxes in compute_blur_boxes(frames, FRAME_RATE)] == [True] * 35 + [False] * 25
