"""Decode, resize and crop photos for the networks, on the CPU. `gpu_preprocessing` has the same interface."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from inference.imaging import image_decoding
from inference.imaging.cropping import warp_image

type Pixels = Any  # a BGR array, or a handle to one on a GPU; callers may use only its `shape`


class ImagePreprocessor:
    def decode_next_images(self, image_iterators: Sequence[Iterator[bytes]]) -> Iterable[Pixels | None]:
        """Return the next decodable image of each of `image_iterators`, or None where there is none."""
        side = image_decoding.EVENT_IMAGE_SIDE
        return (next(image_decoding.decode_valid_images(images, side), None) for images in image_iterators)

    def from_host_array(self, image: np.ndarray) -> Pixels:
        """Return a BGR `image` in the form that `decode_next_images` returns."""
        return image

    def resize_image(self, image: Pixels, size: tuple[int, int]) -> Pixels:
        """Resize `image` to `size`, which is (width, height)."""
        return image_decoding.resize_image(image, size)

    def crop_image(self, image: Pixels, matrix: np.ndarray, side: int, oversampling_factor: int) -> Pixels:
        """Crop as `warp_image` does, by a `matrix` that scales and translates but does not rotate."""
        return warp_image(image, matrix, side, oversampling_factor=oversampling_factor)

    def to_host_arrays(self, images: Iterable[Pixels]) -> Iterable[np.ndarray]:
        """Return resized or cropped `images`, all of one shape, as NumPy arrays."""
        return images
