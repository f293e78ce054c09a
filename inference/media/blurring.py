"""Blur faces, including in the frames of a video where their detection failed."""

from itertools import pairwise

import cv2
import numpy as np

from inference.detections import Detections
from inference.imaging.boxes import compute_box_centres, compute_enclosing_box, slice_region
from inference.media.tracking import link_detections

BLUR_SCALE = 1.5  # the size of a blurred region, relative to its box
BLUR_CELL_COUNT = 5  # the region is reduced to this many pixels across
MAX_GAP_SECONDS = 5.0  # a face that reappears nearby within this time is blurred throughout
EXTRAPOLATION_SECONDS = 1.0  # a face is also blurred for this long before and after each run of detections
VELOCITY_FRAME_COUNT = 8  # the detections from which its velocity is then estimated


def blur_faces(photo: np.ndarray, boxes: np.ndarray) -> None:
    """Blur the region around each of the (n, 4) `boxes`, in place."""
    sides = boxes[:, 2:] * BLUR_SCALE
    for region_box in np.hstack([compute_box_centres(boxes) - sides / 2, sides]):
        region = slice_region(photo, *region_box)
        if region.size:
            cells = cv2.resize(region, (BLUR_CELL_COUNT, BLUR_CELL_COUNT), interpolation=cv2.INTER_AREA)
            region[:] = cv2.resize(cells, region.shape[1::-1])


def compute_blur_boxes(candidates_by_frame: list[Detections], frame_rate: float) -> list[np.ndarray]:
    """Return each frame's (n, 4) boxes to blur: its own candidates, and wherever an undetected face may be."""
    boxes_by_frame = [list(candidates.boxes) for candidates in candidates_by_frame]
    frame_count, extrapolated_count = len(boxes_by_frame), round(EXTRAPOLATION_SECONDS * frame_rate)
    for track in link_detections(candidates_by_frame, frame_rate, MAX_GAP_SECONDS):
        frames = track.attributes["frame"]
        run_starts = np.flatnonzero(np.diff(frames) > 1) + 1
        for index in run_starts:
            gap_box = compute_enclosing_box(track.boxes[index - 1 : index + 1])
            for frame in range(frames[index - 1] + 1, frames[index]):
                boxes_by_frame[frame].append(gap_box)
        limits = [-1, *frames, frame_count]  # limits[index + 1] is the frame of detection `index`
        for start, stop in pairwise([0, *run_starts, len(track)]):
            run_boxes = track.boxes[start:stop]
            earlier_frames = range(frames[start] - 1, limits[start], -1)[:extrapolated_count]
            later_frames = range(frames[stop - 1] + 1, limits[stop + 1])[:extrapolated_count]
            _extrapolate_boxes(run_boxes[::-1], earlier_frames, boxes_by_frame)
            _extrapolate_boxes(run_boxes, later_frames, boxes_by_frame)
    return [np.array(boxes).reshape(-1, 4) for boxes in boxes_by_frame]


def _extrapolate_boxes(run_boxes: np.ndarray, frames: range, boxes_by_frame: list[list[np.ndarray]]) -> None:
    """Append to each of `frames` a box that covers the last of `run_boxes`, whether it stops or keeps its velocity."""
    recent_centres = compute_box_centres(run_boxes[-VELOCITY_FRAME_COUNT:])
    velocity = (recent_centres[-1] - recent_centres[0]) / max(1, len(recent_centres) - 1)
    last_box = run_boxes[-1]
    for step, frame in enumerate(frames, 1):
        moved_box = np.concatenate([last_box[:2] + step * velocity, last_box[2:]])
        boxes_by_frame[frame].append(compute_enclosing_box(np.array([last_box, moved_box])))
