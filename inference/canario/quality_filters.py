"""The preprocessing and the quality filters' features of Canário et al. 2022."""

import cv2
import numpy as np

from inference.imaging.quality import BRIGHT_THRESHOLD, DARK_THRESHOLD

CLAHE_CLIP_LIMIT, CLAHE_TILE_COUNT = 40, 8  # as in the paper
KERNELS = {  # the standard kernels; the paper's text does not give its own
    "edge": np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], np.float32),
    "emboss": np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32),
}


def apply_clahe(photo: np.ndarray, tile_count: int = CLAHE_TILE_COUNT) -> np.ndarray:
    """Apply CLAHE to the luma of `photo`, with `tile_count` tiles along each side."""
    luma, *chroma = cv2.split(cv2.cvtColor(photo, cv2.COLOR_BGR2YCrCb))
    equalised_luma = cv2.createCLAHE(CLAHE_CLIP_LIMIT, (tile_count, tile_count)).apply(luma)
    return cv2.cvtColor(cv2.merge([equalised_luma, *chroma]), cv2.COLOR_YCrCb2BGR)


def _compute_histogram(grey: np.ndarray) -> np.ndarray:
    return cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()


def passes_histogram_check(photo: np.ndarray) -> bool:
    """Return whether mid-grey pixels outnumber both the dark and the bright ones: the histogram-range check."""
    histogram = _compute_histogram(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY))
    range_counts = np.add.reduceat(histogram, [0, DARK_THRESHOLD, BRIGHT_THRESHOLD + 1])
    return bool(range_counts.argmax() == 1)


def compute_texture_histogram(photo: np.ndarray, texture_name: str) -> np.ndarray:
    """Return the (256,) histogram of the `lbp`, `edge` or `emboss` map of `photo`, scaled to a maximum of 1."""
    grey = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
    if texture_name == "lbp":
        from skimage.feature import local_binary_pattern

        histogram = _compute_histogram(local_binary_pattern(grey, 8, 1).astype(np.uint8))
    else:
        histogram = _compute_histogram(cv2.filter2D(grey, -1, KERNELS[texture_name]))
    return histogram / histogram.max()
