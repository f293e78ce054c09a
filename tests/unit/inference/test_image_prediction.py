import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.classifier import crop_face
from inference.errors import InferenceError
from inference.imaging.boxes import compute_iou
from inference.imaging.image_decoding import decode_image
from inference.media.distancing import find_close_pairs, find_distance_violations
from inference.media.image_prediction import predict_event, predict_faces
from inference.runtime.model_registry import ModelRegistry
from inference.runtime.onnx_model import OnnxModel

MODELS = ModelRegistry()
EXIF_ORIENTATION, ROTATED_CLOCKWISE = 0x0112, 6


def encode_image(image, image_format="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("mode", "image_format", "scale"),
    [("RGB", "PNG", 1), ("RGB", "WEBP", 1), ("L", "JPEG", 1), ("CMYK", "JPEG", 1), ("RGB", "JPEG", 6)],
)
def test_prediction_is_independent_of_format_size_and_exif_rotation(photo_bytes, mode, image_format, scale):
    image, exif = Image.open(io.BytesIO(photo_bytes["none"])).resize((640 * scale, 480 * scale)), Image.Exif()
    if image_format == "JPEG":
        image, exif[EXIF_ORIENTATION] = image.rotate(90, expand=True), ROTATED_CLOCKWISE
    result = predict_event([encode_image(image.convert(mode), image_format, exif=exif)], MODELS)
    (face,) = result["photos"][0]["faces"]
    box = np.array([[face["x"], face["y"], face["w"], face["h"]]]) / scale
    assert compute_iou(box, predict_faces(photo_bytes["none"], MODELS).boxes) > 0.75
    assert face["label"] == result["verdict"] == "none"


@given(st.integers(1, 700), st.integers(1, 700))
def test_blank_photo_of_any_shape_has_no_face(width, height):
    assert len(predict_faces(encode_image(Image.new("RGB", (width, height), "grey")), MODELS)) == 0


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
@pytest.mark.parametrize("min_side", [160, 640])
def test_jpeg_without_end_marker_decodes_like_the_complete_file(photo_bytes, options, min_side):
    data = encode_image(Image.open(io.BytesIO(photo_bytes["mask"])), **options)
    assert data.endswith(b"\xff\xd9")
    assert np.array_equal(decode_image(data[:-2], min_side)[0], decode_image(data, min_side)[0])


@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.9])
def test_truncated_jpeg_is_refused(photo_bytes, fraction):
    with pytest.raises(InferenceError, match="truncated"):
        decode_image(photo_bytes["mask"][: int(fraction * len(photo_bytes["mask"]))], 320)


def test_pair_is_close_within_three_mean_shoulder_widths():
    centres, widths = np.array([[0, 0], [119, 0], [119, 151]]), np.array([30, 50, 50])
    assert find_close_pairs(centres, widths).astype(int).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@given(st.lists(st.tuples(*[st.integers(10, 300)] * 4), max_size=6), st.sampled_from([0.5, 2, 8]))
def test_distancing_is_symmetric_and_scale_invariant(boxes, scale):
    boxes = np.array(boxes, float).reshape(-1, 4)
    assert np.array_equal(find_distance_violations(boxes), find_distance_violations(boxes * scale).T)


def test_activation_map_averages_to_the_logits_and_peaks_on_the_mask(photo_bytes):
    photo = cv2.imdecode(np.frombuffer(photo_bytes["mask"], np.uint8), cv2.IMREAD_COLOR)
    box = predict_faces(photo_bytes["mask"], MODELS).boxes[0]
    classifier = OnnxModel((BUNDLED_MODEL_DIRECTORY / "classifier.onnx").read_bytes(), 1)
    mapper = MODELS.get_activation_mapper("classifier")
    crops = [crop_face(photo, box, classifier.input_size)]
    assert mapper.cell_model(crops).mean(axis=0) == pytest.approx(classifier(crops)[0], abs=1e-3)
    activation_map = mapper.compute_activation_map(photo, box, "mask")
    middle = len(activation_map) // 2
    assert activation_map[middle:].mean() > activation_map[:middle].mean()
    assert MODELS.get_activation_mapper("expert").compute_activation_map(photo, box, "mask") is None
