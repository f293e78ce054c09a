"""Train the classifiers of Loey, Aydemir, Sethi and Eyiokur et al. docs/models.md lists the deviations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import keras
import numpy as np
import onnx
import pandas as pd
from keras import layers

from core.enums import MASK_CLASSES
from core.progress import ProgressCallback
from inference.classifier import crop_face
from inference.errors import InferenceError
from inference.evaluation.labelled_dataset import BOX_COLUMNS, MIN_FACE_WIDTH, list_dataset_names, read_image
from inference.imaging.cropping import warp_image
from inference.runtime.devices import get_cpu_count
from inference.runtime.manifest import NetworkMetadata, TrainingRecord
from inference.runtime.onnx_model import OnnxModel
from inference.training.baselines import heads, keras_hub_backbones
from inference.training.datasets.data_loader import Sample, iterate_batches
from inference.training.networks.architectures import BINARY_CLASS_NAMES
from inference.training.output_directory import record_network
from inference.training.training_loop import count_steps, create_adamw, fit_model

RESNET_50, RESNET_101, DENSENET = "timm/resnet50.a1_in1k", "timm/resnet101.a1_in1k", "timm/densenet201.tv_in1k"
LEARNING_RATE = 4e-4  # for AdamW; with the paper's SGD, the hub's ResNet barely converges in EPOCH_COUNT
BATCH_SIZE = 32
EPOCH_COUNT = 3


@dataclass(frozen=True)
class BaselineConfig:
    backbones: tuple[str, ...]
    incorrect_mode: str  # one of `inference.profiles.INCORRECT_MODES`
    build_head: heads.HeadFactory | None = None  # None fine-tunes the backbone instead


BASELINES = {
    "loey-svm": BaselineConfig((RESNET_50,), "none", heads.build_linear_svm),
    "loey-tree": BaselineConfig((RESNET_50,), "none", heads.build_decision_tree),
    "loey-ensemble": BaselineConfig((RESNET_50,), "none", heads.build_voting_ensemble),
    "aydemir": BaselineConfig((RESNET_101, DENSENET), "apart", heads.build_cubic_svm),
    "sethi": BaselineConfig((RESNET_50,), "none"),
    "eyiokur": BaselineConfig((RESNET_50,), "apart"),
}


def get_class_names(incorrect_mode: str) -> tuple[str, ...]:
    return MASK_CLASSES if incorrect_mode == "apart" else BINARY_CLASS_NAMES


def select_training_faces(labels: pd.DataFrame, incorrect_mode: str) -> pd.DataFrame:
    """Return the usable rows of `labels`, with a `class` index and a `group` that stays within one fold."""
    class_names = get_class_names(incorrect_mode)
    faces = labels.replace({"label": {"incorrect": "none"}}) if incorrect_mode == "none" else labels
    faces = faces[faces["label"].isin(class_names) & (faces["w"] >= MIN_FACE_WIDTH)]
    groups = faces["event_key"]
    if "pair" in faces:
        groups = (faces["set"] + "/" + faces["pair"].astype(str)).fillna(groups)
    group_counts = groups.groupby(faces["label"]).nunique().reindex(class_names, fill_value=0)
    if group_counts.min() < heads.FOLD_COUNT:
        raise InferenceError(
            f"Training needs {heads.FOLD_COUNT} photos of each class, and has {group_counts.min()} of "
            f"`{group_counts.idxmin()}`. --incorrect, now {incorrect_mode}, sets whether `incorrect` is a class."
        )
    return faces.assign(group=groups, **{"class": faces["label"].map(class_names.index)})


def iterate_crops(faces: pd.DataFrame, side: int) -> Iterator[np.ndarray]:
    for path, box in zip(faces["path"], faces[BOX_COLUMNS].to_numpy(float), strict=True):
        yield crop_face(read_image(path), box, side)


def extract_features(faces: pd.DataFrame, backbone: OnnxModel, progress: ProgressCallback) -> np.ndarray:
    features = []
    for crop in iterate_crops(faces, backbone.input_size):
        features.append(backbone([crop])[0])
        progress(len(features), len(faces))
    return np.array(features)


def fit_head(build_head: heads.HeadFactory, features: np.ndarray, faces: pd.DataFrame) -> object:
    classes = faces["class"].to_numpy()
    folds = heads.split_folds(classes, faces["group"].to_numpy())
    return build_head(features, classes, folds).fit(features, classes)


def _generate_balanced_samples(
    crops: list[np.ndarray], classes: np.ndarray, rng: np.random.Generator
) -> Iterator[Sample]:
    """Yield each class equally often, with a small random rotation, scale and shift, and random mirroring."""
    indices_by_class = [np.flatnonzero(classes == class_index) for class_index in range(classes.max() + 1)]
    side = len(crops[0])
    while True:
        class_index = rng.integers(len(indices_by_class))
        crop = crops[rng.choice(indices_by_class[class_index])]
        centre = tuple(rng.uniform(0.3, 0.7, 2) * side)
        matrix = cv2.getRotationMatrix2D(centre, rng.uniform(-15, 15), rng.uniform(0.9, 1.15))
        if rng.random() < 0.5:
            crop = cv2.flip(crop, 1)
        yield warp_image(crop, matrix, side), np.array(class_index)


def fine_tune_backbone(
    backbone: keras.Model, faces: pd.DataFrame, step_count: int, progress: ProgressCallback
) -> onnx.ModelProto:
    """Fine-tune `backbone` with the head of Sethi et al.: pooling, 128 units and a dropout of 0.5."""
    classes = faces["class"].to_numpy()
    x = layers.Dropout(0.5)(layers.Dense(128, activation="relu")(backbone.output))
    model = keras.Model(backbone.input, layers.Dense(int(classes.max()) + 1)(x))
    crops = list(iterate_crops(faces, backbone.input_shape[1]))
    batches = iterate_batches(partial(_generate_balanced_samples, crops, classes), BATCH_SIZE, 1)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    fit_model(model, create_adamw(LEARNING_RATE, step_count), batches, loss, step_count, progress)
    return keras_hub_backbones.convert_to_onnx([model])


def train_baseline(
    name: str,
    labels: pd.DataFrame,
    model_directory: Path,
    progress: ProgressCallback,
    backbone_names: Sequence[str] = (),
    incorrect_mode: str | None = None,
    sample_count: int | None = None,
) -> None:
    """Train the baseline `name` into `model_directory`.

    `sample_count` is the maximum number of faces for a classical head, or the number of samples for fine-tuning.
    """
    config = BASELINES[name]
    incorrect_mode = incorrect_mode or config.incorrect_mode
    backbone_names = backbone_names or config.backbones
    if config.build_head is None and len(backbone_names) > 1:
        raise InferenceError(f"--network {name} takes one --backbone, not {len(backbone_names)}.")
    faces = select_training_faces(labels, incorrect_mode)
    keras.config.set_dtype_policy("float32")
    keras.utils.set_random_seed(0)
    with_head = name == "aydemir"  # its features are the backbones' ImageNet logits
    backbones = [keras_hub_backbones.load_backbone(backbone, with_head=with_head) for backbone in backbone_names]
    if config.build_head is None:
        step_count = count_steps(sample_count or EPOCH_COUNT * len(faces), BATCH_SIZE)
        sample_count = step_count * BATCH_SIZE
        onnx_model = fine_tune_backbone(backbones[0], faces, step_count, progress)
    else:
        sample_count = min(sample_count or len(faces), len(faces))
        faces = select_training_faces(faces.sample(sample_count, random_state=0), incorrect_mode)
        extractor = keras_hub_backbones.convert_to_onnx(backbones)
        features = extract_features(faces, OnnxModel(extractor.SerializeToString(), get_cpu_count()), progress)
        onnx_model = heads.attach_head(fit_head(config.build_head, features, faces), extractor)
    onnx.save(onnx_model, model_directory / f"{name}.onnx")
    record = TrainingRecord(list_dataset_names(labels), sample_count, " + ".join(backbone_names))
    metadata = NetworkMetadata(get_class_names(incorrect_mode), backbones[0].input_shape[1], training=record)
    record_network(model_directory, name, metadata)
