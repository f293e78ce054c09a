"""The detectors of the `paper` extra, which import TensorFlow and dlib."""

import numpy as np
import pytest

from demo.photos import Portrait
from inference.imaging.boxes import compute_iou
from inference.profiles import DETECTOR_NAMES
from inference.runtime.model_registry import ModelRegistry

MODELS = ModelRegistry()


@pytest.mark.parametrize("names", [("mtcnn",), ("dlib",), DETECTOR_NAMES], ids="+".join)
def test_detector_finds_the_portrait_face_and_none_in_a_blank_photo(names):
    portrait = Portrait()
    faces, no_faces = MODELS.get_detector(*names).detect_faces([portrait.photo, np.zeros((240, 320, 3), np.uint8)])
    assert compute_iou(faces.boxes[:1], np.array([[178, 66, 92, 110]])) > 0.55
    assert len(no_faces) == 0
