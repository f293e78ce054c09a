"""Resize and crop a batch of images, to within one grey level of OpenCV's result for each.

`xp` is the NumPy or the CuPy module. A stack is a uint8 array of that module: (images, height, width, 3).
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

type ImageStack = Any


def downscale_by_mean(xp: ModuleType, stack: ImageStack, factor: int) -> ImageStack:
    """Replace each square of `factor` by `factor` pixels with its mean. A remainder at the edges is dropped."""
    if factor == 1:
        return stack
    height, width = (side // factor * factor for side in stack.shape[1:3])
    total = xp.zeros((len(stack), height // factor, width // factor, 3), np.uint16)
    for row, column in np.ndindex(factor, factor):
        total += stack[:, row:height:factor, column:width:factor]
    return xp.rint(total.astype(np.float32) / factor**2).astype(np.uint8)


def _compute_bilinear_weights(xp: ModuleType, coordinates: np.ndarray, length: int) -> Iterator[tuple[Any, Any]]:
    """Yield `(indices, weights)` of the pixels below `coordinates`, then above. Indices are clipped to `length`."""
    lower = np.floor(coordinates)
    fractions = coordinates - lower
    for indices, weights in ((lower, 1 - fractions), (lower + 1, fractions)):
        yield xp.asarray(indices.clip(0, length - 1).astype(np.int32)), xp.asarray(weights.astype(np.float32))


def sample_bilinear(
    xp: ModuleType, stack: ImageStack, image_indices: list[int], grids: np.ndarray, size: tuple[int, int]
) -> ImageStack:
    """Sample an output of `size` (width, height) from each of the `image_indices` of `stack`.

    `grids` is (n, 2, 2): the (x, y) of each output's first pixel in its source, then the (x, y) step between pixels.
    """
    width, height = size
    x_coordinates = grids[:, 0, [0]] + grids[:, 1, [0]] * np.arange(width)
    y_coordinates = grids[:, 0, [1]] + grids[:, 1, [1]] * np.arange(height)
    stack_indices = xp.asarray(image_indices)[:, None, None]
    column_terms = list(_compute_bilinear_weights(xp, x_coordinates[:, None, :], stack.shape[2]))
    total = xp.zeros((len(image_indices), height, width, 3), np.float32)
    for rows, row_weights in _compute_bilinear_weights(xp, y_coordinates[:, :, None], stack.shape[1]):
        for columns, column_weights in column_terms:
            total += stack[stack_indices, rows, columns] * (row_weights * column_weights)[..., None]
    return xp.rint(total).astype(np.uint8)
