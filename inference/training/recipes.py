"""Each network's architecture, initial weights and training hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import keras

from inference.runtime.manifest import Quantisation
from inference.training.networks import architectures
from inference.training.networks.architectures import BINARY_CLASS_NAMES, FACE_CLASS_NAMES, HAND_CLASS_NAMES
from inference.training.networks.backbones import DINO, DINO_LARGE, MOBILENET, MOBILENET_V4


@dataclass(frozen=True)
class Recipe:
    build_model: Callable[[], keras.Model]
    initial_weights: str | None  # a model hub repository, or a network of the model directory
    sample_count: int
    batch_size: int
    learning_rate: float
    class_names: tuple[str, ...] = ()
    quantisation: Quantisation = Quantisation.NONE
    prefers_bfloat16: bool = False  # on a CPU, bfloat16 is faster for wide layers and slower for depthwise ones
    teacher: Recipe | str | None = None  # a recipe to train first, or a network of the model directory


RECIPES = {  # in training order: a teacher precedes its students
    "detector": Recipe(architectures.build_detector, MOBILENET, 500_000, 32, 2.5e-3),
    "scout": Recipe(architectures.build_fast_detector, None, 3_000_000, 128, 6e-3),
    "expert": Recipe(
        architectures.build_expert,
        initial_weights=DINO,
        sample_count=140_000,
        batch_size=32,
        learning_rate=5e-5,
        class_names=FACE_CLASS_NAMES,
        quantisation=Quantisation.DYNAMIC,
        prefers_bfloat16=True,
    ),
    "classifier": Recipe(
        architectures.build_classifier,
        initial_weights=MOBILENET_V4,
        sample_count=600_000,
        batch_size=64,
        learning_rate=1.5e-3,
        class_names=FACE_CLASS_NAMES,
        quantisation=Quantisation.STATIC,
    ),
    "glimpse": Recipe(
        partial(architectures.build_classifier, 64),
        initial_weights="classifier",
        sample_count=600_000,
        batch_size=128,
        learning_rate=8e-4,
        class_names=FACE_CLASS_NAMES,
        quantisation=Quantisation.STATIC,
        teacher="classifier",
    ),
    "hand": Recipe(
        partial(architectures.build_expert, len(HAND_CLASS_NAMES)),
        initial_weights="expert",
        sample_count=8_000,
        batch_size=32,
        learning_rate=3e-5,
        class_names=HAND_CLASS_NAMES,
        quantisation=Quantisation.DYNAMIC,
        prefers_bfloat16=True,
    ),
    "verifier": Recipe(architectures.build_verifier, MOBILENET, 200_000, 64, 1.5e-3),
    "masknet": Recipe(architectures.build_masknet, None, 150_000, 128, 1e-3, BINARY_CLASS_NAMES),
}
MASK_TEACHER = Recipe(
    partial(architectures.build_expert, side=126, width=1024, depth=24), DINO_LARGE, 200_000, 128, 2e-5
)
GPU_RECIPES = RECIPES | {
    "expert": replace(
        RECIPES["expert"], sample_count=1_200_000, batch_size=256, learning_rate=1e-4, teacher=MASK_TEACHER
    ),
    "classifier": replace(
        RECIPES["classifier"], sample_count=4_000_000, batch_size=512, learning_rate=3e-3, teacher="expert"
    ),
}
