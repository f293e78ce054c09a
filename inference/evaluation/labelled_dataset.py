"""Labelled photos, as a table with a row for each face.

Its columns are the photo's `path`, `file` and `set`; the `event_key` that the photos of one event share, and that
event's sampling `weight`; a `label`, which is empty for a photo with no face and `unknown` for a face of no known
class; BOX_COLUMNS and `landmarks`, or NaN; and any further columns of the source.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from inference.errors import InferenceError

BOX_COLUMNS = ["x", "y", "w", "h"]
MIN_FACE_WIDTH = 16  # pixels; narrower faces are excluded from the metrics


def read_image(path: Path) -> np.ndarray:
    if (photo := cv2.imread(str(path))) is None:
        raise InferenceError(f"Cannot read the labelled photo {path}.")
    return photo


def parse_landmarks(rows: pd.DataFrame) -> np.ndarray:
    """Return the landmarks of `rows` as an (n, 5, 2) array, with NaN where a row has none."""
    numbers = [text.split() if isinstance(text, str) else ["nan"] * 10 for text in rows["landmarks"]]
    return np.array(numbers, np.float32).reshape(-1, 5, 2)


def list_dataset_names(labels: pd.DataFrame) -> tuple[str, ...]:
    return tuple(labels["set"].unique())
