"""Classify events from their photos, with any profile."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from inference.canario import canario_pipeline
from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile
from inference.cascade.cascade import Cascade
from inference.predictions import EventPrediction
from inference.profiles import Profile
from inference.runtime.model_registry import ModelRegistry


def sort_middle_first[Photo](photos: Sequence[Photo]) -> list[Photo]:
    """Order an event's `photos` from the middle outward: the first and the last most often miss the passenger."""
    middle_index = len(photos) // 2
    return [photos[index] for index in sorted(range(len(photos)), key=lambda index: abs(index - middle_index))]


def classify_events(
    events: Sequence[Sequence[Any]],
    models: ModelRegistry,
    profile: Profile,
    cameras: Sequence[CameraProfile] | None = None,
    read_images: Callable[[Sequence[Any]], Iterable[bytes]] = iter,
) -> list[EventPrediction]:
    """Classify each event, given as its photos in the order taken.

    `cameras` has each event's camera profile; the default is an unknown camera. The published pipeline ignores it.
    `read_images` converts photos, such as paths, to encoded images. Its result is consumed only as far as needed.
    """
    if not profile.uses_cascade:
        return [canario_pipeline.classify_event(read_images(photos), models, profile) for photos in events]
    encoded_events = [read_images(sort_middle_first(photos)) for photos in events]
    return Cascade(models, profile).classify_events(encoded_events, cameras or [UNKNOWN_CAMERA] * len(events))
