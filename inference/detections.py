"""The array-backed type for detected faces, and non-maximum suppression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np

from inference.imaging.boxes import compute_box_sizes

NMS_IOU_THRESHOLD = 0.3  # boxes with a higher IoU are of the same face


@dataclass(frozen=True)
class Detections:
    """Faces in a photo or a video, in its pixels. Indexing selects rows of every array."""

    boxes: np.ndarray  # (n, 4): x, y, w, h
    scores: np.ndarray  # (n,): from 0 to 1
    landmarks: np.ndarray  # (n, 5, 2): both eyes, the nose, both mouth corners; NaN if unknown
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)  # further (n, ...) arrays, such as `label`

    @classmethod
    def from_boxes(cls, boxes: Sequence[Any] | np.ndarray, scores: Sequence[float] | np.ndarray) -> Self:
        """Create detections without landmarks, sorted by descending score."""
        detections = cls.from_ordered_boxes(boxes, scores)
        return detections[np.argsort(-detections.scores)]

    @classmethod
    def from_ordered_boxes(cls, boxes: Sequence[Any] | np.ndarray, scores: Sequence[float] | np.ndarray) -> Self:
        """Create detections without landmarks, in the given order."""
        return cls(np.array(boxes, float).reshape(-1, 4), np.array(scores, float), np.full((len(scores), 5, 2), np.nan))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice | list[int]) -> Self:
        attributes = {name: values[index] for name, values in self.attributes.items()}
        return type(self)(self.boxes[index], self.scores[index], self.landmarks[index], attributes)

    @property
    def sizes(self) -> np.ndarray:
        return compute_box_sizes(self.boxes)

    def assign_attributes(self, **attributes: np.ndarray) -> Self:
        """Return a copy in which `attributes` are added or replaced."""
        return replace(self, attributes={**self.attributes, **attributes})


def concatenate_detections(parts: Sequence[Detections]) -> Detections:
    """Concatenate one or more `parts` that have the same attribute names."""
    return Detections(
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.landmarks for part in parts]),
        {name: np.concatenate([part.attributes[name] for part in parts]) for name in parts[0].attributes},
    )


def apply_nms(detections: Detections) -> Detections:
    """Apply non-maximum suppression to `detections`, and return them by descending score."""
    indices = cv2.dnn.NMSBoxes(detections.boxes.tolist(), detections.scores.tolist(), 0, NMS_IOU_THRESHOLD)
    return detections[np.asarray(indices, int)]
