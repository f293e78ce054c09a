"""Training samples and loss for the detectors: augmented square crops, with a target for each output cell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from keras import ops

from core.enums import MASK_CLASSES
from inference.imaging.boxes import compute_box_centres
from inference.imaging.cropping import compute_crop_transform, warp_image
from inference.training.datasets.annotated_images import AnnotatedImage, WeightedSampler, sample_random_box
from inference.training.datasets.augmentation import augment_image
from inference.training.datasets.data_loader import Sample
from inference.training.datasets.hard_negative_mining import HardNegatives
from inference.training.datasets.viewpoints import distort_affine, sample_tilt
from inference.training.networks.layers import Tensor

EMPTY_IMAGE_PROBABILITY = 0.12
HARD_NEGATIVE_SHARE = 0.12
# Sideways and inverted faces are negatives, so that the score tells a camera's orientation.
ROTATED_NEGATIVE_SHARE = 0.1
MIRRORED_LANDMARK_ORDER = [1, 0, 2, 4, 3]
# A cell's target: whether it enters the loss, its weight as a face, whether it has landmarks, then the
# face's centre from the cell and its size (in cells), and its landmarks (in face sizes).
IS_VALID, WEIGHT, HAS_LANDMARKS, CENTRE, SIZE, LANDMARKS = 0, 1, 2, slice(3, 5), slice(5, 7), slice(7, 17)


@dataclass(frozen=True)
class SampleGeometry:
    """The dimensions of a detector's samples, in pixels."""

    input_size: int
    stride: int  # between its cells
    face_size_range: tuple[int, int]  # sampled log-uniformly
    typical_size_range: tuple[int, int]  # at a turnstile; two fifths of the samples are drawn from this range
    min_face_width: int  # narrower faces are excluded from the loss


SAMPLE_GEOMETRIES = {
    "detector": SampleGeometry(128, 8, (13, 105), (24, 66), 8),
    "scout": SampleGeometry(96, 16, (15, 85), (21, 54), 11),
}


