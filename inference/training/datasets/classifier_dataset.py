"""Training samples for the classifiers: augmented crops of faces and of background."""

from collections.abc import Iterator

import cv2
import numpy as np

from core.enums import MASK_CLASSES
from inference.canario.quality_filters import apply_clahe
from inference.classifier import CROP_VERTICAL_OFFSET
from inference.errors import InferenceError
from inference.imaging.boxes import compute_iou
from inference.imaging.cropping import CROP_SCALE, compute_crop_transform, warp_image
from inference.imaging.synthetic_masks import TOP_EDGE_RANGES, draw_mask, is_frontal
from inference.training.datasets.annotated_images import (
    HAND_OCCLUDER,
    AnnotatedImage,
    WeightedSampler,
    sample_random_box,
)
from inference.training.datasets.augmentation import augment_image
from inference.training.datasets.data_loader import Sample
from inference.training.datasets.hard_negative_mining import HardNegatives
from inference.training.datasets.occluders import draw_beard, draw_held_object
from inference.training.datasets.viewpoints import apply_pitch, distort_affine, sample_tilt

CLASS_PROBABILITIES = (0.34, 0.14, 0.38, 0.14)  # mask, incorrect, none, no_face
SYNTHETIC_MASK_PROBABILITY = 0.17  # of frontal unmasked faces
BEARD_SHARE = 0.14  # of frontal unmasked faces
HELD_OBJECT_SHARE = {"mask": 0.08, "incorrect": 0.05, "none": 0.22}  # of frontal faces, by label
PITCH_SHARE = 0.2
SMALL_FACE_SHARE, SMALL_CROP_SIDES = 0.35, (30, 80)  # the sides are in pixels
LABEL_SMOOTHING = 0.04  # a few labels in a hundred are wrong
NO_FACE_INDEX = len(MASK_CLASSES)


def generate_samples(
    scenes: list[AnnotatedImage], side: int, hard_negatives: HardNegatives, rng: np.random.Generator
) -> Iterator[Sample]:
    """Yield augmented crops of `side` pixels with their smoothed one-hot targets, indefinitely."""
    samplers = [WeightedSampler(scenes, (label,)) for label in MASK_CLASSES]
    class_shares = np.array(CLASS_PROBABILITIES) * [*(bool(sampler.faces) for sampler in samplers), True]
    cumulative_shares = np.cumsum(class_shares) / class_shares.sum()
    targets = _build_smoothed_targets(len(CLASS_PROBABILITIES))
    empty_scenes = [scene for scene in scenes if not len(scene.boxes)]
    while True:
        class_index = int(np.searchsorted(cumulative_shares, rng.random()))
        # A small face is degraded at its own resolution and then upscaled, as at inference time.
        crop_side = int(rng.uniform(*SMALL_CROP_SIDES)) if rng.random() < SMALL_FACE_SHARE else side
        if class_index == NO_FACE_INDEX:
            scene, box = _sample_negative(scenes, empty_scenes, hard_negatives, rng)
            crop = warp_image(scene.photo, _sample_crop_transform(box, crop_side, rng), crop_side)
        else:
            scene, face_index = samplers[class_index].sample_face(rng)
            box, landmarks = scene.boxes[face_index], scene.landmarks[face_index]
            matrix = _sample_crop_transform(box, crop_side, rng)
            crop = warp_image(scene.photo, matrix, crop_side)
            if is_frontal(landmarks, box[2]) and not scene.occluders[face_index]:
                crop_landmarks = landmarks @ matrix[:, :2].T + matrix[:, 2]
                crop, label = _draw_occluder(crop, crop_landmarks, MASK_CLASSES[class_index], empty_scenes, rng)
                class_index = MASK_CLASSES.index(label)
        if rng.random() < PITCH_SHARE:
            crop = apply_pitch(crop, rng)
        yield cv2.resize(_augment_crop(crop, box, rng), (side, side)), targets[class_index]


def _sample_negative(
    scenes: list[AnnotatedImage],
    empty_scenes: list[AnnotatedImage],
    hard_negatives: HardNegatives,
    rng: np.random.Generator,
) -> tuple[AnnotatedImage, np.ndarray]:
    """Return a scene and a box with no face in it: usually a false positive of a detector, otherwise a random box."""
    if hard_negatives and rng.random() < 0.7:
        return hard_negatives[rng.integers(len(hard_negatives))]
    while True:
        candidates = empty_scenes if empty_scenes and rng.random() < 0.5 else scenes
        scene = candidates[rng.integers(len(candidates))]
        box = sample_random_box(scene, rng)
        if not (compute_iou(box[None], scene.boxes) > 0.02).any():
            return scene, box


