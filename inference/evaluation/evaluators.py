"""Run a profile, a classifier or a detector on labelled photos."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from core.enums import MASK_CLASSES, Verdict
from core.progress import ProgressCallback
from inference.canario.quality_filters import apply_clahe
from inference.errors import InferenceError
from inference.evaluation.box_matching import match_detections
from inference.evaluation.evaluation import Evaluation
from inference.evaluation.labelled_dataset import BOX_COLUMNS, MIN_FACE_WIDTH, read_image
from inference.event_classification import classify_events
from inference.imaging.cropping import crop_box
from inference.media.annotation import overlay_activation_map
from inference.media.image_prediction import find_nearest_box
from inference.predictions import EventPrediction
from inference.profiles import Profile
from inference.runtime.model_registry import ModelRegistry

EVENT_BATCH_SIZE = 32
EXAMPLE_SIDE_PIXELS, EXAMPLE_CROP_SCALE = 192, 2.2  # of a face in the report

type OverlayFunction = Callable[[np.ndarray, str, np.ndarray], np.ndarray]  # takes a photo, a verdict and a label's box


def draw_activation_map(
    photo: np.ndarray, models: ModelRegistry, classifier_name: str, verdict: str, box: np.ndarray | None = None
) -> np.ndarray:
    """Return a copy of `photo` with the activation map for `verdict` over `box`, by default the nearest face."""
    photo = photo.copy()
    if box is None:
        box = find_nearest_box(photo, models)
    if box is None or verdict not in MASK_CLASSES:
        return photo
    activation_map = models.get_activation_mapper(classifier_name).compute_activation_map(photo, box, verdict)
    if activation_map is not None:
        overlay_activation_map(photo, box, activation_map)
    return photo


def _group_by_photo(labels: pd.DataFrame, progress: ProgressCallback) -> Iterator[tuple[Path, pd.DataFrame]]:
    groups = labels.groupby("path", sort=False)
    for completed_count, (path, rows) in enumerate(groups, 1):
        yield Path(str(path)), rows
        progress(completed_count, groups.ngroups)


def _build_evaluation(
    title: str, tables: Sequence[pd.DataFrame], draw_overlay: OverlayFunction, *, is_binary: bool = False
) -> Evaluation:
    if not any(map(len, tables)):
        raise InferenceError(f"{title}: no label can be scored. A detector or a classifier needs labels with boxes.")
    rows = pd.concat(tables, ignore_index=True)

    def render_image(index: int) -> np.ndarray:
        row = rows.iloc[index]
        photo, box = read_image(row["path"]), row[BOX_COLUMNS].to_numpy(float)
        images = [photo, draw_overlay(photo, row["verdict"], box)]
        if not np.isnan(box).any():
            images = [crop_box(image, box, EXAMPLE_SIDE_PIXELS, EXAMPLE_CROP_SCALE) for image in images]
        return np.hstack(images)

    return Evaluation(title, rows, render_image, is_binary)


def _select_event_labels(labels: pd.DataFrame) -> pd.DataFrame:
    """Return the row of each event's largest face. A face without a box outranks only a photo with no face."""
    areas = (labels["w"] * labels["h"]).fillna(0).where(labels["label"] != "", -1)
    events = labels.loc[areas.groupby(labels["event_key"], sort=False).idxmax()]
    return events[events["label"] != "unknown"].replace({"label": {"": Verdict.NO_FACE.value}})


def evaluate_profile(
    labels: pd.DataFrame, models: ModelRegistry, profile: Profile, progress: ProgressCallback
) -> Evaluation:
    """Classify each event of `labels` from all its photos, and score it against its largest face."""
    events = _select_event_labels(labels)
    paths_by_event = labels.groupby("event_key")["path"].unique()
    predictions: list[EventPrediction] = []
    for event_keys in batched(events["event_key"], EVENT_BATCH_SIZE, strict=False):
        photo_paths = [paths_by_event[event_key] for event_key in event_keys]
        predictions += classify_events(photo_paths, models, profile, read_images=partial(map, Path.read_bytes))
        progress(len(predictions), len(events))
    prediction_table = pd.DataFrame(predictions, events.index, list(EventPrediction._fields))
    return _build_evaluation(
        f"The {profile.name} profile",
        [events.assign(**{str(name): column for name, column in prediction_table.items()})],
        lambda photo, verdict, _box: draw_activation_map(photo, models, profile.classifier_name, verdict),
        is_binary=not models.has_incorrect_class(profile),
    )


def evaluate_classifier(
    labels: pd.DataFrame, models: ModelRegistry, name: str, progress: ProgressCallback
) -> Evaluation:
    """Score the classifier `name` on the boxes of `labels`."""
    classifier = models.get_classifier(name)
    faces = labels[labels["label"].isin(MASK_CLASSES) & (labels["w"] >= MIN_FACE_WIDTH)]
    tables = []
    for path, rows in _group_by_photo(faces, progress):
        photo = apply_clahe(read_image(path)) if name == "masknet" else read_image(path)
        probabilities = classifier.predict_probabilities([(photo, box) for box in rows[BOX_COLUMNS].to_numpy(float)])
        verdicts = np.array(classifier.class_names)[probabilities.argmax(axis=1)]
        mask_probabilities = probabilities[:, classifier.class_names.index(Verdict.MASK)]
        tables.append(
            rows.assign(verdict=verdicts, confidence=probabilities.max(axis=1), mask_probability=mask_probabilities)
        )
    return _build_evaluation(
        f"The {name} network, on the labels' boxes",
        tables,
        lambda photo, verdict, box: draw_activation_map(photo, models, name, verdict, box),
        is_binary=Verdict.INCORRECT not in classifier.class_names,
    )


def evaluate_detector(
    labels: pd.DataFrame, models: ModelRegistry, names: tuple[str, ...], progress: ProgressCallback
) -> Evaluation:
    """Score the detectors `names`, fused if several, on the photos whose labelled faces all have boxes."""
    tables = []
    for path, rows in _group_by_photo(labels, progress):
        lacks_box = rows["x"].isna() & (rows["label"] != "")
        if not lacks_box.any():
            detections = models.get_detector(*names).detect_faces([read_image(path)], include_small=True)[0]
            tables.append(match_detections(rows, detections))
    return _build_evaluation(f"The {' + '.join(names)} detector", tables, lambda photo, _verdict, _box: photo)
