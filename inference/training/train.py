"""Train networks by their recipes, from pretrained backbones or from a model directory's weights."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
import cv2
import keras
import numpy as np
import pandas as pd

from core.enums import MASK_CLASSES
from core.paths import BUNDLED_MODEL_DIRECTORY
from core.progress import ProgressCallback
from inference.errors import InferenceError
from inference.runtime.manifest import NetworkMetadata, Quantisation, TrainingRecord
from inference.runtime.model_directory import FIRST_STAGE_NETWORKS, ModelDirectory
from inference.runtime.model_registry import ModelRegistry
from inference.training import distillation
from inference.training.baselines.quality_filter_training import train_quality_filters
from inference.training.datasets import classifier_dataset, detector_dataset, hard_negative_mining, verifier_dataset
from inference.training.datasets.annotated_images import AnnotatedImage, WeightedSampler, load_annotated_images
from inference.training.datasets.data_loader import SampleGenerator, iterate_batches
from inference.training.export.onnx_export import ArchitectureError, export_model, load_keras_model, write_int8_copy
from inference.training.networks.backbones import load_pretrained
from inference.training.output_directory import record_network
from inference.training.recipes import GPU_RECIPES, RECIPES, Recipe
from inference.training.training_loop import count_steps, create_adamw, fit_model

# Fine-tuning divides a recipe's sample count and learning rate by these.
FINE_TUNING_SAMPLE_DIVISOR = 20
FINE_TUNING_RATE_DIVISOR = 5
QUANTISATION_SAMPLE_COUNT = 512  # images on which the activation ranges of an int8 copy are measured

log = logging.getLogger("maskmap")


def _supports_bfloat16() -> bool:
    cpu_info_path = Path("/proc/cpuinfo")
    return cpu_info_path.exists() and "avx512_bf16" in cpu_info_path.read_text()


@dataclass
class Trainer:
    """Trains networks on `images`. Initial weights and teachers are read from `model_directory`."""

    images: list[AnnotatedImage]
    model_directory: Path
    progress: ProgressCallback
    cpu_count: int
    sample_count: int | None = None  # overrides each recipe's

    @cached_property
    def has_gpu(self) -> bool:
        return any(device.startswith("gpu") for device in keras.distribution.list_devices())

    @cached_property
    def hard_negatives(self) -> hard_negative_mining.HardNegatives:
        models = ModelRegistry(self.model_directory)
        return hard_negative_mining.mine_hard_negatives(self.images, [models.one_stage_detector, models.fast_detector])

    def get_samples_and_loss(self, name: str, side: int) -> tuple[SampleGenerator, Any]:
        """Return the sample generator and the loss of the network `name`, whose input has `side` pixels."""
        loss: Any = keras.losses.CategoricalCrossentropy(from_logits=True)
        match name:
            case "detector" | "scout":
                geometry = detector_dataset.SAMPLE_GEOMETRIES[name]
                generator = partial(detector_dataset.generate_samples, self.images, geometry, self.hard_negatives)
                loss = detector_dataset.compute_loss
            case "verifier":
                generator = partial(verifier_dataset.generate_samples, self.images, side, self.hard_negatives)
                loss = verifier_dataset.compute_loss
            case "masknet":
                generator = partial(classifier_dataset.generate_binary_samples, self.images, side)
                loss = keras.losses.BinaryCrossentropy(from_logits=True)
            case "hand":
                generator = partial(classifier_dataset.generate_hand_samples, self.images, side)
            case _:
                generator = partial(classifier_dataset.generate_samples, self.images, side, self.hard_negatives)
        return generator, loss

    def train_from_scratch(self, name: str, recipe: Recipe) -> keras.Model:
        self._configure_keras(recipe)
        if recipe.initial_weights in RECIPES:
            model = self._load_network(recipe.initial_weights, recipe)
        else:
            model = recipe.build_model()
            if recipe.initial_weights:
                load_pretrained(model, recipe.initial_weights)
        teacher = self.train_from_scratch(name, recipe.teacher) if isinstance(recipe.teacher, Recipe) else None
        return self._fit_network(name, model, recipe, teacher)

    def fine_tune(self, name: str, recipe: Recipe) -> keras.Model:
        self._configure_keras(recipe)
        model = self._load_network(name, recipe)
        for layer in model.layers:  # a few hundred photos are too few to estimate batch statistics
            layer.trainable &= not isinstance(layer, keras.layers.BatchNormalization)
        return self._fit_network(name, model, recipe)

    def get_step_count(self, recipe: Recipe) -> int:
        return count_steps(self.sample_count or recipe.sample_count, recipe.batch_size)

    def _load_network(self, name: str, recipe: Recipe) -> keras.Model:
        """Build the model of `recipe`, with the weights of the network `name`."""
        path = ModelDirectory(self.model_directory).find_network(name).path
        try:
            return load_keras_model(recipe.build_model, path)
        except ArchitectureError:
            log.warning(
                "%s has an architecture that can no longer be trained, so training starts from the bundled %s.",
                path.name,
                name,
            )
            return load_keras_model(recipe.build_model, BUNDLED_MODEL_DIRECTORY / path.name)

    def _configure_keras(self, recipe: Recipe) -> None:
        keras.utils.set_random_seed(0)
        use_bfloat16 = self.has_gpu or (recipe.prefers_bfloat16 and _supports_bfloat16())
        keras.config.set_dtype_policy("mixed_bfloat16" if use_bfloat16 else "float32")

    def _fit_network(
        self, name: str, model: keras.Model, recipe: Recipe, teacher: keras.Model | None = None
    ) -> keras.Model:
        if isinstance(recipe.teacher, str):
            teacher = self._load_network(recipe.teacher, RECIPES[recipe.teacher])
        step_count = self.get_step_count(recipe)
        if name == "masknet":  # as in the paper
            optimizer = keras.optimizers.Adam(recipe.learning_rate)
        else:
            optimizer = create_adamw(recipe.learning_rate, step_count)
        generator, loss = self.get_samples_and_loss(name, (teacher or model).input_shape[1])
        fitted_model = model
        if teacher:
            fitted_model, loss = distillation.DistillationModel(teacher, model), distillation.pass_through_loss
        process_count = self.cpu_count - 1 if self.has_gpu else 1
        with closing(iterate_batches(generator, recipe.batch_size, process_count)) as batches:
            fit_model(fitted_model, optimizer, batches, loss, step_count, self.progress)
        return model


def load_training_images(labels: pd.DataFrame) -> list[AnnotatedImage]:
    """Decode the photos of `labels`. Raise InferenceError unless they have both `mask` and other faces."""
    cv2.setNumThreads(1)  # its thread pool does not survive a fork
    images = load_annotated_images(labels)
    for class_names in (MASK_CLASSES[:1], MASK_CLASSES[1:]):
        if not WeightedSampler(images, class_names).faces:
            raise InferenceError(f"Training needs a face over 12 pixels wide labelled {' or '.join(class_names)}.")
    return images


def train_networks(trainer: Trainer, names: Sequence[str], datasets: tuple[str, ...], *, from_scratch: bool) -> None:
    """Train the networks `names` and their first stages, and write them to the trainer's model directory.

    `datasets` names the training data in the manifest.
    """
    recipes = GPU_RECIPES if from_scratch and trainer.has_gpu else RECIPES
    for name, recipe in recipes.items():
        if FIRST_STAGE_NETWORKS.get(name, name) not in names:
            continue
        if from_scratch:
            model = trainer.train_from_scratch(name, recipe)
        else:
            recipe = _adapt_for_fine_tuning(name, recipe)
            model = trainer.fine_tune(name, recipe)
        _export_network(trainer, name, model, recipe.quantisation)
        record = TrainingRecord(datasets, trainer.get_step_count(recipe) * recipe.batch_size, recipe.initial_weights)
        metadata = NetworkMetadata(recipe.class_names, model.input_shape[1], recipe.quantisation, record)
        record_network(trainer.model_directory, name, metadata)
    if "sieves" in names:
        train_quality_filters(trainer.images, trainer.model_directory, datasets, np.random.default_rng(0))


def _adapt_for_fine_tuning(name: str, recipe: Recipe) -> Recipe:
    return replace(
        recipe,
        initial_weights=name,
        sample_count=recipe.sample_count // FINE_TUNING_SAMPLE_DIVISOR,
        learning_rate=recipe.learning_rate / FINE_TUNING_RATE_DIVISOR,
    )


def _export_network(trainer: Trainer, name: str, model: keras.Model, quantisation: Quantisation) -> None:
    path = trainer.model_directory / f"{name}.onnx"
    export_model(model, path, quantise=quantisation is Quantisation.DYNAMIC)
    if quantisation is Quantisation.STATIC:
        generator, _ = trainer.get_samples_and_loss(name, model.input_shape[1])
        images, _ = next(iterate_batches(generator, QUANTISATION_SAMPLE_COUNT, 1))
        write_int8_copy(path, images)
