"""Evaluate a profile on a delivery that has a truth.csv."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from core.enums import VERDICTS
from core.identifiers import normalize_identifiers
from core.progress import ProgressCallback
from etl.delivery.delivery_reader import read_delivery
from etl.delivery.image_reader import read_image_bytes
from etl.errors import InputError
from etl.executors.batch_inference import classify_in_chunks
from etl.executors.camera_profiling import profile_cameras
from etl.executors.executor import InferenceExecutor
from etl.parsing.csv_reader import read_table
from etl.parsing.input_options import InputOptions
from inference.evaluation.evaluation import Evaluation
from inference.evaluation.evaluators import draw_activation_map
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, decode_valid_images
from inference.runtime.model_registry import ModelRegistry


def _read_truth(path: Path) -> pd.DataFrame:
    """Read `event`, `label` and any further columns, by which metrics can be sliced."""
    truth = read_table(path, ("event", "label"), None)
    truth = truth.assign(event=normalize_identifiers(truth["event"]), label=truth["label"].str.lower())
    if unknown_labels := set(truth["label"]) - set(VERDICTS):
        raise InputError(f"{path} has the label {min(unknown_labels)!r}. Use {', '.join(VERDICTS[:4])}.")
    return truth


def evaluate_delivery(
    delivery_directory: Path, executor: InferenceExecutor, input_options: InputOptions, progress: ProgressCallback
) -> Evaluation:
    """Classify the events that are listed in the delivery's truth.csv, and pair them with their labels."""
    truth_path = delivery_directory / "truth.csv"
    delivery, truth = read_delivery(delivery_directory, input_options), _read_truth(truth_path)
    events = delivery.events.assign(event=normalize_identifiers(delivery.events["event"]))
    events = events[events["event"].isin(truth["event"])]
    if events.empty:
        raise InputError(f"No `event` of {truth_path} occurs in the delivery.")
    for event_ids in (events["event"], truth["event"]):
        if len(duplicates := event_ids[event_ids.duplicated()]):
            raise InputError(f"The event {duplicates.iloc[0]!r} must occur once in {truth_path} and in the delivery.")
    fleet = profile_cameras(delivery, executor)  # from all events, as in a run
    predictions = pd.concat(classify_in_chunks(replace(delivery, events=events), executor, progress, fleet))
    rows = predictions.sort_index().merge(truth, on="event", suffixes=("_given", "")).assign(weight=1.0)
    models, profile = ModelRegistry(executor.model_directory), executor.profile

    def render_image(index: int) -> np.ndarray | None:
        (photo_paths,) = next(replace(delivery, events=rows.loc[[index]]).iterate_photo_batches(1))
        encoded_images = read_image_bytes(delivery.directory, photo_paths[::-1])
        photo = next(decode_valid_images(encoded_images, EVENT_IMAGE_SIDE), None)
        if photo is None:
            return None
        return np.hstack([photo, draw_activation_map(photo, models, profile.classifier_name, rows["verdict"][index])])

    title = f"The {profile.name} profile on {delivery_directory.name}"
    return Evaluation(title, rows, render_image, is_binary=not models.has_incorrect_class(profile))
