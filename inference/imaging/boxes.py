"""Geometry of (n, 4) arrays of x, y, w, h boxes."""

import numpy as np


def compute_box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the geometric mean of each box's sides."""
    return np.sqrt(boxes[:, 2] * boxes[:, 3])


def compute_box_centres(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, :2] + boxes[:, 2:] / 2


def compute_enclosing_box(boxes: np.ndarray) -> np.ndarray:
    """Return the smallest box that contains all of `boxes`."""
    top_left = boxes[:, :2].min(axis=0)
    bottom_right = (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return np.concatenate([top_left, bottom_right - top_left])


def compute_intersection_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) intersection areas of the n boxes of `first` with the m boxes of `second`."""
    first, second = first[:, None], second[None]
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    return (bottom_right - top_left).clip(0).prod(axis=-1)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, m) intersection over union of the n boxes of `first` with the m boxes of `second`."""
    intersections = compute_intersection_areas(first, second)
    return intersections / (first[:, None, 2:].prod(axis=-1) + second[:, 2:].prod(axis=-1) - intersections)


def slice_region(photo: np.ndarray, left: float, top: float, width: float, height: float) -> np.ndarray:
    """Return a view of the part of a box that lies within `photo`, which may be empty."""
    return photo[max(0, int(top)) : max(0, int(top + height) + 1), max(0, int(left)) : max(0, int(left + width) + 1)]
