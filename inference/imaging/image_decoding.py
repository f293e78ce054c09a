"""Decode photos, at the lowest resolution that the caller needs.

OpenCV is the only decoder: simplejpeg gives identical pixels and saves just 4% of an event's time.
"""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from inference.errors import InferenceError

# The longer side, in pixels, at which an event's photos are decoded. At half of it, a face would be 29 to 58 pixels
# wide, which is less than the 68 that it occupies in the classifier's input.
EVENT_IMAGE_SIDE = 320
REENCODED_IMAGE_SIDE = 640
MAX_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 64_000_000
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
REDUCED_READ_FLAGS = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
JPEG_START_MARKER, JPEG_END_MARKER = b"\xff\xd8", b"\xff\xd9"
JPEG_MISSING_BLOCK_LEVEL = 128  # libjpeg fills the blocks after a premature end marker with this grey

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is lower than Pillow's limit
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # callers report decoding errors themselves


class ImageHeader(NamedTuple):
    width: int
    height: int
    downscale_factor: int  # 1, 2, 4 or 8; a JPEG decodes faster at a reduced size
    is_standard_jpeg: bool  # colour or greyscale, not CMYK

    @property
    def is_divisible(self) -> bool:
        return self.width % self.downscale_factor == self.height % self.downscale_factor == 0


def read_header(data: bytes, min_side: int) -> ImageHeader:
    """Parse the header of `data`, and choose the largest downscale that leaves a longer side of `min_side` pixels.

    Raise InferenceError, without decoding any pixel, if `data` is too large or is not in one of IMAGE_FORMATS.
    """
    if len(data) > MAX_IMAGE_BYTES:
        raise InferenceError(f"it is larger than {MAX_IMAGE_BYTES // 10**6} MB")
    pixel_limit_message = f"it has more than {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=IMAGE_FORMATS)
    except (OSError, ValueError) as error:
        raise InferenceError(f"it is not a photo ({', '.join(IMAGE_FORMATS)})") from error
    except Image.DecompressionBombError as error:
        raise InferenceError(pixel_limit_message) from error
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise InferenceError(pixel_limit_message)
    max_factor = min(max(width, height) / min_side, width, height)
    downscale_factor = next((factor for factor in REDUCED_READ_FLAGS if factor <= max_factor), 1)
    return ImageHeader(width, height, downscale_factor, image.format == "JPEG" and image.mode != "CMYK")


def decode_image(data: bytes, min_side: int) -> tuple[np.ndarray, int]:
    """Return upright BGR pixels, downscaled no further than a longer side of `min_side`, and the downscale factor."""
    downscale_factor = read_header(data, min_side).downscale_factor
    flags = REDUCED_READ_FLAGS.get(downscale_factor, cv2.IMREAD_COLOR)
    photo = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if photo is None and _lacks_only_end_marker(data):
        photo = cv2.imdecode(np.frombuffer(data + JPEG_END_MARKER, np.uint8), flags)
    if photo is None:
        raise InferenceError("it is corrupt or truncated")
    return photo, downscale_factor


def _lacks_only_end_marker(data: bytes) -> bool:
    """Return whether `data` is a JPEG whose scan reaches its last row of blocks. Some encoders omit the end marker."""
    if not data.startswith(JPEG_START_MARKER):
        return False
    try:
        image = Image.open(io.BytesIO(data + JPEG_END_MARKER))
        image.draft("L", (1, 1))  # one pixel for each block
        last_row = np.asarray(image)[-1]
    except OSError, ValueError:
        return False
    return bool((last_row != JPEG_MISSING_BLOCK_LEVEL).any())


def count_halvings(shape: tuple[int, ...], size: tuple[int, int]) -> int:
    """Return how often a photo of `shape` must be halved before it is resized to `size` without aliasing."""
    return max(0, math.ceil(math.log2(min(shape[1] / size[0], shape[0] / size[1]) / 2.6)))


def resize_image(photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize `photo` to `size`, a (width, height). Halving and then interpolating is OpenCV's fastest method."""
    for _ in range(count_halvings(photo.shape, size)):
        photo = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(photo, size)


def decode_valid_images(encoded_images: Iterable[bytes], min_side: int) -> Iterator[np.ndarray]:
    """Lazily decode `encoded_images`, skipping those that cannot be decoded."""
    for data in encoded_images:
        with suppress(InferenceError):
            yield decode_image(data, min_side)[0]


def reencode_without_metadata(encoded_images: Iterable[bytes]) -> Iterator[bytes]:
    """Re-encode each decodable image as a JPEG without EXIF, downscaled toward REENCODED_IMAGE_SIDE."""
    for photo in decode_valid_images(encoded_images, REENCODED_IMAGE_SIDE):
        yield cv2.imencode(".jpg", photo)[1].tobytes()
