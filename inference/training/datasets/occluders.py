"""Draw synthetic hard negatives on a face crop: beards and hand-held objects, which resemble masks."""

import cv2
import numpy as np

from inference.imaging.synthetic_masks import composite_layer


def _project_points(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Map (n, 2) face coordinates to pixels. x is in interocular distances; y is 0 at the eyes and 1 at the mouth."""
    eye_centre, mouth_centre = landmarks[:2].mean(axis=0), landmarks[3:].mean(axis=0)
    axes = np.array([landmarks[1] - landmarks[0], mouth_centre - eye_centre])
    return (eye_centre + points @ axes).round().astype(np.int32)


def draw_beard(crop: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a copy of `crop` with a beard along the jaw. The lips stay visible."""
    cheek_y, chin_y = rng.uniform(0.5, 0.9), rng.uniform(1.65, 2.2)
    right_half = np.array([(0.3, 0.78), (0.55, 0.9), (1, cheek_y), (0.95, 1.2), (0.5, chin_y - 0.12), (0, chin_y)])
    outline = np.concatenate([right_half, right_half[::-1] * (-1, 1)])
    lips = np.array([(-0.38, 1), (0, 0.93), (0.38, 1), (0, 1.17)])
    alpha = np.zeros(crop.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [_project_points(outline, landmarks)], int(rng.integers(150, 250)))
    cv2.fillPoly(alpha, [_project_points(lips, landmarks)], 0)
    feather = max(2, len(crop) // 14)
    cv2.blur(alpha, (feather, feather // 2), dst=alpha)
    grey_level = rng.uniform(10, 60) if rng.random() < 0.8 else rng.uniform(60, 190)
    strands = cv2.resize(rng.normal(1, 0.3, (len(crop) // 3, len(crop))).astype(np.float32), crop.shape[1::-1])
    colour = grey_level * np.array([rng.uniform(0.7, 1), 1, rng.uniform(1, 1.35)], np.float32)
    return composite_layer(cv2.convertScaleAbs(strands[..., None] * colour), crop, alpha)


def _sample_object_outline(rng: np.random.Generator) -> np.ndarray:
    """Return the (n, 2) outline, in face coordinates, of a book, a phone or a cup. Its top edge is at y = 0."""
    match rng.integers(4):
        case 0:  # a book or a sheet of paper
            half_width, height, taper = rng.uniform(1.2, 2.4), rng.uniform(1.6, 4), 1.0
        case 1:  # a phone, upright or sideways
            half_width, height, taper = (0.6, 2.3, 1.0) if rng.random() < 0.6 else (1.3, 1.1, 1.0)
        case 2:  # a cup or a bottle, from the side
            half_width, height, taper = rng.uniform(0.45, 0.85), rng.uniform(1.4, 2.4), rng.uniform(0.7, 1)
        case _:  # a cup, from below
            angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
            return np.column_stack([np.sin(angles), 1 - np.cos(angles)]) * rng.uniform(0.5, 0.8, 2)
    return np.array([(-half_width, 0), (half_width, 0), (half_width * taper, height), (-half_width * taper, height)])


def draw_held_object(
    crop: np.ndarray, landmarks: np.ndarray, texture: np.ndarray, rng: np.random.Generator, *, covers_nose: bool
) -> np.ndarray:
    """Return a copy of `crop` with an object in front of the face. `texture` has the shape of `crop`.

    Unless `covers_nose`, the object stays beside or below the mouth, so that a mask would remain visible.
    """
    angle = rng.normal(0, 0.3)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    outline = _sample_object_outline(rng) @ rotation
    if covers_nose:
        outline += (rng.normal(0, 0.25), rng.uniform(0.1, 0.85))
    else:
        outline += (rng.normal(0, 0.8), rng.uniform(1.3, 1.8))
    alpha = np.zeros(crop.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [_project_points(outline, landmarks)], 255, cv2.LINE_AA)
    base_colour = np.full_like(crop, rng.integers(256, size=3 if rng.random() < 0.5 else 1))
    texture_weight = rng.uniform(0.1, 1)
    surface = cv2.addWeighted(texture, texture_weight, base_colour, 1 - texture_weight, 0)
    result = composite_layer(surface, crop, cv2.blur(alpha, (2, 2)))
    if rng.random() < 0.5:
        _draw_fingers(result, crop, landmarks, outline, rng)
    return result


def _draw_fingers(
    canvas: np.ndarray, crop: np.ndarray, landmarks: np.ndarray, outline: np.ndarray, rng: np.random.Generator
) -> None:
    """Draw fingers on `canvas` across one side of `outline`, in the skin colour of the face in `crop`."""
    nose_x, nose_y = landmarks[:3].mean(axis=0).clip(0, len(crop) - 1).astype(int)
    skin_colour = crop[nose_y, nose_x] * rng.uniform(0.8, 1.1)
    direction = rng.choice((-1, 1))
    edge_x = direction * (direction * outline[:, 0]).max()
    first_y, slope = outline[:, 1].min() + rng.uniform(0.2, 0.9), rng.uniform(0, 0.6)
    thickness = max(2, int(0.28 * np.linalg.norm(landmarks[1] - landmarks[0])))
    for finger_index in range(rng.integers(2, 5)):
        y = first_y + 0.27 * finger_index
        endpoints = np.array([(edge_x - direction * rng.uniform(0.4, 0.8), y), (edge_x + direction * 0.6, y + slope)])
        finger = [_project_points(endpoints, landmarks)]
        cv2.polylines(canvas, finger, False, (skin_colour * 0.65).tolist(), thickness + 1, cv2.LINE_AA)
        cv2.polylines(canvas, finger, False, skin_colour.tolist(), thickness - 1, cv2.LINE_AA)
