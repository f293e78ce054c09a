"""The bundled models' accuracy on public `dev` photos."""

import io
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks import detect_command
from benchmarks.context import BenchmarkContext
from etl.audit.labels import read_labels
from inference.evaluation.labelled_dataset import parse_landmarks, read_image
from inference.event_classification import classify_events
from inference.imaging.synthetic_masks import draw_mask, is_frontal
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.model_registry import ModelRegistry


@pytest.fixture
def context(shared_directory):
    return BenchmarkContext(shared_directory, Path(), [], 1)


def test_detect_has_few_false_positives_in_empty_scenes(context):
    counts = detect_command.benchmark_false_positives(context)
    assert counts["faces"] <= 0.03 * counts["images"]


def test_hand_classifier_separates_occluded_faces(context):
    assert detect_command.benchmark_hands(context)["balanced accuracy"] >= 0.89  # one of the 57 hands is 0.009


@pytest.mark.parametrize(
    ("options", "metric"), [(["--detector", "two-stage"], "ap"), (["--classifier", "expert"], "accuracy")]
)
def test_evaluate_scores_a_network_by_slice(maskmap, shared_directory, tmp_path, options, metric):
    directory = shared_directory / "photos/macwin"
    output = maskmap("evaluate", directory, *options, "--slice", "box_by", "--out", tmp_path / "report.html")
    scores = pd.read_csv(io.StringIO(output), index_col=0)
    assert scores[metric]["all"] > 0.8
    assert scores["n"].iloc[1:].sum() == scores["n"]["all"]


@pytest.mark.parametrize(("has_mask", "expected_verdicts"), [(False, ["none", "incorrect"]), (True, ["mask"])])
def test_error_rate_is_low_in_every_fairface_group(shared_directory, has_mask, expected_verdicts):
    faces = read_labels([shared_directory / "photos/fairface"], "dev").dropna(subset="landmarks")
    rng, events, groups = np.random.default_rng(0), [], []
    for face, landmarks in zip(faces.itertuples(), parse_landmarks(faces), strict=True):
        if has_mask and not is_frontal(landmarks, face.w):
            continue
        photo = read_image(face.path)
        if has_mask:
            photo = draw_mask(photo, landmarks, "over_nose", rng)
        events.append([cv2.imencode(".jpg", photo)[1].tobytes()])
        groups.append(face.race)
    predictions = classify_events(events, ModelRegistry(), DEFAULT_PROFILE)
    is_error = pd.Series([prediction.verdict not in expected_verdicts for prediction in predictions], groups)
    assert len(is_error) > 80
    assert is_error.mean() <= 0.02
    assert is_error.groupby(level=0).sum().max() <= 1
