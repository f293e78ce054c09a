"""Mine the detectors' false positives, as hard negatives for training."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from inference.detectors.one_stage import OneStageDetector
from inference.imaging.boxes import compute_box_sizes, compute_intersection_areas
from inference.training.datasets.annotated_images import AnnotatedImage
from inference.training.datasets.augmentation import simulate_night_mode

HardNegatives = list[tuple[AnnotatedImage, np.ndarray]]


def mine_hard_negatives(scenes: list[AnnotatedImage], detectors: Sequence[OneStageDetector]) -> HardNegatives:
    """Return the false positives of `detectors` in `scenes`. Random boxes are too easy to be useful negatives."""
    false_positives = []
    rng = np.random.default_rng(0)
    for scene in scenes:
        for detector in detectors:
            if len(scene.boxes):
                false_positives += _mine_among_people(scene, detector)
            else:
                false_positives += _mine_empty_scene(scene, detector, rng)
    return false_positives


def _mine_empty_scene(scene: AnnotatedImage, detector: OneStageDetector, rng: np.random.Generator) -> HardNegatives:
    """Search `scene` at several scales, upright, inverted and in infrared, and return every detection."""
    false_positives = []
    for photo in (scene.photo, cv2.flip(scene.photo, 0), simulate_night_mode(scene.photo, len(scene.photo) / 3, rng)):
        variant = replace(scene, photo=photo)
        for input_size in (96, 128, 192, 256, 384):
            detections = detector.detect_at_scale([photo], input_size, 0.1)[0][:3]
            false_positives += [(variant, box) for box in detections.boxes]
    return false_positives


def _mine_among_people(scene: AnnotatedImage, detector: OneStageDetector) -> HardNegatives:
    """Return detections on backs, bags and clothes. A confident or small one is more likely an unlabelled face."""
    detections = detector.detect_at_scale([scene.photo], 160, 0.12)[0][:6]
    is_apart = compute_intersection_areas(detections.boxes, scene.boxes).sum(axis=1) == 0
    is_large = detections.sizes > np.median(compute_box_sizes(scene.boxes)) * 0.8
    return [(scene, box) for box in detections.boxes[is_apart & is_large & (detections.scores < 0.4)]]