def generate_samples(
    scenes: list[AnnotatedImage], geometry: SampleGeometry, hard_negatives: HardNegatives, rng: np.random.Generator
) -> Iterator[Sample]:
    """Yield augmented squares of scenes with the targets of their cells, indefinitely."""
    side = geometry.input_size
    axis = np.arange(side // geometry.stride) + 0.5
    cell_centres = np.stack(np.meshgrid(axis, axis), axis=-1)
    min_width_cells = geometry.min_face_width / geometry.stride
    face_sampler = WeightedSampler(scenes, MASK_CLASSES)
    empty_scenes = [scene for scene in scenes if not len(scene.boxes)]
    while True:
        if rng.random() < 0.6:
            size = np.exp(rng.uniform(*np.log(geometry.face_size_range)))
        else:
            size = rng.uniform(*geometry.typical_size_range)
        span, degrees, choice = side / size, sample_tilt(rng), rng.random()
        if empty_scenes and choice < EMPTY_IMAGE_PROBABILITY:
            scene = empty_scenes[rng.integers(len(empty_scenes))]
            box, span = sample_random_box(scene, rng), rng.uniform(1.5, 5)
        elif hard_negatives and choice < EMPTY_IMAGE_PROBABILITY + HARD_NEGATIVE_SHARE:
            scene, box = hard_negatives[rng.integers(len(hard_negatives))]
        else:
            scene, face_index = face_sampler.sample_face(rng)
            box = scene.boxes[face_index]
            if rng.random() < ROTATED_NEGATIVE_SHARE:
                degrees = rng.choice((90, 180, 270)) + rng.uniform(-12, 12)
                scene = replace(scene, boxes=scene.boxes[:0], landmarks=scene.landmarks[:0])
        matrix = distort_affine(compute_crop_transform(box, side, span, degrees), side, rng)
        is_mirrored = rng.random() < 0.5
        if is_mirrored:
            matrix[0] *= -1
            matrix[0, 2] += side
        matrix[:, 2] += rng.uniform(-0.5, 0.5, 2) * (side - 0.7 * size)
        border = cv2.BORDER_REPLICATE if rng.random() < 0.7 else cv2.BORDER_CONSTANT
        image = augment_image(warp_image(scene.photo, matrix, side, border), size, rng)
        yield image, _build_targets(scene, cell_centres, matrix / geometry.stride, is_mirrored, min_width_cells)


def _build_targets(
    scene: AnnotatedImage, cell_centres: np.ndarray, matrix: np.ndarray, is_mirrored: bool, min_face_width: float
) -> np.ndarray:
    """Return each cell's target. `matrix` maps `scene` to cell units, which are those of `min_face_width` too."""
    targets = np.zeros((*cell_centres.shape[:2], LANDMARKS.stop), np.float32)
    targets[..., IS_VALID] = targets[..., SIZE] = 1
    linear, offset = matrix[:, :2], matrix[:, 2]
    centres = compute_box_centres(scene.boxes) @ linear.T + offset
    sizes = scene.boxes[:, 2:] * np.linalg.norm(linear, axis=1)
    landmarks = scene.landmarks[:, MIRRORED_LANDMARK_ORDER] if is_mirrored else scene.landmarks
    landmarks = landmarks @ linear.T + offset
    grid_side = len(cell_centres)
    is_visible = (np.abs(centres - grid_side / 2) < (grid_side + sizes) / 2).all(axis=1)
    for index in sorted(np.flatnonzero(is_visible), key=lambda index: -sizes[index, 0]):
        offsets = centres[index] - cell_centres
        is_assigned = (np.abs(offsets) <= np.maximum(0.22 * sizes[index], 0.75)).all(axis=-1)
        if sizes[index, 0] < min_face_width:
            targets[is_assigned & (targets[..., WEIGHT] == 0), IS_VALID] = 0
        elif is_assigned.any():
            relative_landmarks = (landmarks[index] - centres[index]) / sizes[index]
            targets[is_assigned, IS_VALID] = 1
            targets[is_assigned, WEIGHT] = min(1, 2 / is_assigned.sum() ** 0.5)
            targets[is_assigned, HAS_LANDMARKS] = np.isfinite(relative_landmarks).all()
            targets[is_assigned, CENTRE] = offsets[is_assigned]
            targets[is_assigned, SIZE] = sizes[index]
            targets[is_assigned, LANDMARKS] = np.nan_to_num(relative_landmarks).ravel()
    return targets


def compute_loss(targets: Tensor, cells: Tensor) -> Tensor:
    """Return the sum of quality focal loss on scores (Li et al. 2020), distance-IoU on boxes and L1 on landmarks."""
    weight, true_centre, true_size = targets[..., WEIGHT], targets[..., CENTRE], targets[..., SIZE]
    logit, centre, size = cells[..., 0], cells[..., 1:3], ops.exp(ops.minimum(cells[..., 3:5], 5))
    low, high = centre - size / 2, centre + size / 2
    true_low, true_high = true_centre - true_size / 2, true_centre + true_size / 2

    def compute_area(sides: Tensor) -> Tensor:
        return sides[..., 0] * sides[..., 1]

    intersection = compute_area(ops.relu(ops.minimum(high, true_high) - ops.maximum(low, true_low)))
    iou = intersection / (compute_area(size) + compute_area(true_size) - intersection)
    enclosing_size = ops.maximum(high, true_high) - ops.minimum(low, true_low)
    distance = ops.sum(ops.square(centre - true_centre), -1) / ops.sum(ops.square(enclosing_size), -1)
    quality = ops.stop_gradient(iou) * ops.sign(weight)
    focal_loss = ops.binary_crossentropy(quality, logit, from_logits=True) * ops.square(quality - ops.sigmoid(logit))
    landmark_loss = ops.mean(ops.abs(cells[..., 5:] - targets[..., LANDMARKS]), -1) * targets[..., HAS_LANDMARKS]
    total = 2 * focal_loss * targets[..., IS_VALID] + weight * (2 * (1 - iou + distance) + 2 * landmark_loss)
    return ops.sum(total) / (ops.sum(weight) + 1)