def _sample_texture(empty_scenes: list[AnnotatedImage], side: int, rng: np.random.Generator) -> np.ndarray:
    scene = empty_scenes[rng.integers(len(empty_scenes))]
    return warp_image(
        scene.photo, compute_crop_transform(sample_random_box(scene, rng), side), side, oversampling_factor=1
    )


def _draw_occluder(
    crop: np.ndarray, landmarks: np.ndarray, label: str, empty_scenes: list[AnnotatedImage], rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Draw a mask, a beard or a held object on some crops. Return the crop and its resulting label.

    Masks and objects share their textures, and masked faces get objects too, so that only the shape predicts the label.
    """
    if label == "none" and rng.random() < BEARD_SHARE:
        crop = draw_beard(crop, landmarks, rng)
    if label == "none" and rng.random() < SYNTHETIC_MASK_PROBABILITY:
        position = str(rng.choice(list(TOP_EDGE_RANGES), p=(0.5, 0.35, 0.15)))
        texture = _sample_texture(empty_scenes, len(crop), rng) if empty_scenes and rng.random() < 0.35 else None
        crop = draw_mask(crop, landmarks, position, rng, texture)
        label = "mask" if position == "over_nose" else "incorrect"
    if empty_scenes and rng.random() < HELD_OBJECT_SHARE[label]:
        texture = _sample_texture(empty_scenes, len(crop), rng)
        crop = draw_held_object(crop, landmarks, texture, rng, covers_nose=label == "none" and rng.random() < 0.8)
    return crop, label


def generate_hand_samples(scenes: list[AnnotatedImage], side: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Yield crops of faces with and without a hand on them. A face with no `occluder` counts as without."""

    def is_other_occluder(occluder: str) -> bool:
        return occluder not in (HAND_OCCLUDER, "")

    samplers = [
        WeightedSampler(scenes, MASK_CLASSES, lambda occluder: occluder == HAND_OCCLUDER),
        WeightedSampler(scenes, MASK_CLASSES, is_other_occluder),
        WeightedSampler(scenes, MASK_CLASSES[2:], is_other_occluder),
        WeightedSampler(scenes, MASK_CLASSES, lambda occluder: occluder == ""),
    ]
    if not samplers[0].faces:
        raise InferenceError(f"--network hand needs labels whose `occluder` column has the value `{HAND_OCCLUDER}`.")
    shares = np.array([0.4, 0.2, 0.1, 0.3]) * [bool(sampler.faces) for sampler in samplers]
    hand_target, no_hand_target = _build_smoothed_targets(2)
    while True:
        sampler_index = rng.choice(len(samplers), p=shares / shares.sum())
        scene, face_index = samplers[sampler_index].sample_face(rng)
        box = scene.boxes[face_index]
        crop = warp_image(scene.photo, _sample_crop_transform(box, side, rng), side)
        yield _augment_crop(crop, box, rng), hand_target if sampler_index == 0 else no_hand_target


def _build_smoothed_targets(class_count: int) -> np.ndarray:
    return np.eye(class_count, dtype=np.float32) * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / class_count


def _augment_crop(crop: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.5:
        crop = cv2.flip(crop, 1)
    face_width = min(len(crop) / 1.4, 1.5 * box[2])
    return augment_image(crop, face_width, rng)


def _sample_crop_transform(box: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Return the inference-time crop transform of `box`, with a random scale, tilt, distortion and offset."""
    lowered_box = box + np.array([0, CROP_VERTICAL_OFFSET * box[3], 0, 0])
    matrix = compute_crop_transform(lowered_box, side, CROP_SCALE * np.exp(rng.uniform(-0.18, 0.2)), sample_tilt(rng))
    matrix = distort_affine(matrix, side, rng)
    matrix[:, 2] += side * rng.uniform(-0.07, 0.07, 2)
    return matrix


def generate_binary_samples(scenes: list[AnnotatedImage], side: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Yield MaskNet's samples: `mask` and all other faces equally often, with CLAHE as in the paper's pipeline."""
    samplers = [WeightedSampler(scenes, MASK_CLASSES[:1]), WeightedSampler(scenes, MASK_CLASSES[1:])]
    targets = np.eye(2, dtype=np.float32)
    while True:
        class_index = rng.integers(2)
        scene, face_index = samplers[class_index].sample_face(rng)
        crop = warp_image(scene.photo, _sample_crop_transform(scene.boxes[face_index], side, rng), side)
        if rng.random() < 0.5:
            crop = cv2.flip(crop, 1)
        yield apply_clahe(crop, tile_count=3), targets[class_index]  # a face spans three of a photo's tiles
