"""Face detectors. Each is a module that implements Detector, and an entry in `ModelRegistry._create_detector`."""

from typing import Protocol

import numpy as np

from inference.detections import Detections


class Detector(Protocol):
    def detect_faces(self, photos: list[np.ndarray], *, include_small: bool = False) -> list[Detections]:
        """Return the near faces of each BGR photo, by descending score; with `include_small`, the far ones too."""
