"""The `maskmap train` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr, show_progress
from cli.options import ModelDirectoryOption
from core.errors import UsageError
from inference.profiles import BASELINE_NAMES, INCORRECT_MODES
from inference.runtime.devices import get_cpu_count

app = typer.Typer()

FINE_TUNED_NETWORKS = ("classifier", "expert")  # the default
FROM_SCRATCH_NETWORKS = ("detector", *FINE_TUNED_NETWORKS, "verifier", "masknet", "sieves")  # the default with --fresh
NetworkName = StrEnum("NetworkName", (*FROM_SCRATCH_NETWORKS, "hand", *BASELINE_NAMES))  # type: ignore[misc]
IncorrectMode = StrEnum("IncorrectMode", INCORRECT_MODES)  # type: ignore[misc]
NETWORK_HELP = f"{', '.join(NetworkName)}. May be repeated. By default, classifier and expert."


@app.command("train")
def train_models(
    context: typer.Context,
    directories: Annotated[list[Path], typer.Argument(metavar="DIRECTORY...", help="Photos, with a labels.csv.")],
    output_directory: Annotated[Path, typer.Option("--out", help="The model directory to create.")],
    networks: Annotated[list[NetworkName] | None, typer.Option("--network", help=NETWORK_HELP, metavar="NAME")] = None,
    from_scratch: Annotated[bool, typer.Option("--fresh", help="Train by the full recipe; do not fine-tune.")] = False,
    sample_count: Annotated[
        int | None, typer.Option("--samples", min=1, help="Training samples for each network, overriding its recipe.")
    ] = None,
    backbones: Annotated[
        list[str] | None, typer.Option("--backbone", help="For a published classifier: a hub name or a directory.")
    ] = None,
    incorrect_mode: Annotated[
        IncorrectMode | None, typer.Option("--incorrect", help="For a published classifier: the `incorrect` class.")
    ] = None,
    models: ModelDirectoryOption = None,
) -> None:
    """Fine-tune or train models on labelled photos, and compare them with the old ones."""
    from etl.audit.labels import read_held_out_labels, read_labels
    from inference.evaluation.labelled_dataset import list_dataset_names
    from inference.evaluation.upgrade_check import compare_trained_models
    from inference.runtime.model_registry import ModelRegistry
    from inference.training.datasets.missing_boxes import fill_missing_boxes
    from inference.training.output_directory import stage_model_directory

    names = [str(name) for name in networks or (FROM_SCRATCH_NETWORKS if from_scratch else FINE_TUNED_NETWORKS)]
    baseline_names = [name for name in names if name in BASELINE_NAMES]
    if (backbones or incorrect_mode) and not baseline_names:
        raise UsageError(f"--backbone and --incorrect require --network {', '.join(BASELINE_NAMES)}.")
    if any(output_directory.glob("*.onnx")):
        raise UsageError(f"--out {output_directory} already holds models. Pass it as --models, with a new --out.")
    labels, held_out_labels = read_labels(directories, "train"), read_held_out_labels(directories)
    base_directory = models or dependencies.load_settings(context).model_directory
    try:
        from inference.training import train
    except ImportError as error:
        raise UsageError(
            f'Training needs the `train` extra: in a clone, `uv tool install --python 3.14 ".[train]"` ({error}).'
        ) from error
    with show_progress("Training") as progress, stage_model_directory(base_directory, output_directory) as staged:
        if not from_scratch:
            labels = fill_missing_boxes(labels, ModelRegistry(base_directory).one_stage_detector)
        if names != baseline_names:
            trainer = train.Trainer(train.load_training_images(labels), staged, progress, get_cpu_count(), sample_count)
            train.train_networks(trainer, names, list_dataset_names(labels), from_scratch=from_scratch)
        for name in baseline_names:
            from inference.training.baselines.baselines import train_baseline

            train_baseline(name, labels, staged, progress, backbones or (), incorrect_mode, sample_count)
    classifier_option = f" --classifier {baseline_names[0]}" if baseline_names else ""
    print_stderr(f"Wrote {output_directory}. To use it, pass --models {output_directory}{classifier_option}.")
    if held_out_labels.empty:
        print_stderr("No label has `dev` in a `split` column, so the new models were not compared with the old.")
        return
    with show_progress("Comparing") as progress:
        summaries = list(compare_trained_models(held_out_labels, names, output_directory, base_directory, progress))
    for summary in summaries:
        print(summary)
