"""A view is a photo as the networks see it: decoded, corrected by a camera profile and cropped to its region."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile, Region
from inference.detections import Detections
from inference.imaging.boxes import compute_box_centres
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE
from inference.imaging.preprocessing import Pixels

MIN_FACE_PIXELS = 64  # a photo is decoded large enough for its typical face to have this size
MAX_VIEW_PIXELS = 640  # of the longer side, which bounds the memory of a batch


@dataclass(frozen=True, eq=False)
class View:
    pixels: Pixels
    camera: CameraProfile
    origin: tuple[float, float]  # the corrected coordinates of the top left corner
    pixel_size: float  # in frame units
    encoded_image: bytes = b""  # the source, to decode again at a higher resolution

    @classmethod
    def from_photo(cls, photo: Pixels, camera: CameraProfile = UNKNOWN_CAMERA, encoded_image: bytes = b"") -> Self:
        """Wrap a whole photo that needs no correction."""
        height, width = photo.shape[:2]
        pixel_size = 1 / max(height, width)
        return cls(photo, camera, (-width * pixel_size / 2, -height * pixel_size / 2), pixel_size, encoded_image)

    @property
    def extent(self) -> float:
        """The longer side, in frame units."""
        return float(max(self.pixels.shape) * self.pixel_size)

    def compute_corrected_centres(self, boxes: np.ndarray) -> np.ndarray:
        """Return the (n, 2) corrected coordinates of the centres of (n, 4) `boxes`, which are in pixels."""
        return self.origin + compute_box_centres(boxes) * self.pixel_size

    def compute_uncorrected_centres(self, boxes: np.ndarray) -> np.ndarray:
        return self.compute_corrected_centres(boxes) @ np.linalg.inv(self.camera.correction_matrix).T

    def drop_static_faces(self, detections: Detections) -> Detections:
        for static_face in self.camera.static_faces:
            centres = self.compute_uncorrected_centres(detections.boxes)
            detections = detections[~static_face.match_faces(centres, detections.sizes * self.pixel_size)]
        return detections


def compute_decode_side(camera: CameraProfile) -> int:
    """Return the longer side, in pixels, that the whole photo needs when it is decoded for `camera`."""
    if camera.region is None or camera.typical_face_size is None:
        return EVENT_IMAGE_SIDE
    return max(EVENT_IMAGE_SIDE, round(MIN_FACE_PIXELS / camera.typical_face_size))


def compute_corrected_bounds(camera: CameraProfile, shape: tuple[int, ...]) -> Region:
    """Return the bounding rectangle of a photo of `shape`, once corrected."""
    half_sides = np.array([shape[1], shape[0]]) / max(shape[:2]) / 2
    half_width, half_height = (np.abs(camera.correction_matrix) @ half_sides).tolist()
    return Region(-half_width, -half_height, half_width, half_height)


def warp_photo(photo: np.ndarray, camera: CameraProfile, encoded_image: bytes = b"") -> View:
    """Correct the rotation and aspect ratio of `photo`, and crop it to the region of `camera`."""
    region = camera.region or compute_corrected_bounds(camera, photo.shape)
    origin = np.array([region.left, region.top])
    sides = np.array([region.right, region.bottom]) - origin
    source_pixel_size = 1 / max(photo.shape[:2])
    pixel_size = max(source_pixel_size, float(sides.max()) / MAX_VIEW_PIXELS)
    linear = camera.correction_matrix * source_pixel_size / pixel_size
    photo_centre = (np.array(photo.shape[1::-1]) - 1) / 2
    offset = -origin / pixel_size - 0.5 - linear @ photo_centre  # OpenCV puts a pixel's centre at integer coordinates
    width, height = np.maximum(1, np.round(sides / pixel_size)).astype(int).tolist()
    pixels = cv2.warpAffine(photo, np.column_stack([linear, offset]), (width, height), borderMode=cv2.BORDER_REPLICATE)
    return View(pixels, camera, (region.left, region.top), pixel_size, encoded_image)
