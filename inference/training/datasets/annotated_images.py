"""Labelled photos held in memory, from which training samples are cropped."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from inference.evaluation.labelled_dataset import BOX_COLUMNS, parse_landmarks, read_image

MAX_SIDE_PIXELS = 640
PORTRAIT_SIDE = 300  # photos no larger than this were cropped to one face by their publishers
HAND_OCCLUDER = "body"  # MAFA's label for a hand


@dataclass(frozen=True)
class AnnotatedImage:
    """A photo with all its faces; an empty scene has none."""

    photo: np.ndarray
    boxes: np.ndarray  # (n, 4)
    landmarks: np.ndarray  # (n, 5, 2), NaN where unknown
    labels: np.ndarray  # (n,)
    weights: np.ndarray  # (n,): relative sampling probabilities
    occluders: np.ndarray  # (n,): the `occluder` column, or empty strings


def load_annotated_images(labels: pd.DataFrame) -> list[AnnotatedImage]:
    """Decode each photo of `labels` whose faces all have boxes, or that has no face."""
    images = []
    for path, rows in labels.groupby("path", sort=False):
        faces = rows[rows["label"] != ""]
        boxes = faces[BOX_COLUMNS].to_numpy(np.float32)
        if not (boxes[:, 2:] > 0).all():
            continue
        photo = read_image(Path(str(path)))
        scale = min(1, MAX_SIDE_PIXELS / max(photo.shape))
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        boxes, landmarks = boxes * scale, parse_landmarks(faces) * scale
        weights = _compute_sampling_weights(faces, boxes, is_portrait=max(photo.shape) <= PORTRAIT_SIDE)
        face_labels, occluders = faces.reindex(columns=["label", "occluder"]).fillna("").to_numpy(str).T
        images.append(AnnotatedImage(photo, boxes, landmarks, face_labels, weights, occluders))
    return images


def _compute_sampling_weights(faces: pd.DataFrame, boxes: np.ndarray, *, is_portrait: bool) -> np.ndarray:
    """Weight large, real faces in full scenes higher, and also hands on faces, which resemble masks."""
    weights = ((boxes[:, 2] - 12) / 36).clip(0, 1) * (0.4 if is_portrait else 1)
    if "simulated" in faces:
        weights = np.where(faces["simulated"] == 1, weights / 2, weights)
    if "occluder" in faces:
        weights = np.where(faces["occluder"] == HAND_OCCLUDER, weights * 1.5, weights)
    return weights


class WeightedSampler:
    """Samples the faces that have one of `labels`, in proportion to their weights."""

    def __init__(
        self,
        images: list[AnnotatedImage],
        labels: tuple[str, ...],
        occluder_filter: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self.faces = [
            (image, index)
            for image in images
            for index in np.flatnonzero(np.isin(image.labels, labels) & (image.weights > 0))
            if occluder_filter(image.occluders[index])
        ]
        self.cumulative_weights = np.cumsum([image.weights[index] for image, index in self.faces])

    def sample_face(self, rng: np.random.Generator) -> tuple[AnnotatedImage, int]:
        """Return an image and the index of a face in it."""
        return self.faces[np.searchsorted(self.cumulative_weights, rng.random() * self.cumulative_weights[-1])]


def sample_random_box(image: AnnotatedImage, rng: np.random.Generator) -> np.ndarray:
    """Return a box with a face's aspect ratio at a uniformly random position in `image`."""
    height, width = image.photo.shape[:2]
    side = min(height, width) * rng.uniform(0.08, 0.6)
    return np.array([rng.uniform(0, width - side), rng.uniform(0, height - side), side, side * 1.25])
