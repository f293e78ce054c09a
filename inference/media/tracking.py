"""Link faces across video frames, by position and size alone, so that each person is counted once.

A track is the Detections of one person, in frame order, with a `frame` attribute.
"""

import math
from dataclasses import replace

import numpy as np

from inference.detections import Detections, concatenate_detections
from inference.imaging.boxes import compute_box_centres

MAX_LINK_DISTANCE = 0.6  # in face sizes, between consecutive frames
MAX_GAP_DISTANCE = 1.2  # in face sizes, across frames without a detection
MAX_GAP_SECONDS = 1.0  # a face that is undetected for longer starts a new track
MIN_TRACK_SECONDS = 0.3  # a face that is detected for less is a false positive


def _compute_link_cost(first: np.ndarray, second: np.ndarray) -> float:
    """Return the squared distance, in face sizes, between two `(x, y, size)`, plus a term for the change of size."""
    (x, y, size), (other_x, other_y, other_size) = first.tolist(), second.tolist()
    squared_distance = ((x - other_x) ** 2 + (y - other_y) ** 2) / (size * other_size)
    return 1e-6 + squared_distance + 2 * math.log(size / other_size) ** 2  # the tracker's sparse matrices drop a zero


def link_detections(
    detections_by_frame: list[Detections], frame_rate: float, max_gap_seconds: float
) -> list[Detections]:
    """Return every track, in order of appearance, by the method of Jaqaman et al. 2008."""
    import networkx  # these two are slow to import, and only videos need them
    from laptrack import LapTrack

    if not any(map(len, detections_by_frame)):
        return []
    coordinates = [np.column_stack([compute_box_centres(faces.boxes), faces.sizes]) for faces in detections_by_frame]
    tracker = LapTrack(  # type: ignore[call-arg]
        metric=_compute_link_cost,
        cutoff=MAX_LINK_DISTANCE**2,
        track_start_cost=MAX_LINK_DISTANCE**2,
        track_end_cost=MAX_LINK_DISTANCE**2,
        gap_closing_metric=_compute_link_cost,
        gap_closing_cutoff=MAX_GAP_DISTANCE**2,
        gap_closing_max_frame_count=max(2, round(max_gap_seconds * frame_rate)),
        segment_start_cost=MAX_GAP_DISTANCE**2,
        segment_end_cost=MAX_GAP_DISTANCE**2,
    )
    components = networkx.weakly_connected_components(tracker.predict(coordinates))  # of (frame, index) nodes
    counts = [len(faces) for faces in detections_by_frame]
    first_rows = np.cumsum([0, *counts])
    detections = concatenate_detections(detections_by_frame)
    detections = detections.assign_attributes(frame=np.repeat(np.arange(len(counts)), counts))
    track_rows = [sorted(int(first_rows[frame]) + index for frame, index in nodes) for nodes in components]
    return [detections[rows] for rows in sorted(track_rows)]


def track_faces(faces_by_frame: list[Detections], frame_rate: float) -> list[Detections]:
    """Return a track for each person who is visible for at least MIN_TRACK_SECONDS."""
    min_frame_count = min(MIN_TRACK_SECONDS * frame_rate, len(faces_by_frame) / 2)
    tracks = link_detections(faces_by_frame, frame_rate, MAX_GAP_SECONDS)
    return [track for track in tracks if len(track) >= min_frame_count]


def summarise_track(track: Detections) -> Detections:
    """Return one detection: the box of the best frame, with the majority's attributes and the count of `frames`.

    A frame's vote on the label is weighted by its score and its face width.
    """
    widths = track.boxes[:, 2]
    weights = track.scores * widths
    labels, label_indices = np.unique(track.attributes["label"], return_inverse=True)
    votes = np.bincount(label_indices, weights)
    summary = replace(track[[int(weights.argmax())]], scores=np.array([votes.max() / widths.sum()]))
    return summary.assign_attributes(
        label=labels[[votes.argmax()]],
        hand=track.attributes["hand"].mean(keepdims=True) > 0.5,
        close=track.attributes["close"].mean(keepdims=True) > 0.5,
        frames=np.array([len(track)]),
    )


def interpolate_track(track: Detections) -> Detections:
    """Return a detection for every frame from the first of `track` to its last, each with the majority's label."""
    detected_frames = track.attributes["frame"]
    frames = np.arange(detected_frames[0], detected_frames[-1] + 1)
    previous_rows = np.searchsorted(detected_frames, frames, side="right") - 1
    boxes = np.column_stack([np.interp(frames, detected_frames, column) for column in track.boxes.T])
    labels = summarise_track(track).attributes["label"].repeat(len(frames))
    return replace(track[previous_rows], boxes=boxes.round()).assign_attributes(frame=frames, label=labels)
