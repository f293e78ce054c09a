"""Affine transforms that crop a square around a box.

Crops use the detector's box as it is: aligning the eyes or refining the box changes accuracy by at most 0.001.
"""

import math

import cv2
import numpy as np

CROP_SCALE = 1.22  # a crop's side over the geometric mean of the box's sides: about 1.4 face widths
MAX_OVERSAMPLING_FACTOR = 4


def compute_oversampling_factor(matrix: np.ndarray) -> int:
    """Return the factor by which the output of the affine `matrix` must be enlarged for no pixel to be skipped."""
    scale = math.hypot(matrix[0, 0], matrix[0, 1])
    return max(1, min(MAX_OVERSAMPLING_FACTOR, int(0.4 + 1 / scale)))


def warp_image(
    image: np.ndarray, matrix: np.ndarray, side: int, border: int = cv2.BORDER_REPLICATE, oversampling_factor: int = 0
) -> np.ndarray:
    """Warp `image` by `matrix` into a square of `side` pixels. An `oversampling_factor` of 0 is computed."""
    factor = oversampling_factor or compute_oversampling_factor(matrix)
    warped = cv2.warpAffine(image, matrix * factor, (side * factor, side * factor), borderMode=border)
    if factor == 1:
        return warped
    return cv2.resize(warped, (side, side), interpolation=cv2.INTER_AREA)


def compute_crop_transform(
    box: np.ndarray, side: int, crop_scale: float = CROP_SCALE, degrees: float = 0
) -> np.ndarray:
    """Return the 2x3 matrix that centres `box` in a square of `side` pixels, rotated counterclockwise by `degrees`."""
    x, y, width, height = box.tolist()
    centre = (x + width / 2, y + height / 2)
    matrix = cv2.getRotationMatrix2D(centre, degrees, side / (crop_scale * math.sqrt(width * height)))
    matrix[:, 2] += (side / 2 - centre[0], side / 2 - centre[1])
    return matrix


def crop_box(image: np.ndarray, box: np.ndarray, side: int, crop_scale: float = CROP_SCALE) -> np.ndarray:
    """Return the (side, side, 3) crop of `image` around `box`."""
    return warp_image(image, compute_crop_transform(box, side, crop_scale), side)
