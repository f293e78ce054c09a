"""Accuracy of the classifiers of four other papers, compared with their published figures."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_command
from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.classifier import crop_face
from inference.evaluation.evaluators import evaluate_classifier
from inference.evaluation.labelled_dataset import BOX_COLUMNS, read_image
from inference.runtime.model_registry import ModelRegistry

# Aydemir et al. use ResNet-101; ResNet-50 substitutes for it here.
AYDEMIR_OPTIONS = "--backbone timm/resnet50.a1_in1k --backbone timm/densenet201.tv_in1k --samples 1000"


@dataclass(frozen=True)
class Baseline:
    network: str
    training_datasets: str  # space-separated; empty for a bundled model
    published_accuracies: dict[str, float | None]  # keyed by the dataset on which our replication is scored
    held_out_dataset: str | None
    incorrect_mode: str = "none"  # the value of `maskmap train --incorrect`
    training_options: str = ""


BASELINES = {
    "Loey, SVM": Baseline("loey-svm", "rmfd smfd", {"rmfd": 0.994, "smfd": 0.9949}, "ilc"),
    "Loey, tree": Baseline("loey-tree", "rmfd smfd", {"rmfd": 0.9678, "smfd": 0.9564}, "ilc"),
    "Loey, ensemble": Baseline("loey-ensemble", "rmfd smfd", {"rmfd": 0.9964, "smfd": None}, "ilc"),
    "Aydemir, case 1": Baseline("aydemir", "ilc", {"ilc": 0.9595}, "mafa", "apart", AYDEMIR_OPTIONS),
    "Aydemir, case 2": Baseline("aydemir", "ilc", {"ilc": 0.9749}, "mafa", "none", AYDEMIR_OPTIONS),
    "Aydemir, case 3": Baseline("aydemir", "ilc", {"ilc": 1.0}, "mafa", "omit", AYDEMIR_OPTIONS),
    "Sethi": Baseline("sethi", "mafa", {"mafa": 0.982}, "ilc", training_options="--samples 3200"),
    "Eyiokur": Baseline(
        "eyiokur", "rmfd maskedfacenet", {"rmfd": 0.982, "maskedfacenet": 0.982}, "ilc", "apart", "--samples 3200"
    ),
    "maskmap's classifier": Baseline(
        "classifier", "", dict.fromkeys(("rmfd", "smfd", "maskedfacenet", "ilc", "mafa")), None, "apart"
    ),
}


def _prepare_model_directory(context: BenchmarkContext, baseline: Baseline) -> Path:
    """Return the directory that holds the model of `baseline`, training it unless cached."""
    if not baseline.training_datasets:
        return BUNDLED_MODEL_DIRECTORY
    directory = context.work_directory / f"{baseline.network}-{baseline.incorrect_mode}"
    if not (directory / f"{baseline.network}.onnx").exists():
        dataset_paths = context.get_dataset_paths(*baseline.training_datasets.split())
        options = f"--network {baseline.network} --incorrect {baseline.incorrect_mode} {baseline.training_options}"
        run_command(*MASKMAP_COMMAND, "train", *dataset_paths, "--out", directory, *options.split())
    return directory


def _measure_accuracy(context: BenchmarkContext, models: ModelRegistry, baseline: Baseline, dataset_name: str) -> str:
    faces = context.load_labels("dev", dataset_name)
    if "pair" in faces:  # the split groups near-duplicates only, so a masked and unmasked pair may straddle it
        training_pairs = context.load_labels("train", dataset_name)["pair"].dropna()
        faces = faces[~faces["pair"].isin(training_pairs)]
    if baseline.incorrect_mode == "omit":
        faces = faces[faces["label"] != "incorrect"]
    scores = evaluate_classifier(faces, models, baseline.network, lambda *_: None).compute_scores().iloc[0]
    return f"{dataset_name} {scores['accuracy']:.3f} (n={scores['n']})"


def _measure_latency_ms(context: BenchmarkContext, models: ModelRegistry, network: str) -> float:
    """Return the median CPU time that `network` takes to classify one face."""
    face = context.load_labels("dev", "rmfd").dropna(subset="x").iloc[0]
    model = models.get_model(network)
    batch = [crop_face(read_image(face["path"]), face[BOX_COLUMNS].to_numpy(float), model.input_size)]
    durations = []
    for _ in range(15):
        start_time = time.process_time()
        model(batch)
        durations.append(time.process_time() - start_time)
    return 1000 * float(np.median(durations))


def benchmark_baselines(context: BenchmarkContext) -> pd.DataFrame:
    """Train each paper's classifier with `maskmap train`, and score it on the labelled boxes of `dev` faces."""
    rows = {}
    for title, baseline in BASELINES.items():
        models = ModelRegistry(_prepare_model_directory(context, baseline))
        accuracies = [_measure_accuracy(context, models, baseline, name) for name in baseline.published_accuracies]
        held_out_dataset = baseline.held_out_dataset
        rows[title] = {
            "trained on": baseline.training_datasets or "all",
            "published": ", ".join(str(accuracy or "-") for accuracy in baseline.published_accuracies.values()),
            "measured": ", ".join(accuracies),
            "held out": _measure_accuracy(context, models, baseline, held_out_dataset) if held_out_dataset else "-",
            "ms per face": round(_measure_latency_ms(context, models, baseline.network), 1),
        }
        print(title, *rows[title].values(), sep=" | ", file=sys.stderr)
    return pd.DataFrame(rows).T
