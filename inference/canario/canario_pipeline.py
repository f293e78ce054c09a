"""The pipeline of Canário et al. 2022: quality filters, CLAHE, an ensemble of detectors, and MaskNet."""

from collections.abc import Iterable

import numpy as np

from core.enums import Verdict
from inference.canario.quality_filters import apply_clahe, compute_texture_histogram, passes_histogram_check
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, decode_valid_images, resize_image
from inference.imaging.quality import THUMBNAIL_SIZE, classify_quality
from inference.predictions import EventPrediction
from inference.profiles import Profile
from inference.runtime.model_registry import ModelRegistry


def _passes_quality_filter(photo: np.ndarray, models: ModelRegistry, filter_name: str) -> bool:
    if not passes_histogram_check(photo):
        return False
    texture_name, _, _ = filter_name.partition("-")
    return bool(models.get_model(filter_name)([compute_texture_histogram(photo, texture_name)])[0])


def classify_event(encoded_images: Iterable[bytes], models: ModelRegistry, profile: Profile) -> EventPrediction:
    """Classify the largest face of the first photo that passes the filters and has one. There is no `incorrect`."""
    prediction = EventPrediction(Verdict.UNREADABLE.value)
    for photo in decode_valid_images(encoded_images, EVENT_IMAGE_SIDE):
        quality = classify_quality(resize_image(photo, THUMBNAIL_SIZE))
        prediction = EventPrediction(Verdict.NO_FACE.value, quality)
        if not _passes_quality_filter(photo, models, profile.quality_filter):  # before CLAHE, which hides darkness
            continue
        equalised = apply_clahe(photo)
        faces = models.get_detector(*profile.detectors).detect_faces([equalised])[0]
        if not len(faces):
            continue
        box = faces.boxes[faces.sizes.argmax()]
        mask_probability = float(models.get_classifier("masknet").predict_probabilities([(equalised, box)])[0, 0])
        verdict = Verdict.MASK if mask_probability > 0.5 else Verdict.NONE
        return EventPrediction(verdict.value, quality, max(mask_probability, 1 - mask_probability), mask_probability)
    return prediction
