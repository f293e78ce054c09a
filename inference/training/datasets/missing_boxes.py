"""Detect the boxes of labels that have none, such as those of an audit's export."""

import cv2
import numpy as np
import pandas as pd

from inference.cascade.score_fusion import MIN_PASSENGER_SIZE_RATIO
from inference.detectors.one_stage import OneStageDetector
from inference.evaluation.labelled_dataset import BOX_COLUMNS

MIN_SCORE = 0.5


def fill_missing_boxes(labels: pd.DataFrame, detector: OneStageDetector) -> pd.DataFrame:
    """Give each labelled row without a box the largest detected face of its photo.

    An event's label describes only its nearest person, so a row whose face is much smaller than the largest of its
    event keeps no box. Training skips such a photo.
    """
    labels = labels.astype(dict.fromkeys(BOX_COLUMNS, float))
    relative_sizes = pd.Series(np.nan, labels.index)
    for index in labels.index[(labels["label"] != "") & labels["x"].isna()]:
        photo = cv2.imread(str(labels.at[index, "path"]))
        if photo is None:
            continue
        faces = detector.detect_faces([photo], include_small=True, min_score=MIN_SCORE)[0]
        if len(faces):
            labels.loc[index, BOX_COLUMNS] = faces.boxes[faces.sizes.argmax()]
            relative_sizes[index] = faces.sizes.max() / max(photo.shape)
    passenger_sizes = relative_sizes.groupby(labels["event_key"]).transform("max")
    labels.loc[relative_sizes < MIN_PASSENGER_SIZE_RATIO * passenger_sizes, BOX_COLUMNS] = np.nan
    return labels
