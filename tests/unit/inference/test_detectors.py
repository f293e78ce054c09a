import cv2
import numpy as np
import pytest

from demo.photos import Portrait
from inference.detections import Detections, concatenate_detections
from inference.detectors.fusion import fuse_detections
from inference.event_classification import classify_events
from inference.imaging.boxes import compute_iou
from inference.imaging.image_decoding import decode_image
from inference.profiles import QUALITY_FILTER_NAMES, choose_profile
from inference.runtime.model_registry import ModelRegistry

MODELS = ModelRegistry()
PORTRAIT_FACE_BOX = np.array([[178, 66, 92, 110]])


@pytest.mark.parametrize("names", [("one-stage",), ("two-stage",), ("one-stage", "two-stage")], ids="+".join)
def test_detector_finds_the_portrait_face_and_none_in_a_blank_photo(names):
    faces, no_faces = MODELS.get_detector(*names).detect_faces([Portrait().photo, np.zeros((240, 320, 3), np.uint8)])
    assert compute_iou(faces.boxes[:1], PORTRAIT_FACE_BOX) > 0.55
    assert len(no_faces) == 0


def test_detector_locates_five_landmarks():
    expected_landmarks = [[203, 101], [247, 104], [224, 125], [202, 141], [245, 144]]
    assert np.abs(Portrait().face.landmarks[0] - expected_landmarks).max() < 12


def test_fusion_averages_similar_boxes_and_keeps_a_single_one():
    first = Detections.from_boxes([[10, 10, 40, 40], [200, 0, 30, 30]], [0.9, 0.6])
    second = Detections.from_boxes([[20, 14, 50, 44]], [0.7])
    fused = fuse_detections([first, second])
    assert fused.boxes.tolist() == [[15, 12, 45, 42], [200, 0, 30, 30]]
    assert fused.scores.tolist() == pytest.approx([0.8, 0.3])


def test_indexing_and_concatenation_keep_attributes_aligned():
    faces = Detections.from_ordered_boxes([[0, 0, 1, 1], [5, 5, 2, 2]], [0.2, 0.9])
    faces = faces.assign_attributes(label=np.array(["mask", "none"]))
    joined = concatenate_detections([faces[faces.scores > 0.5], faces])
    assert joined.boxes[:, 0].tolist() == [5, 0, 5]
    assert joined.attributes["label"].tolist() == ["none", "mask", "none"]


@pytest.mark.parametrize("filter_name", QUALITY_FILTER_NAMES)
def test_paper_profile_discards_dark_and_bright_photos(photo_bytes, filter_name):
    photo, _ = decode_image(photo_bytes["mask"], 640)
    degraded_photos = [photo // 5, cv2.convertScaleAbs(photo, alpha=0.25, beta=195)]
    events = [[cv2.imencode(".jpg", degraded)[1].tobytes()] for degraded in degraded_photos]
    predictions = classify_events(events, MODELS, choose_profile("paper", quality_filter=filter_name))
    assert [prediction[:2] for prediction in predictions] == [("no_face", "dark"), ("no_face", "bright")]
