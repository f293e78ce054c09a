"""dlib's CNN face detector (King 2015), with the weights in `face-recognition-models`."""

from importlib.metadata import distribution

import cv2
import numpy as np

from inference.detections import Detections

WEIGHTS_PATH = "face_recognition_models/models/mmod_human_face_detector.dat"
MAX_SIDE_PIXELS = {False: 400, True: 1024}  # by `include_small`; it detects no face under about 70 pixels


class DlibCnnDetector:
    def __init__(self) -> None:
        import dlib

        # The package is not imported, because it depends on the removed pkg_resources.
        weights_path = distribution("face-recognition-models").locate_file(WEIGHTS_PATH)
        self.network = dlib.cnn_face_detection_model_v1(str(weights_path))

    def detect_faces(self, photos: list[np.ndarray], *, include_small: bool = False) -> list[Detections]:
        return [self._detect_at_scale(photo, MAX_SIDE_PIXELS[include_small] / max(photo.shape)) for photo in photos]

    def _detect_at_scale(self, photo: np.ndarray, scale: float) -> Detections:
        if min(photo.shape[:2]) * scale < 80:
            return Detections.from_boxes([], [])
        faces = self.network(cv2.cvtColor(cv2.resize(photo, None, fx=scale, fy=scale), cv2.COLOR_BGR2RGB), 0)
        boxes = [(face.rect.left(), face.rect.top(), face.rect.width(), face.rect.height()) for face in faces]
        scores = np.tanh([face.confidence for face in faces])  # dlib's confidence is a margin, from 0 to about 1.2
        return Detections.from_boxes(np.divide(boxes, scale), scores)
