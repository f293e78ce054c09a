"""MTCNN (Zhang et al. 2016), from the `mtcnn` package."""

import os

import cv2
import numpy as np

from inference.detections import Detections

MAX_SIDE_PIXELS = {False: 320, True: 1024}  # by `include_small`
# With a larger value, the package's pyramid shrinks below its network's input size, and it detects no face at all.
MIN_FACE_PIXELS = 14


class MtcnnDetector:
    def __init__(self) -> None:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        from mtcnn import MTCNN

        self.network = MTCNN()  # reused, because each instance leaks memory

    def detect_faces(self, photos: list[np.ndarray], *, include_small: bool = False) -> list[Detections]:
        max_side = MAX_SIDE_PIXELS[include_small]
        return [self._detect_at_scale(photo, min(1, max_side / max(photo.shape))) for photo in photos]

    def _detect_at_scale(self, photo: np.ndarray, scale: float) -> Detections:
        if min(photo.shape[:2]) * scale < 2 * MIN_FACE_PIXELS:
            return Detections.from_boxes([], [])
        resized = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        faces = self.network.detect_faces(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB), min_face_size=MIN_FACE_PIXELS)
        boxes = np.divide([face["box"] for face in faces], scale)
        return Detections.from_boxes(boxes, [face["confidence"] for face in faces])
