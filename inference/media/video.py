"""Track the people in a video, and write an annotated copy of it."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from core.progress import ProgressCallback
from inference.detections import Detections, concatenate_detections
from inference.errors import InferenceError
from inference.media.annotation import annotate_faces
from inference.media.blurring import blur_faces, compute_blur_boxes
from inference.media.image_prediction import DetectOptions, PhotoPrediction, predict_photo
from inference.media.tracking import interpolate_track, track_faces
from inference.runtime.model_registry import ModelRegistry

MAX_FRAMES = 120_000  # over an hour at 30 frames a second
MAX_SIDE_PIXELS = 4096
FRAME_BUFFER_SIZE = 32  # decoded frames in memory


def _open_capture(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)


def _read_frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while True:
        has_frame, frame = capture.read()
        if not has_frame:
            return
        yield frame


def _check_frame_count(frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise InferenceError(f"it has more than {MAX_FRAMES:,} frames")


@dataclass(frozen=True)
class TrackedVideo:
    path: Path
    frame_rate: float  # frames a second
    tracks: list[Detections]
    candidates_by_frame: list[Detections]

    @classmethod
    def from_file(
        cls, path: Path, models: ModelRegistry, options: DetectOptions, executor: Executor, progress: ProgressCallback
    ) -> Self:
        """Predict every frame and track the faces. A track's frames vote, so the large classifier is not used."""
        capture = _open_capture(path)
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
        declared_frame_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        _check_frame_count(declared_frame_count)
        longer_side = max(capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if longer_side > MAX_SIDE_PIXELS:
            raise InferenceError(f"its longer side is {longer_side:.0f} pixels, above the limit of {MAX_SIDE_PIXELS}")
        predict_frame = partial(predict_photo, models=models, options=options, use_expert=False)
        predictions: list[PhotoPrediction] = []
        for prediction in executor.map(predict_frame, _read_frames(capture), buffersize=FRAME_BUFFER_SIZE):
            predictions.append(prediction)
            _check_frame_count(len(predictions))
            progress(len(predictions), max(declared_frame_count, len(predictions)))
        if not predictions:
            raise InferenceError("it is not a video that FFmpeg can decode")
        tracks = track_faces([prediction.faces for prediction in predictions], frame_rate)
        return cls(path, frame_rate, tracks, [prediction.candidates for prediction in predictions])

    def write_annotated(self, output_path: Path, *, blur: bool) -> None:
        """Write an annotated copy to `output_path`, as MPEG-4 without audio."""
        faces_by_frame = self._interpolate_faces()
        blur_boxes = compute_blur_boxes(self.candidates_by_frame, self.frame_rate) if blur else None
        writer, codec = cv2.VideoWriter(), cv2.VideoWriter.fourcc(*"mp4v")
        frames = _read_frames(_open_capture(self.path))
        # A recording may have grown since it was analysed. Its new frames are omitted, since they would not be blurred.
        for index, frame in zip(range(len(self.candidates_by_frame)), frames, strict=False):
            if index == 0 and not writer.open(str(output_path), codec, self.frame_rate, frame.shape[1::-1]):
                raise InferenceError(f"{output_path} cannot be written")
            if blur_boxes:
                blur_faces(frame, blur_boxes[index])
            if faces_by_frame:
                annotate_faces(frame, faces_by_frame[index])
            writer.write(frame)
        writer.release()

    def _interpolate_faces(self) -> list[Detections]:
        """Return each frame's faces to annotate, or an empty list if there is no track."""
        if not self.tracks:
            return []
        faces = concatenate_detections([interpolate_track(track) for track in self.tracks])
        faces = faces[np.argsort(faces.attributes["frame"], kind="stable")]
        bounds = np.searchsorted(faces.attributes["frame"], np.arange(len(self.candidates_by_frame) + 1))
        return [faces[start:stop] for start, stop in pairwise(bounds)]
