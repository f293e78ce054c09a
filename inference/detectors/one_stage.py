"""The one-stage, anchor-free face detector."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from inference.detections import Detections, apply_nms, concatenate_detections
from inference.imaging.boxes import compute_intersection_areas
from inference.imaging.preprocessing import Pixels
from inference.runtime.onnx_model import OnnxModel

INPUT_SIZE_MULTIPLE = 32  # the sides of the network's input are multiples of this
DEFAULT_SIDE_PIXELS = 160  # the longer side of the input, for near faces
MIN_SCORE = 0.35
MIN_SIDE_PIXELS, MAX_SIDE_PIXELS, MAX_PYRAMID_STEP = 96, 1280, 3
MIN_LEVEL_FACE_PIXELS, MAX_LEVEL_FACE_PIXELS = 20, 85  # the face sizes that each pyramid level reports


class OneStageDetector:
    """Decodes the network's grid of cells. A cell has a score logit, the offset of its face's centre (in cells), the
    face's log size (in cells) and five landmarks (offsets from the centre, in face sizes)."""

    def __init__(self, model: OnnxModel) -> None:
        self.model = model

    def detect_faces(
        self, photos: list[np.ndarray], *, include_small: bool = False, min_score: float = MIN_SCORE
    ) -> list[Detections]:
        if include_small:
            return [self._detect_on_pyramid(photo, min_score) for photo in photos]
        return self.detect_at_scale(photos, DEFAULT_SIDE_PIXELS, min_score)

    def _detect_on_pyramid(self, photo: np.ndarray, min_score: float) -> Detections:
        """Detect faces of every size, from one that fills `photo` to the smallest that its resolution allows."""
        photo_side = max(photo.shape)
        largest_side = min(MAX_SIDE_PIXELS, max(DEFAULT_SIDE_PIXELS, photo_side * 5 // 4))
        level_count = 1 + math.ceil(math.log(largest_side / MIN_SIDE_PIXELS, MAX_PYRAMID_STEP))
        input_sizes = np.geomspace(MIN_SIDE_PIXELS, largest_side, level_count)
        level_detections = []
        for input_size in input_sizes:
            (detections,) = self.detect_at_scale([photo], round(input_size), min_score)
            face_pixels = detections.sizes * input_size / photo_side
            is_large_enough = (face_pixels >= MIN_LEVEL_FACE_PIXELS) | (input_size == input_sizes[-1])
            is_small_enough = (face_pixels <= MAX_LEVEL_FACE_PIXELS) | (input_size == input_sizes[0])
            level_detections.append(detections[is_large_enough & is_small_enough])
        return _drop_nested_boxes(apply_nms(concatenate_detections(level_detections)))

    def detect_at_scale(self, photos: Iterable[Pixels], input_size: int, min_score: float) -> list[Detections]:
        """Detect the faces of each photo, with its longer side resized to `input_size` pixels."""
        return self.detect_at_scales(((photo, input_size) for photo in photos), min_score)

    def detect_at_scales(self, inputs: Iterable[tuple[Pixels, int]], min_score: float) -> list[Detections]:
        """Detect the faces of each `(photo, input_size)`. It finds those that are then 13 to 105 pixels across."""
        batches: dict[tuple[int, int], list[tuple[int, Pixels, tuple[int, ...]]]] = defaultdict(list)
        for index, (photo, input_size) in enumerate(inputs):
            # Resize at once, while a photo that was just decoded is still in the CPU cache.
            photo_size = photo.shape[1::-1]
            size = _compute_input_size(photo_size, input_size)
            batches[size].append((index, self.model.preprocessor.resize_image(photo, size), photo_size))
        detections: dict[int, Detections] = {}
        for batch in batches.values():
            indices, images, photo_sizes = zip(*batch, strict=True)
            cells = self.model(list(images))
            cell_sizes = np.array(photo_sizes, np.float32) / cells.shape[2:0:-1]
            detections.update(zip(indices, _decode_detections(cells, cell_sizes, min_score), strict=True))
        return [detections[index] for index in range(len(detections))]


def _compute_input_size(photo_size: tuple[int, ...], longer_side: int) -> tuple[int, int]:
    """Scale the (width, height) `photo_size` to `longer_side`, and round each side to INPUT_SIZE_MULTIPLE."""
    scale = longer_side / max(photo_size) / INPUT_SIZE_MULTIPLE
    width, height = (max(1, round(side * scale)) * INPUT_SIZE_MULTIPLE for side in photo_size)
    return width, height


def _drop_nested_boxes(detections: Detections) -> Detections:
    """Drop detections inside a larger face: at a high magnification, an eye above a cheek resembles a masked face."""
    boxes, sizes, scores = detections.boxes, detections.sizes, detections.scores
    is_inside = compute_intersection_areas(boxes, boxes) > 0.7 * sizes[:, None] ** 2
    is_larger = (sizes > 1.5 * sizes[:, None]) & (scores > scores[:, None] - 0.15)
    return detections[~(is_inside & is_larger).any(axis=1)]


def _decode_detections(cells: np.ndarray, cell_sizes: np.ndarray, min_score: float) -> list[Detections]:
    """Decode (photos, rows, columns, 15) `cells`. `cell_sizes` is (photos, 2), in each photo's pixels."""
    photo_indices, rows, columns = np.nonzero(cells[..., 0] > math.log(min_score / (1 - min_score)))
    outputs, pixels_per_cell = cells[photo_indices, rows, columns], cell_sizes[photo_indices]
    centres = (np.stack([columns, rows], axis=1) + 0.5 + outputs[:, 1:3]) * pixels_per_cell
    sizes = np.exp(outputs[:, 3:5]) * pixels_per_cell
    detections = Detections(
        boxes=np.hstack([centres - sizes / 2, sizes]),
        scores=1 / (1 + np.exp(-outputs[:, 0])),
        landmarks=centres[:, None] + outputs[:, 5:].reshape(-1, 5, 2) * sizes[:, None],
    )
    bounds = np.searchsorted(photo_indices, np.arange(len(cells) + 1)).tolist()
    return [apply_nms(detections[start:stop]) for start, stop in pairwise(bounds)]
