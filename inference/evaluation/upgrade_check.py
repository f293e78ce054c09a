"""Compare newly trained models with those that they were trained from, on held-out events."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from core.progress import ProgressCallback
from inference.evaluation.evaluation import describe_comparison
from inference.evaluation.evaluators import evaluate_profile
from inference.profiles import BASELINE_NAMES, DEFAULT_PROFILE, PROFILES, Profile, choose_profile
from inference.runtime.devices import get_cpu_count
from inference.runtime.model_registry import ModelRegistry


def _list_profile_pairs(network_names: Sequence[str]) -> dict[str, tuple[Profile, Profile]]:
    """Return, by the option that selects it, each profile that `network_names` affect and the one that it replaces."""
    pairs = {}
    if not {"detector", "classifier", "expert"}.isdisjoint(network_names):
        pairs["--profile default"] = DEFAULT_PROFILE, DEFAULT_PROFILE
    if not {"verifier", "masknet", "sieves"}.isdisjoint(network_names):
        pairs["--profile paper"] = PROFILES["paper"], PROFILES["paper"]
    for name in network_names:
        if name in BASELINE_NAMES:
            pairs[f"--classifier {name}"] = choose_profile("default", classifier=name), DEFAULT_PROFILE
    return pairs


def compare_trained_models(
    held_out_labels: pd.DataFrame,
    network_names: Sequence[str],
    new_directory: Path,
    old_directory: Path,
    progress: ProgressCallback,
) -> Iterator[str]:
    """Yield a summary of the paired difference in accuracy for each profile that uses one of `network_names`."""
    new_models = ModelRegistry(new_directory, get_cpu_count())
    old_models = ModelRegistry(old_directory, get_cpu_count())
    for option, (new_profile, old_profile) in _list_profile_pairs(network_names).items():
        evaluation = evaluate_profile(held_out_labels, new_models, new_profile, progress)
        reference = evaluate_profile(held_out_labels, old_models, old_profile, progress)
        summary = describe_comparison(evaluation.add_reference(reference).compute_scores())
        yield f"New against old models on the held-out events, with {option}. {summary}"
