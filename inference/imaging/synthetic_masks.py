"""Draw a synthetic mask on an unmasked face, from its landmarks, for training samples and the demo."""

import cv2
import numpy as np

MASK_COLOURS = ((235, 205, 160), (225, 190, 130), (240, 240, 240), (30, 30, 30), (190, 215, 170))  # BGR
# The y of the mask's top edge, where the eyes are at 0 and the mouth is at 1.
TOP_EDGE_RANGES = {"over_nose": (0.12, 0.32), "under_nose": (0.72, 0.82), "on_chin": (1.2, 1.35)}


def is_frontal(landmarks: np.ndarray, face_width: float) -> bool:
    """Return whether the eyes are far enough apart for a synthetic mask, which is too narrow on a face in profile."""
    return bool(landmarks[1, 0] - landmarks[0, 0] > 0.35 * face_width)


def draw_mask(
    photo: np.ndarray, landmarks: np.ndarray, position: str, rng: np.random.Generator, texture: np.ndarray | None = None
) -> np.ndarray:
    """Return a copy of `photo` with a pleated mask at `position`, a key of TOP_EDGE_RANGES.

    `texture` has the shape of `photo`; without it, the mask has a plain colour.
    """
    eye_centre, mouth_centre = landmarks[:2].mean(axis=0), landmarks[3:].mean(axis=0)
    x_axis, y_axis = landmarks[1] - landmarks[0], mouth_centre - eye_centre
    top_y = rng.uniform(*TOP_EDGE_RANGES[position])
    chin_y = max(rng.uniform(1.7, 1.9), top_y + 0.7)
    half_width = rng.uniform(0.88, 1.05)

    def project_points(*points: tuple[float, float]) -> np.ndarray:
        pixels = [eye_centre + x * half_width * x_axis + y * y_axis for x, y in points]
        return np.array(pixels).round().astype(np.int32)

    ear_y = min(top_y + 0.15, 0.9)
    right_half = [
        (0.2, top_y + 0.03),
        (0.6, (top_y + ear_y) / 2 + 0.08),
        (1, ear_y),
        (0.95, (ear_y + chin_y) / 2),
        (0.55, chin_y - 0.15),
    ]
    left_half = [(-x, y) for x, y in reversed(right_half)]
    outline = project_points((0, top_y), *right_half, (0, chin_y), *left_half)
    colour = MASK_COLOURS[rng.integers(len(MASK_COLOURS))] if rng.random() < 0.7 else rng.integers(256, size=3)
    cloth = np.full_like(photo, colour) if texture is None else texture.copy()
    thickness = max(1, int(np.linalg.norm(x_axis) / 25))
    for y in np.linspace(top_y + 0.35, chin_y - 0.3, rng.integers(4)):
        pleat = project_points((-0.9, y - 0.1), (0, y + 0.05), (0.9, y - 0.1))
        cv2.polylines(cloth, [pleat], False, (np.array(colour) * 0.8).tolist(), thickness, cv2.LINE_AA)
    illumination = cv2.blur(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), (8 * thickness + 1,) * 2)
    shading = 0.65 + 0.35 * illumination[..., None] / max(1, int(illumination.max()))
    cloth = (cloth * shading).astype(np.uint8)
    alpha = np.zeros(photo.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [outline], 255, cv2.LINE_AA)
    straps = [project_points((x, ear_y), (1.15 * x, 0.15)) for x in (-1, 1)]
    cv2.polylines(alpha, straps, False, 255, thickness, cv2.LINE_AA)
    return composite_layer(cloth, photo, alpha)


def composite_layer(foreground: np.ndarray, background: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend `foreground` over `background` by the uint8 `alpha`."""
    weight = alpha.astype(np.float32) / 255
    return cv2.blendLinear(foreground, background, weight, 1 - weight)
