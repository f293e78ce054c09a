"""Training samples and loss for the two-stage detector's verifier: jittered proposals on faces and on background."""

from collections.abc import Iterator

import numpy as np
from keras import ops

from core.enums import MASK_CLASSES
from inference.detectors.two_stage import VERIFIER_CROP_SCALE, encode_box_offsets
from inference.imaging.boxes import compute_iou
from inference.imaging.cropping import crop_box
from inference.training.datasets.annotated_images import AnnotatedImage, WeightedSampler
from inference.training.datasets.augmentation import augment_image
from inference.training.datasets.data_loader import Sample
from inference.training.datasets.hard_negative_mining import HardNegatives
from inference.training.networks.layers import Tensor

POSITIVE_IOU, NEGATIVE_IOU = 0.45, 0.25  # a proposal between the two is discarded


def generate_samples(
    scenes: list[AnnotatedImage], side: int, hard_negatives: HardNegatives, rng: np.random.Generator
) -> Iterator[Sample]:
    """Yield crops of proposals indefinitely. A target is 1 for a face or 0, followed by that face's box offsets."""
    face_sampler = WeightedSampler(scenes, MASK_CLASSES)
    while True:
        if hard_negatives and rng.random() < 0.35:
            scene, box = hard_negatives[rng.integers(len(hard_negatives))]
        else:
            scene, face_index = face_sampler.sample_face(rng)
            box = scene.boxes[face_index]
        jitter = 0.1 if rng.random() < 0.75 else 0.6
        sides = box[2:] * np.exp(rng.normal(0, 1.3 * jitter))
        centre = box[:2] + box[2:] * (0.5 + rng.normal(0, jitter, 2))
        proposal = np.concatenate([centre - sides / 2, sides])
        ious = compute_iou(proposal[None], scene.boxes)[0]
        best_iou = ious.max(initial=0)
        if NEGATIVE_IOU < best_iou < POSITIVE_IOU:
            continue
        target = np.zeros(5)
        if best_iou >= POSITIVE_IOU:
            target = np.r_[1, encode_box_offsets(proposal, scene.boxes[ious.argmax()])]
        image = crop_box(scene.photo, proposal, side, VERIFIER_CROP_SCALE)
        if rng.random() < 0.5:
            image = np.ascontiguousarray(image[:, ::-1])
            target[1] = -target[1]
        yield augment_image(image, side / 2, rng), target.astype(np.float32)


def compute_loss(targets: Tensor, outputs: Tensor) -> Tensor:
    """Return the cross-entropy of the score plus, for faces, the L1 error of the box offsets."""
    score_loss = ops.binary_crossentropy(targets[:, 0], outputs[:, 0], from_logits=True)
    box_loss = ops.sum(ops.abs(targets[:, 1:] - outputs[:, 1:]), axis=-1)
    return score_loss + 2 * targets[:, 0] * box_loss
