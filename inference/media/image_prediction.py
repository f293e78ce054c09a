"""Detect and label every face of a photo, near or far.

Labelled faces are Detections whose score is the probability that the box is a face and that its label is correct.
Their attributes are `label`, `hand` (a hand covers the face), `close` (it violates the distancing rule) and, on
request, `activation_map`. All but the last are also output column names.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from core.enums import MASK_CLASSES
from inference.cascade.face_classification import DetectedFace, apply_expert, classify_faces
from inference.cascade.score_fusion import FacePrediction, fuse_probabilities, select_passenger_predictions
from inference.cascade.views import View
from inference.detections import Detections
from inference.errors import InferenceError
from inference.event_classification import classify_events
from inference.imaging.image_decoding import decode_image
from inference.media.distancing import find_distance_violations
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.model_registry import ModelRegistry

MAX_SIDE_PIXELS = 1280  # enough for a face whose width is a hundredth of the photo's
MIN_FACE_PROBABILITY = 0.9  # higher than the cascade's, because a search of every scale has more false positives
MIN_CANDIDATE_PROBABILITY = 0.3  # a box that is this likely to be a face is blurred
EXPERT_THRESHOLD = 0.9  # a less confident face goes to the large classifier, which also rejects most false positives
HAND_OCCLUSION_THRESHOLD = 0.2  # on dev faces, false negatives and false positives are about equal here
FACE_COLUMNS = ("x", "y", "w", "h", "label", "confidence")


@dataclass(frozen=True)
class DetectOptions:
    """The optional outputs of `maskmap detect`."""

    detect_hands: bool = False
    check_distancing: bool = False
    compute_activation_maps: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        is_enabled = {"hand": self.detect_hands, "close": self.check_distancing}
        return (*FACE_COLUMNS, *(column for column in is_enabled if is_enabled[column]))


class PhotoPrediction(NamedTuple):
    faces: Detections  # labelled, largest first, with integer boxes that lie within the photo
    candidates: Detections  # everything that may be a face, including `faces`


def _classify_candidates(photo: np.ndarray, models: ModelRegistry) -> list[FacePrediction]:
    """Detect faces of every size in `photo`, and return their predictions, largest first."""
    detections = models.one_stage_detector.detect_faces([photo], include_small=True)[0]
    view = View.from_photo(photo)
    faces = [
        DetectedFace(view, box, float(score)) for box, score in zip(detections.boxes, detections.scores, strict=True)
    ]
    return sorted(classify_faces(faces, models), key=lambda prediction: -prediction.size)


def find_nearest_box(photo: np.ndarray, models: ModelRegistry) -> np.ndarray | None:
    """Return the box of the nearest face in `photo`, or None if it has no face."""
    passengers = select_passenger_predictions(_classify_candidates(photo, models))
    return max(passengers, key=lambda prediction: prediction.size).box if passengers else None


def predict_photo(
    photo: np.ndarray, models: ModelRegistry, options: DetectOptions, *, use_expert: bool, scale: int = 1
) -> PhotoPrediction:
    """Predict the faces of `photo`. Boxes are multiplied by `scale`, the factor by which it was downscaled."""
    predictions = _classify_candidates(photo, models)
    predictions = [prediction for prediction in predictions if prediction.face_probability > MIN_CANDIDATE_PROBABILITY]
    candidates = Detections.from_ordered_boxes(
        [prediction.box * scale for prediction in predictions], [prediction.score for prediction in predictions]
    )
    if use_expert:
        faces = _select_faces(predictions)
        apply_expert([face for face in faces if fuse_probabilities([face]).max() < EXPERT_THRESHOLD], models)
    return PhotoPrediction(_label_faces(photo, _select_faces(predictions), models, options, scale), candidates)


def _select_faces(predictions: list[FacePrediction]) -> list[FacePrediction]:
    return [prediction for prediction in predictions if prediction.face_probability > MIN_FACE_PROBABILITY]


def _label_faces(
    photo: np.ndarray, predictions: list[FacePrediction], models: ModelRegistry, options: DetectOptions, scale: int
) -> Detections:
    boxes = np.array([prediction.box for prediction in predictions]).reshape(-1, 4)
    probabilities = np.array([fuse_probabilities([prediction]) for prediction in predictions])
    probabilities = probabilities.reshape(-1, len(MASK_CLASSES))
    labels = np.array(MASK_CLASSES)[probabilities.argmax(axis=1)]
    faces = Detections.from_ordered_boxes(_clip_boxes(boxes, photo.shape, scale), probabilities.max(axis=1))
    has_hand = np.zeros(len(faces), bool)
    if options.detect_hands:
        classifier = models.get_classifier("hand")
        hand_probabilities = classifier.predict_probabilities([(photo, box) for box in boxes])
        has_hand = hand_probabilities[:, classifier.class_names.index("hand")] > HAND_OCCLUSION_THRESHOLD
    faces = faces.assign_attributes(label=labels, hand=has_hand)
    if options.compute_activation_maps:
        mapper = models.get_activation_mapper("classifier")
        maps = (mapper.compute_activation_map(photo, box, label) for box, label in zip(boxes, labels, strict=True))
        faces = faces.assign_attributes(activation_map=np.fromiter(maps, object))
    faces = faces[faces.sizes > 0]
    is_close = np.zeros(len(faces), bool)
    if options.check_distancing:
        is_close = find_distance_violations(faces.boxes).any(axis=1)
    return faces.assign_attributes(close=is_close)


def _clip_boxes(boxes: np.ndarray, shape: tuple[int, ...], scale: int) -> np.ndarray:
    """Clip `boxes` to a photo of `shape`, multiply them by `scale` and round their corners."""
    photo_size = shape[1::-1]
    top_left = (boxes[:, :2].clip(0, photo_size) * scale).round()
    bottom_right = ((boxes[:, :2] + boxes[:, 2:]).clip(0, photo_size) * scale).round()
    return np.hstack([top_left, bottom_right - top_left])


def predict_encoded_photo(
    encoded_image: bytes, models: ModelRegistry, options: DetectOptions = DetectOptions()
) -> PhotoPrediction:
    """Predict the faces of `encoded_image`, in the pixels of the upright photo at its full size."""
    photo, downscale_factor = decode_image(encoded_image, MAX_SIDE_PIXELS)
    return predict_photo(photo, models, options, use_expert=True, scale=downscale_factor)


def predict_faces(encoded_image: bytes, models: ModelRegistry) -> Detections:
    return predict_encoded_photo(encoded_image, models).faces


def convert_to_records(faces: Detections, columns: tuple[str, ...] = FACE_COLUMNS) -> list[dict[str, Any]]:
    """Return a dict of plain values for each of the labelled `faces`. Flags are 0 or 1."""
    arrays = dict(zip(FACE_COLUMNS[:4], faces.boxes.astype(int).T, strict=True))
    arrays["confidence"] = faces.scores.round(3)
    for name, values in faces.attributes.items():
        arrays[name] = values.astype(int) if values.dtype == bool else values
    rows = zip(*(arrays[column].tolist() for column in columns), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def predict_event(encoded_images: list[bytes], models: ModelRegistry) -> dict[str, Any]:
    """Return the verdict of the default profile for one event, and the faces of each of its photos."""
    photos: list[dict[str, Any]] = []
    for encoded_image in encoded_images:
        try:
            photos.append({"faces": convert_to_records(predict_faces(encoded_image, models))})
        except InferenceError as error:
            photos.append({"faces": [], "error": str(error)})
    event = classify_events([encoded_images], models, DEFAULT_PROFILE)[0]
    return {"verdict": event.verdict, "confidence": event.confidence, "quality": event.quality, "photos": photos}
