"""The optimiser and training loop that all networks share."""

from collections.abc import Callable, Iterator

import keras
import numpy as np

from core.progress import ProgressCallback
from inference.errors import InferenceError
from inference.training.datasets.data_loader import Sample

WARMUP_FRACTION = 0.05


def count_steps(sample_count: int, batch_size: int) -> int:
    """Return the number of batches to train on: at least one for warm-up and one for decay."""
    return max(2, sample_count // batch_size)


def create_adamw(learning_rate: float, step_count: int) -> keras.Optimizer:
    """Create an AdamW optimiser with a linear warm-up to `learning_rate`, followed by cosine decay."""
    warmup_steps = max(1, int(step_count * WARMUP_FRACTION))
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, step_count - warmup_steps, warmup_target=learning_rate, warmup_steps=warmup_steps
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.03, global_clipnorm=5.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "factors"])
    return optimizer


def fit_model(
    model: keras.Model,
    optimizer: keras.Optimizer,
    batches: Iterator[Sample],
    loss: Callable[..., object],
    step_count: int,
    progress: ProgressCallback,
) -> None:
    """Train `model` on `step_count` of `batches`. Raise InferenceError if the loss diverges."""

    def iterate_with_progress() -> Iterator[Sample]:
        for step, batch in enumerate(batches, 1):
            progress(min(step, step_count), step_count)  # Keras prefetches a few batches
            yield batch

    model.compile(optimizer, loss, jit_compile=keras.backend.backend() == "jax")
    history = model.fit(iterate_with_progress(), steps_per_epoch=step_count, shuffle=False, verbose=0).history
    final_loss = history["loss"][-1]
    if not np.isfinite(final_loss):
        raise InferenceError(f"Training diverged (loss {final_loss}), so nothing was saved. Check the labels' boxes.")
