"""Crop faces and classify them with one network."""

from collections.abc import Sequence

import numpy as np

from inference.imaging.cropping import compute_crop_transform, compute_oversampling_factor
from inference.imaging.preprocessing import ImagePreprocessor, Pixels
from inference.runtime.onnx_model import OnnxModel

CROP_VERTICAL_OFFSET = 0.07  # of the face's height, downward, so that the crop includes a mask under the chin
ANTIALIAS_REFERENCE_SIZE = 96  # pixels; a smaller crop is oversampled no more than this one, which bounds its cost


def compute_face_transform(box: np.ndarray, side: int) -> np.ndarray:
    """Return the 2x3 matrix from a photo to the classifier's crop of `box`, a square of `side` pixels."""
    x, y, width, height = box.tolist()
    return compute_crop_transform(np.array([x, y + CROP_VERTICAL_OFFSET * height, width, height]), side)


def crop_face(
    photo: Pixels, box: np.ndarray, side: int, preprocessor: ImagePreprocessor = OnnxModel.preprocessor
) -> Pixels:
    matrix = compute_face_transform(box, side)
    oversampling_factor = compute_oversampling_factor(matrix * max(1, ANTIALIAS_REFERENCE_SIZE / side))
    return preprocessor.crop_image(photo, matrix, side, oversampling_factor)


class Classifier:
    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self.class_names = model.metadata.class_names

    def predict_probabilities(self, faces: Sequence[tuple[Pixels, np.ndarray]]) -> np.ndarray:
        """Return a row of probabilities, in the order of `class_names`, for each `(photo, box)` of `faces`."""
        if not faces:
            return np.empty((0, len(self.class_names)), np.float32)
        crops = [crop_face(photo, box, self.model.input_size, self.model.preprocessor) for photo, box in faces]
        logits = self.model(crops)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
