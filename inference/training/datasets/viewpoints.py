"""Geometric augmentation: tilted mounts, wrong aspect ratios, wide lenses, overhead views and lowered heads."""

import math

import cv2
import numpy as np

MAX_TILT_DEGREES = 42  # half the step between right-angle rotations, which camera profiles correct


def sample_tilt(rng: np.random.Generator) -> float:
    """Return a roll angle in degrees: usually small, and uniform up to MAX_TILT_DEGREES in a fifth of the samples."""
    if rng.random() < 0.2:
        return rng.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES)
    return rng.normal(0, 9)


def distort_affine(matrix: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Compose the 2x3 `matrix` with a random stretch and shear about the centre of a square of `side` pixels."""
    max_log_aspect = 0.35 if rng.random() < 0.25 else 0.1
    stretch = math.exp(rng.uniform(-max_log_aspect, max_log_aspect) / 2)
    shear = rng.uniform(-max_log_aspect, max_log_aspect) / 2
    distorted = matrix.copy()
    distorted[:, 2] -= side / 2
    distorted = np.array([[stretch, shear], [0, 1 / stretch]]) @ distorted
    distorted[:, 2] += side / 2
    return distorted


def apply_pitch(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Warp a square face crop in perspective, so that the chin recedes as it does when seen from above."""
    side = len(crop)
    perspective = rng.uniform(-0.25, 0.7) / side
    centring = np.array([[1, 0, -side / 2], [0, 1, -side / 2], [0, 0, 1]])
    pitch = np.array([[1, 0, 0], [0, rng.uniform(0.85, 1), 0], [0, perspective, 1]])
    homography = np.linalg.inv(centring) @ pitch @ centring
    return cv2.warpPerspective(crop, homography, (side, side), borderMode=cv2.BORDER_REPLICATE)
