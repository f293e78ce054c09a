"""The two kinds of work that an inference worker does. A task holds all its inputs, so workers keep no state."""

from dataclasses import dataclass, replace
from typing import Self

from inference.cascade.camera_profile import CameraProfile

type PhotoBatch = list[list[str]]  # lists of photo paths, relative to the delivery


@dataclass(frozen=True)
class ClassificationTask:
    """Classify a batch of events. The result is a list of EventPrediction."""

    photo_paths: PhotoBatch  # by event, in the order taken
    cameras: list[CameraProfile]  # by event

    def __getitem__(self, indices: slice) -> Self:
        return type(self)(self.photo_paths[indices], self.cameras[indices])


@dataclass(frozen=True)
class ProfilingTask:
    """Estimate the profiles of some cameras. The result is a list of CameraProfile."""

    photo_paths: PhotoBatch  # by camera: one photo of each sampled event
    is_shared: bool = False  # each sample is of many cameras

    def __getitem__(self, indices: slice) -> Self:
        return replace(self, photo_paths=self.photo_paths[indices])


type Task = ClassificationTask | ProfilingTask
