"""Fuse the networks' outputs for a face, and the faces of an event's photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference.cascade.parameters import CascadeParameters
from inference.cascade.views import View
from inference.detections import Detections

EPSILON = 1e-6
MIN_PASSENGER_SIZE_RATIO = 0.7  # of the nearest face's size; a smaller face is a bystander's


def rank_by_nearness(detections: Detections) -> list[int]:
    """Return the indices of `detections` by descending size, with each size discounted by its detector score."""
    return np.argsort(-detections.sizes * detections.scores**0.5, kind="stable").tolist()


@dataclass(eq=False)
class FacePrediction:
    """One face in one view. A classifier's probabilities are of mask, incorrect, none and no_face."""

    view: View
    box: np.ndarray  # x, y, w, h in the view's pixels
    score: float  # the detector's
    classifier_probabilities: np.ndarray
    parameters: CascadeParameters
    is_monochrome: bool = False
    has_expert_prediction: bool = False

    def __post_init__(self) -> None:
        self.size = math.sqrt(self.box[2] * self.box[3]) * self.view.pixel_size  # in frame units
        self._update_scores(np.log(self.classifier_probabilities + EPSILON))

    def add_expert_probabilities(self, expert_probabilities: np.ndarray) -> None:
        self.has_expert_prediction = True
        classifier_term = self.parameters.classifier_weight * np.log(self.classifier_probabilities + EPSILON)
        expert_term = self.parameters.expert_weight * np.log(expert_probabilities + EPSILON)
        self._update_scores(classifier_term + expert_term)

    def _update_scores(self, logits: np.ndarray) -> None:
        *class_logits, no_face_logit = logits.tolist()
        biases = self.parameters.class_logit_biases
        self.logits = [logit + bias for logit, bias in zip(class_logits, biases, strict=True)]
        if self.is_monochrome:
            self.logits[0] += self.parameters.monochrome_mask_bias
        intercept, score_weight, classifier_weight = self.parameters.face_logit_coefficients
        face_logit = intercept + score_weight * self.score + classifier_weight * (max(self.logits) - no_face_logit)
        self.face_probability = 1 / (1 + math.exp(-face_logit))


def select_passenger_predictions(predictions: Sequence[FacePrediction]) -> list[FacePrediction]:
    """Return the predictions that show the nearest person, by descending detector score."""
    faces = [prediction for prediction in predictions if prediction.face_probability > 0.5]
    if len(faces) < 2:
        return faces
    min_size = MIN_PASSENGER_SIZE_RATIO * max(face.face_probability * face.size for face in faces)
    nearest_faces = [face for face in faces if face.face_probability * face.size >= min_size]
    return sorted(nearest_faces, key=lambda face: -face.score)


def fuse_probabilities(predictions: Sequence[FacePrediction]) -> np.ndarray:
    """Return the probabilities of mask, incorrect and none from `predictions` of one person.

    They sum to the probability that there is a face. If the large classifier saw some, the others are ignored.
    """
    trusted = [prediction for prediction in predictions if prediction.has_expert_prediction] or predictions
    logits_by_class = zip(*(prediction.logits for prediction in trusted), strict=True)
    odds = np.exp([sum(logits) / len(trusted) for logits in logits_by_class])
    return odds / odds.sum() * max(prediction.face_probability for prediction in trusted)
