"""The ensemble of Canário et al. 2022, algorithm 1: group several detectors' boxes, and average each group."""

from collections.abc import Sequence

import numpy as np

from inference.detections import Detections, concatenate_detections
from inference.detectors import Detector

EPSILON = 0.9  # as in the paper


def fuse_detections(detections_by_detector: Sequence[Detections]) -> Detections:
    """Group similar boxes, and return each group's mean box. A group may have a single box.

    Similarity is that of groupRectangles, which OpenCV 5 removed: all edges differ by at most EPSILON times the smaller
    size. A group's score is the mean over all detectors, so agreement raises it.
    """
    from scipy.sparse.csgraph import connected_components

    faces = concatenate_detections(detections_by_detector)
    if not len(faces):
        return faces
    top_left, sides = faces.boxes[:, :2], faces.boxes[:, 2:]
    edges = np.hstack([top_left, top_left + sides])
    tolerances = EPSILON * np.minimum(sides[:, None], sides).mean(axis=-1)
    is_similar = np.abs(edges[:, None] - edges).max(axis=-1) <= tolerances
    group_count, group_indices = connected_components(is_similar)
    groups = [faces[group_indices == index] for index in range(group_count)]
    scores = [min(1, group.scores.sum() / len(detections_by_detector)) for group in groups]
    return Detections.from_boxes([group.boxes.mean(axis=0) for group in groups], scores)


class EnsembleDetector:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.detectors = detectors

    def detect_faces(self, photos: list[np.ndarray], *, include_small: bool = False) -> list[Detections]:
        results = [detector.detect_faces(photos, include_small=include_small) for detector in self.detectors]
        return [fuse_detections(photo_results) for photo_results in zip(*results, strict=True)]
