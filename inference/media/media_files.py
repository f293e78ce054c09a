"""Process a list of photos and videos on a pool of threads."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from core.progress import ProgressCallback
from inference.errors import InferenceError
from inference.imaging.image_decoding import MAX_IMAGE_BYTES, MAX_PIXELS, decode_image
from inference.media.annotation import annotate_faces
from inference.media.blurring import blur_faces
from inference.media.file_discovery import ANNOTATED_STEM_SUFFIX, is_video
from inference.media.image_prediction import DetectOptions, PhotoPrediction, convert_to_records, predict_encoded_photo
from inference.media.tracking import summarise_track
from inference.media.video import TrackedVideo
from inference.runtime.model_registry import ModelRegistry

PHOTO_BUFFER_SIZE = 256  # photos submitted to the threads ahead of the consumer
VIDEO_COLUMNS = ("frame", "frames")


class FileResult(NamedTuple):
    path: Path
    records: list[dict[str, Any]]  # one for each face of a photo, or each person of a video
    error: str | None = None  # why the file cannot be read


@dataclass
class MediaProcessor:
    paths: list[Path]
    options: DetectOptions
    annotation_directory: Path | None
    blur: bool  # whether faces are blurred in annotated copies

    @cached_property
    def _has_videos(self) -> bool:
        return any(map(is_video, self.paths))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.options.columns + VIDEO_COLUMNS if self._has_videos else self.options.columns

    @cached_property
    def _common_directory(self) -> str:
        return os.path.commonpath([path.resolve().parent for path in self.paths])

    def process_files(self, model_directory: Path, cpu_count: int, progress: ProgressCallback) -> Iterator[FileResult]:
        """Yield the result of each of `paths`, in order."""
        cv2.setNumThreads(1)
        models = ModelRegistry(model_directory, 1 if self._has_videos else max(1, cpu_count // len(self.paths)))
        with ThreadPoolExecutor(cpu_count) as executor:  # decoding and inference release the GIL
            for are_videos, paths in groupby(self.paths, is_video):
                if are_videos:
                    yield from (self._process_video(path, models, executor, progress) for path in paths)
                else:
                    process_photo = partial(self._process_photo, models=models)
                    yield from executor.map(process_photo, paths, buffersize=PHOTO_BUFFER_SIZE)

    def _prepare_output_path(self, annotation_directory: Path, path: Path, suffix: str) -> Path:
        """Return the path of the annotated copy of `path`, which never equals it, and create its directory."""
        relative_path = path.resolve().relative_to(self._common_directory)
        output_path = annotation_directory / f"{relative_path}{ANNOTATED_STEM_SUFFIX}{suffix}"
        output_path.parent.mkdir(parents=True, exist_ok=True)
        return output_path

    def _process_photo(self, path: Path, models: ModelRegistry) -> FileResult:
        try:
            with path.open("rb") as stream:
                encoded_image = stream.read(MAX_IMAGE_BYTES + 1)
            prediction = predict_encoded_photo(encoded_image, models, self.options)
        except (InferenceError, OSError) as error:
            return FileResult(path, [], str(getattr(error, "strerror", error)))
        if self.annotation_directory:
            output_path = self._prepare_output_path(self.annotation_directory, path, ".jpg")
            output_path.write_bytes(self._render_photo(encoded_image, prediction))
        return FileResult(path, convert_to_records(prediction.faces, self.options.columns))

    def _render_photo(self, encoded_image: bytes, prediction: PhotoPrediction) -> bytes:
        photo, _ = decode_image(encoded_image, MAX_PIXELS)  # at full size
        if self.blur:
            blur_faces(photo, prediction.candidates.boxes)
        annotate_faces(photo, prediction.faces)
        return cv2.imencode(".jpg", photo)[1].tobytes()

    def _process_video(
        self, path: Path, models: ModelRegistry, executor: Executor, progress: ProgressCallback
    ) -> FileResult:
        try:
            video = TrackedVideo.from_file(path, models, self.options, executor, progress)
            if self.annotation_directory:
                output_path = self._prepare_output_path(self.annotation_directory, path, ".mp4")
                video.write_annotated(output_path, blur=self.blur)
        except InferenceError as error:
            return FileResult(path, [], str(error))
        records = [convert_to_records(summarise_track(track), self.columns)[0] for track in video.tracks]
        return FileResult(path, records)
