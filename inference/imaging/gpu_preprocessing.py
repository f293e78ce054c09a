"""Decode, resize and crop photos in batches, in GPU memory: nvJPEG decodes, and CuPy resamples.

With the device `cpu`, the same code runs on NumPy and on nvImageCodec's CPU decoder, so any machine can test it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import batched
from typing import Any

import cv2
import numpy as np

from inference.errors import InferenceError
from inference.imaging.cropping import compute_crop_transform
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, count_halvings, decode_image, read_header
from inference.imaging.preprocessing import ImagePreprocessor
from inference.imaging.resampling import ImageStack, downscale_by_mean, sample_bilinear

BATCH_BYTES = 120_000_000  # of files and their pixels, decoded at once: 128 photos of 640 x 480
CROP_BATCH_SIZE = 128
CPU_ONLY_DEVICE_ID = -99999  # NVIMGCODEC_DEVICE_CPU_ONLY
BACKENDS = {"cuda": ("HW_GPU_ONLY", "GPU_ONLY", "HYBRID_CPU_GPU"), "cpu": ("CPU_ONLY",)}
MAX_SELF_TEST_ERROR = 2  # grey levels
JPEG_END_MARKER = b"\xff\xd9"


@dataclass(frozen=True, eq=False)
class DeviceImage:
    stack: ImageStack
    index: int
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class DeferredCrop:
    """A resized or cropped image that is computed only with its whole batch."""

    source: DeviceImage
    shape: tuple[int, int, int]
    grid: tuple[Sequence[float], Sequence[float]]  # see `sample_bilinear`
    halving_count: int = 0  # of the source, before it is sampled
    oversampling_factor: int = 1  # it is sampled this many times larger, and then reduced


def _group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterable[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()


class GpuImagePreprocessor(ImagePreprocessor):
    def __init__(self, device: str) -> None:
        os.environ.setdefault("PYNVIMGCODEC_VERBOSITY", "0")  # OpenCV retries any photo that it cannot decode
        from nvidia import nvimgcodec

        self.xp = import_module("cupy" if device == "cuda" else "numpy")
        self.decoder = nvimgcodec.Decoder(
            **({} if device == "cuda" else {"device_id": CPU_ONLY_DEVICE_ID}),
            max_num_cpu_threads=1,
            backends=[nvimgcodec.Backend(getattr(nvimgcodec.BackendKind, name)) for name in BACKENDS[device]],
            options=":fancy_upsampling=0",  # so that, once halved, its colours are those of OpenCV's half-size decoding
        )

    def decode_next_images(self, image_iterators: Sequence[Iterator[bytes]]) -> list[DeviceImage | None]:
        images: dict[int, DeviceImage] = {}
        pending_indices = list(range(len(image_iterators)))
        while pending_indices:
            attempted_indices: list[int] = []
            images.update(self._decode_files(_read_next_files(image_iterators, pending_indices, attempted_indices)))
            pending_indices = [index for index in attempted_indices if index not in images]
        return [images.get(index) for index in range(len(image_iterators))]

    def _decode_files(self, files: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, DeviceImage]]:
        """Yield `(index, image)` for each decodable file. OpenCV decodes any that nvJPEG might decode differently."""
        batch, batch_bytes = [], 0
        for index, data in files:
            with suppress(InferenceError):
                header = read_header(data, EVENT_IMAGE_SIDE)
                is_complete = data.rstrip(b"\0").endswith(JPEG_END_MARKER)
                if header.is_standard_jpeg and is_complete and header.is_divisible:
                    batch.append((index, data, header.downscale_factor))
                    batch_bytes += len(data) + 3 * header.width * header.height
                else:
                    yield index, self._decode_on_cpu(data)
            if batch_bytes >= BATCH_BYTES:
                yield from self._decode_batch(batch)
                batch, batch_bytes = [], 0
        yield from self._decode_batch(batch)

    def _decode_batch(self, files: list[tuple[int, bytes, int]]) -> Iterator[tuple[int, DeviceImage]]:
        """Decode each `(index, data, downscale_factor)`, and stack the images that have the same shape."""
        full_size_images = self._decode_full_size([data for _, data, _ in files])
        decoded = []
        for (index, data, downscale_factor), image in zip(files, full_size_images, strict=True):
            if image is not None:
                decoded.append((index, downscale_factor, image))
                continue
            with suppress(InferenceError):
                yield index, self._decode_on_cpu(data)
        for group in _group_by(decoded, lambda item: item[2].shape):
            indices, downscale_factors, images = zip(*group, strict=True)
            rgb_stack = downscale_by_mean(self.xp, self.xp.stack(images), downscale_factors[0])
            stack = self.xp.ascontiguousarray(rgb_stack[..., ::-1])
            for stack_index, index in enumerate(indices):
                yield index, DeviceImage(stack, stack_index, stack.shape[1:])

    def _decode_full_size(self, files: list[bytes]) -> list[Any]:
        """Return the RGB pixels of each of `files`, oriented by EXIF, or None where decoding fails."""
        images = self.decoder.decode(files) if files else []
        return [None if image is None else self.xp.asarray(image) for image in images]

    def _decode_on_cpu(self, data: bytes) -> DeviceImage:
        return self.from_host_array(decode_image(data, EVENT_IMAGE_SIDE)[0])

    def from_host_array(self, image: np.ndarray) -> DeviceImage:
        return DeviceImage(self.xp.asarray(image[None]), 0, image.shape)

    def resize_image(self, image: DeviceImage, size: tuple[int, int]) -> DeferredCrop:
        halving_count = count_halvings(image.shape, size)
        source_size = [side >> halving_count for side in image.shape[1::-1]]
        steps = [source_side / side for source_side, side in zip(source_size, size, strict=True)]
        origin = [(step - 1) / 2 for step in steps]
        return DeferredCrop(image, (size[1], size[0], 3), (origin, steps), halving_count=halving_count)

    def crop_image(self, image: DeviceImage, matrix: np.ndarray, side: int, oversampling_factor: int) -> DeferredCrop:
        (scale, _, offset_x), (_, _, offset_y) = matrix.tolist()
        origin, step = [-offset_x / scale, -offset_y / scale], 1 / scale / oversampling_factor
        return DeferredCrop(image, (side, side, 3), (origin, [step, step]), oversampling_factor=oversampling_factor)

    def fill_batch(self, batch_buffer: ImageStack, crops: Sequence[DeferredCrop]) -> None:
        """Compute `crops`, which all have one shape, into the first `len(crops)` rows of `batch_buffer`."""

        def get_group_key(index: int) -> Hashable:
            return id(crops[index].source.stack), crops[index].halving_count, crops[index].oversampling_factor

        for indices in _group_by(range(len(crops)), get_group_key):
            first_crop = crops[indices[0]]
            stack, factor = first_crop.source.stack, first_crop.oversampling_factor
            source_indices = [crops[index].source.index for index in indices]
            if first_crop.halving_count:
                stack = downscale_by_mean(self.xp, stack[self.xp.asarray(source_indices)], 2**first_crop.halving_count)
                source_indices = list(range(len(indices)))
            grids = np.array([crops[index].grid for index in indices])
            height, width, _ = first_crop.shape
            sampled = sample_bilinear(self.xp, stack, source_indices, grids, (width * factor, height * factor))
            batch_buffer[self.xp.asarray(indices)] = downscale_by_mean(self.xp, sampled, factor)

    def get_pointer(self, batch_buffer: ImageStack) -> int:
        return int(batch_buffer.ctypes.data if isinstance(batch_buffer, np.ndarray) else batch_buffer.data.ptr)

    def to_host_arrays(self, images: Iterable[DeferredCrop]) -> Iterator[np.ndarray]:
        for crops in batched(images, CROP_BATCH_SIZE, strict=False):
            batch_buffer = self.xp.empty((len(crops), *crops[0].shape), np.uint8)
            self.fill_batch(batch_buffer, crops)
            yield from batch_buffer if isinstance(batch_buffer, np.ndarray) else batch_buffer.get()

    def run_self_test(self) -> None:
        """Raise InferenceError unless a test image decodes, resizes and crops as it does on the CPU."""
        blocks = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
        data = cv2.imencode(".jpg", cv2.resize(blocks, (640, 480)))[1].tobytes()
        if self._decode_full_size([data])[0] is None:
            raise InferenceError("nvJPEG returned no image for a baseline JPEG")
        matrix = compute_crop_transform(np.array([150, 20, 90, 110]), 96)
        preprocessors: list[ImagePreprocessor] = [self, ImagePreprocessor()]
        outputs = []
        for preprocessor in preprocessors:
            (image,) = preprocessor.decode_next_images([iter([data])])
            crops = preprocessor.resize_image(image, (96, 96)), preprocessor.crop_image(image, matrix, 96, 2)
            outputs.append(np.array(list(preprocessor.to_host_arrays(crops)), int))
        mean_error = np.abs(outputs[0] - outputs[1]).mean()
        if mean_error > MAX_SELF_TEST_ERROR:
            raise InferenceError(f"its pixels differ from the CPU's by {mean_error:.1f} grey levels on average")


def _read_next_files(
    image_iterators: Sequence[Iterator[bytes]], indices: list[int], attempted_indices: list[int]
) -> Iterator[tuple[int, bytes]]:
    """Lazily yield `(index, next file)` for each of `indices` that has one, and append it to `attempted_indices`."""
    for index in indices:
        if (data := next(image_iterators[index], None)) is not None:
            attempted_indices.append(index)
            yield index, data
