"""What is constant about one camera: its geometry, where passengers appear, and faces that are not passengers.

Lengths are in frame units, so that they hold at any resolution: the longer side of the stored photo is 1, and the
origin is its centre. Corrected coordinates are those after the aspect ratio and the rotation have been corrected.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MIN_NEAR_FACE_SIZE = 0.17  # a median face of this size needs neither a region of interest nor a larger detector input
STATIC_MAX_OFFSET = 0.3  # of the static face's size
STATIC_MAX_SIZE_RATIO = 1.4


class Region(NamedTuple):
    """A rectangle in corrected coordinates."""

    left: float
    top: float
    right: float
    bottom: float


class StaticFace(NamedTuple):
    """The centre and size, in uncorrected coordinates, of a conductor, a driver or a poster."""

    x: float
    y: float
    size: float

    def match_faces(self, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return whether each face of the (n, 2) `centres` and (n,) `sizes` has this position and size."""
        offsets = np.hypot(centres[:, 0] - self.x, centres[:, 1] - self.y)
        has_similar_size = np.abs(np.log(sizes / self.size)) < math.log(STATIC_MAX_SIZE_RATIO)
        return (offsets < STATIC_MAX_OFFSET * self.size) & has_similar_size


@dataclass(frozen=True)
class CameraProfile:
    """The default values describe an unknown camera, whose events are searched one by one."""

    rotation_degrees: int = 0  # counterclockwise; makes faces upright
    aspect_correction: float = 1.0  # multiplies the stored photo's ratio of width to height
    region: Region | None = None  # None is the whole photo
    face_size_range: tuple[float, float] | None = None  # the 10th and 90th percentiles of passengers' face sizes
    static_faces: tuple[StaticFace, ...] = ()
    is_classifiable: bool = True  # False if the models are uncertain about most of its faces
    is_shared: bool = False  # estimated from many cameras' events, so that any one camera may differ from it

    @cached_property
    def correction_matrix(self) -> np.ndarray:
        """The 2x2 matrix from uncorrected to corrected coordinates. It preserves areas, and so face sizes."""
        angle, stretch = math.radians(self.rotation_degrees), math.sqrt(self.aspect_correction)
        rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        return rotation @ np.diag([stretch, 1 / stretch])

    @cached_property
    def typical_face_size(self) -> float | None:
        return math.sqrt(math.prod(self.face_size_range)) if self.face_size_range else None

    @cached_property
    def needs_warp(self) -> bool:
        return bool(self.rotation_degrees or self.aspect_correction != 1 or self.region)

    @property
    def is_unusual(self) -> bool:
        return not self.is_shared and (self.needs_warp or bool(self.static_faces) or not self.is_classifiable)


UNKNOWN_CAMERA = CameraProfile()
