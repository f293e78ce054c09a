"""Run the classifiers on batches of detected faces."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from core.enums import MASK_CLASSES
from inference.cascade.score_fusion import EPSILON, FacePrediction
from inference.cascade.views import View
from inference.classifier import Classifier, compute_face_transform
from inference.imaging.preprocessing import ImagePreprocessor
from inference.runtime.model_registry import ModelRegistry

CHROMA_SAMPLE_SIDE = 6  # pixels of the grid on which a face's colour is measured
MAX_MONOCHROME_CHROMA = 1  # the mean range of a pixel's three channels, in grey levels


class DetectedFace(NamedTuple):
    view: View
    box: np.ndarray  # x, y, w, h in the view's pixels
    score: float


def _run_classifier(classifier: Classifier, faces: Sequence[DetectedFace | FacePrediction]) -> np.ndarray:
    return classifier.predict_probabilities([(face.view.pixels, face.box) for face in faces])


def _detect_monochrome(faces: Sequence[DetectedFace], preprocessor: ImagePreprocessor) -> np.ndarray:
    """Return whether each of `faces` has no colour. It is tested for each face, as night mode comes and goes."""
    side = CHROMA_SAMPLE_SIDE
    crops = (preprocessor.crop_image(f.view.pixels, compute_face_transform(f.box, side), side, 1) for f in faces)
    samples = np.array(list(preprocessor.to_host_arrays(crops)))
    return np.ptp(samples, axis=3).mean(axis=(1, 2)) <= MAX_MONOCHROME_CHROMA


def classify_faces(
    faces: Sequence[DetectedFace], models: ModelRegistry, *, use_fast_classifier: bool = False
) -> list[FacePrediction]:
    """Classify `faces`. With `use_fast_classifier`, the classifier sees only those that its first stage defers."""
    if not faces:
        return []
    parameters = models.cascade_parameters
    is_monochrome = _detect_monochrome(faces, models.preprocessor)
    classifier = models.get_classifier("classifier")
    probabilities = np.zeros((len(faces), len(classifier.class_names)), np.float32)
    is_deferred = np.ones(len(faces), bool)
    if use_fast_classifier:
        is_eligible = ~(is_monochrome & bool(parameters.monochrome_confidence_threshold))
        eligible_faces = list(compress(faces, is_eligible))
        probabilities[is_eligible] = _run_classifier(models.get_classifier("glimpse"), eligible_faces)
        is_deferred = ~is_eligible | (probabilities.max(axis=1) < parameters.fast_classifier_threshold)
    probabilities[is_deferred] = _run_classifier(classifier, list(compress(faces, is_deferred)))
    rows = zip(faces, probabilities, is_monochrome.tolist(), strict=True)
    return [FacePrediction(*face, row, parameters, is_face_monochrome) for face, row, is_face_monochrome in rows]


def apply_expert(predictions: Sequence[FacePrediction], models: ModelRegistry) -> None:
    """Fuse the large classifier's probabilities into each of `predictions`."""
    expert_probabilities = _run_classifier(models.get_classifier("expert"), predictions)
    for prediction, probabilities in zip(predictions, expert_probabilities, strict=True):
        prediction.add_expert_probabilities(probabilities)


def apply_baseline_classifier(predictions: Sequence[FacePrediction], classifier: Classifier) -> None:
    """Replace the class logits of `predictions` with those of `classifier`, which may lack `incorrect`."""
    for prediction, probabilities in zip(predictions, _run_classifier(classifier, predictions), strict=True):
        probability_by_class = dict(zip(classifier.class_names, probabilities, strict=True))
        prediction.logits = [math.log(probability_by_class.get(name, 0) + EPSILON) for name in MASK_CLASSES]
