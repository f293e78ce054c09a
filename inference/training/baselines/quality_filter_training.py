"""Train the nine quality filters of Canário et al. 2022 on synthetically under- and overexposed photos."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from inference.canario.quality_filters import compute_texture_histogram
from inference.runtime.manifest import NetworkMetadata, TrainingRecord
from inference.training.datasets.annotated_images import AnnotatedImage
from inference.training.output_directory import record_network

EXAMPLES_BY_EXPOSURE = {"dark": 1105, "good": 1105, "bright": 1580}  # photos, as in the paper
TEXTURE_NAMES = ("lbp", "edge", "emboss")


def create_estimators() -> dict[str, ClassifierMixin]:
    """Create the unfitted estimators, with the paper's hyperparameters."""
    return {
        "svm": SVC(C=2.0),
        "mlp": MLPClassifier([375], learning_rate_init=0.001, max_iter=200, random_state=0),
        "forest": RandomForestClassifier(100, min_samples_leaf=3, max_features=2, random_state=0),
    }


def generate_examples(scenes: list[AnnotatedImage], rng: np.random.Generator) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield `(photo, is_good)` for crops of `scenes` at each exposure of EXAMPLES_BY_EXPOSURE."""
    for exposure, count in EXAMPLES_BY_EXPOSURE.items():
        for scene_index in rng.choice(len(scenes), count, replace=count > len(scenes)):
            photo = scenes[scene_index].photo
            crop_fraction = rng.uniform(0.3, 1)  # a turnstile camera sees one near face, not a whole scene
            height, width = (max(1, int(side * crop_fraction)) for side in photo.shape[:2])
            top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
            photo = cv2.resize(photo[top : top + height, left : left + width], (320, 240))
            means = {"dark": rng.uniform(4, 45), "good": rng.uniform(75, 180), "bright": rng.uniform(280, 600)}
            gain = np.float32(means[exposure] / max(1, photo.mean()))
            noise = rng.standard_normal((240, 320, 1), np.float32) * rng.uniform(0.3, 2.5)
            yield (photo * gain + noise).clip(0, 255).astype(np.uint8), exposure == "good"


def build_training_set(
    scenes: list[AnnotatedImage], rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the examples' histograms by texture name, and their targets, where 1 is good."""
    histograms: dict[str, list[np.ndarray]] = {texture_name: [] for texture_name in TEXTURE_NAMES}
    targets = []
    for photo, is_good in generate_examples(scenes, rng):
        targets.append(is_good)
        for texture_name in TEXTURE_NAMES:
            histograms[texture_name].append(compute_texture_histogram(photo, texture_name))
    return {name: np.array(rows) for name, rows in histograms.items()}, np.array(targets, np.int64)


def train_quality_filters(
    scenes: list[AnnotatedImage], model_directory: Path, datasets: tuple[str, ...], rng: np.random.Generator
) -> None:
    """Train each filter and save it as ONNX, which unlike a pickle is safe to load and independent of scikit-learn."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    histograms, targets = build_training_set(scenes, rng)
    input_types = [("images", FloatTensorType([None, 256]))]
    metadata = NetworkMetadata(training=TrainingRecord(datasets, len(targets), None))
    for texture_name in TEXTURE_NAMES:
        for estimator_name, estimator in create_estimators().items():
            estimator.fit(histograms[texture_name], targets)
            onnx_model = convert_sklearn(estimator, estimator_name, input_types, options={"zipmap": False})
            name = f"{texture_name}-{estimator_name}"
            (model_directory / f"{name}.onnx").write_bytes(onnx_model.SerializeToString())
            record_network(model_directory, name, metadata)
