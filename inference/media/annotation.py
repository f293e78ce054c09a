"""Draw boxes, labels and activation maps on a photo, in place."""

import cv2
import numpy as np

from inference.classifier import compute_face_transform
from inference.detections import Detections
from inference.imaging.boxes import compute_box_centres, slice_region
from inference.media.distancing import find_distance_violations

# Colours are BGR.
LABEL_COLOURS = {"mask": (176, 111, 59), "incorrect": (30, 140, 225), "none": (47, 50, 200)}
TEXT_COLOUR = (255, 255, 255)
VIOLATION_COLOUR = (170, 60, 150)


def overlay_activation_map(photo: np.ndarray, box: np.ndarray, activation_map: np.ndarray) -> None:
    """Blend `activation_map` over the classifier's crop of `box`. Higher values are brighter."""
    crop_to_photo = cv2.invertAffineTransform(compute_face_transform(box, 1))
    left, top = crop_to_photo[:, 2].round().astype(int)
    side = max(1, round(crop_to_photo[0, 0]))
    region = slice_region(photo, left, top, side, side)
    if not region.size:
        return
    resized = cv2.resize(activation_map, (side + 1, side + 1), interpolation=cv2.INTER_CUBIC)
    colours = cv2.applyColorMap((255 * resized.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
    colours = colours[max(0, -top) :, max(0, -left) :]
    region[:] = cv2.addWeighted(region, 0.55, colours[: region.shape[0], : region.shape[1]], 0.45, 0)


def annotate_faces(photo: np.ndarray, faces: Detections) -> None:
    """Draw the labelled `faces`, with their activation maps and a line for each distancing violation."""
    thickness = max(1, round(max(photo.shape) / 400))
    for box, activation_map in zip(faces.boxes, faces.attributes.get("activation_map", ()), strict=False):
        if activation_map is not None:
            overlay_activation_map(photo, box, activation_map)
    close_boxes = faces.boxes[faces.attributes["close"]]
    centres = compute_box_centres(close_boxes).astype(int).tolist()
    for first, second in np.argwhere(np.triu(find_distance_violations(close_boxes))):
        cv2.line(photo, centres[first], centres[second], VIOLATION_COLOUR, thickness, cv2.LINE_AA)
    for box, label, has_hand in zip(faces.boxes, faces.attributes["label"], faces.attributes["hand"], strict=True):
        _draw_box(photo, box, f"{label}, hand" if has_hand else str(label), LABEL_COLOURS[label], thickness)


def _draw_box(photo: np.ndarray, box: np.ndarray, text: str, colour: tuple[int, int, int], thickness: int) -> None:
    x, y, width, height = box.astype(int).tolist()
    font, font_scale = cv2.FONT_HERSHEY_SIMPLEX, min(0.25 * thickness + 0.15, width / 70)
    (text_width, text_height), _ = cv2.getTextSize(text, font, font_scale, 1)
    baseline = max(y, text_height + 4)
    cv2.rectangle(photo, (x, y), (x + width, y + height), colour, thickness)
    cv2.rectangle(photo, (x, baseline - text_height - 4), (x + text_width + 4, baseline), colour, cv2.FILLED)
    cv2.putText(photo, text, (x + 2, baseline - 2), font, font_scale, TEXT_COLOUR, 1, cv2.LINE_AA)
