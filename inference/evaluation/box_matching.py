"""Match a photo's detections to its labelled faces, as PASCAL VOC does."""

import numpy as np
import pandas as pd

from core.enums import MASK_CLASSES
from inference.detections import Detections
from inference.evaluation.labelled_dataset import BOX_COLUMNS, MIN_FACE_WIDTH
from inference.imaging.boxes import compute_iou

MATCH_IOU_THRESHOLD = 0.5
IGNORE_IOU_THRESHOLD = 0.3  # with a face that is too small or `unknown`; such a detection is not scored


def match_detections(rows: pd.DataFrame, detections: Detections) -> pd.DataFrame:
    """Return a row for each scored face of `rows`, with its match's confidence, and one for each false positive.

    `detections` must be sorted by descending score. `label` and `verdict` become `face` or `no_face`, and the original
    label moves to `class`.
    """
    faces = rows.dropna(subset="x")
    ious = compute_iou(detections.boxes, faces[BOX_COLUMNS].to_numpy(float))
    is_scored = (faces["label"].isin(MASK_CLASSES) & (faces["w"] >= MIN_FACE_WIDTH)).to_numpy()
    confidences = np.full(len(faces), np.nan)
    false_indices = []
    for index, detection_ious in enumerate(ious):
        unmatched_ious = detection_ious * (is_scored & np.isnan(confidences))
        is_ignored = detection_ious[~is_scored].max(initial=0) >= IGNORE_IOU_THRESHOLD
        if unmatched_ious.max(initial=0) >= MATCH_IOU_THRESHOLD:
            confidences[unmatched_ious.argmax()] = detections.scores[index]
        elif not is_ignored and detections.boxes[index, 2] >= MIN_FACE_WIDTH:
            false_indices.append(index)
    face_rows = faces.rename(columns={"label": "class"}).assign(
        label="face",
        verdict=np.where(np.isnan(confidences), "no_face", "face"),
        confidence=confidences,
        iou=ious.max(axis=0, initial=0),
    )
    photo_columns = {name: rows[name].iloc[0] for name in ("path", "file", "set")}
    false_positive_rows = pd.DataFrame(detections.boxes[false_indices], columns=BOX_COLUMNS).assign(
        **photo_columns, label="no_face", verdict="face", confidence=detections.scores[false_indices]
    )
    return pd.concat([face_rows[is_scored], false_positive_rows])
