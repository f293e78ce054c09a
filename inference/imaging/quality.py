"""Classify a photo's exposure and sharpness. The result identifies failing cameras; no photo is discarded for it."""

import cv2
import numpy as np

from core.enums import PhotoQuality

DARK_THRESHOLD, BRIGHT_THRESHOLD = 65, 210  # mean grey levels, from Canário et al. 2022
THUMBNAIL_SIZE = (160, 120)  # the width and height at which quality is measured
BLUR_THRESHOLD = 0.11  # of `compute_sharpness`; it separates motion-blurred from sharp photos in dev deliveries


def _sum_squared_differences(grey: np.ndarray, row_offset: int) -> float:
    return cv2.norm(grey[row_offset:], grey[:-row_offset], cv2.NORM_L2SQR)


def compute_sharpness(grey: np.ndarray) -> float:
    """Return the ratio of fine to coarse detail along the blurrier axis. It does not depend on exposure."""
    return min(
        _sum_squared_differences(image, 1) / (_sum_squared_differences(image, 4) + 1)
        for image in (grey, cv2.transpose(grey))
    )


def classify_quality(thumbnail: np.ndarray) -> str:
    """Return the PhotoQuality value of a BGR `thumbnail` of THUMBNAIL_SIZE."""
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY)
    mean_level = cv2.mean(grey)[0]
    if mean_level < DARK_THRESHOLD:
        return PhotoQuality.DARK.value
    if mean_level > BRIGHT_THRESHOLD:
        return PhotoQuality.BRIGHT.value
    return PhotoQuality.BLURRED.value if compute_sharpness(grey) < BLUR_THRESHOLD else PhotoQuality.GOOD.value
