"""The distancing rule of Eyiokur et al. 2021: two people are too close within three shoulder widths."""

import numpy as np

from inference.imaging.boxes import compute_box_centres, compute_box_sizes

MIN_DISTANCE_SHOULDER_WIDTHS = 3  # times the two people's mean shoulder width
# In face sizes. Shoulders are about 2.3 wide from the front, but the rule uses their projected width at any angle.
SHOULDER_WIDTH = 1.8
SHOULDER_OFFSET = 1.1  # in face sizes, below the face's centre


def estimate_shoulders(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) centres and (n,) widths of the shoulders below the (n, 4) face `boxes`."""
    sizes = compute_box_sizes(boxes)
    return compute_box_centres(boxes) + np.outer(sizes, (0, SHOULDER_OFFSET)), SHOULDER_WIDTH * sizes


def find_close_pairs(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return an (n, n) matrix of whether two different people's shoulders violate the rule."""
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    min_distances = MIN_DISTANCE_SHOULDER_WIDTHS * (widths[:, None] + widths) / 2
    return (distances < min_distances) & ~np.eye(len(widths), dtype=bool)


def find_distance_violations(boxes: np.ndarray) -> np.ndarray:
    """Return an (n, n) matrix of whether the people with two of the face `boxes` violate the rule."""
    return find_close_pairs(*estimate_shoulders(boxes))
