"""Accuracy on photos excluded from tuning, by camera."""

import runpy
from pathlib import Path

import pandas as pd

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_command
from benchmarks.holdout import (
    SMALL_FACE_SIZES,
    build_holdout_delivery,
    build_photo_delivery,
    build_simulated_deliveries,
)
from core.enums import Verdict

METRIC_NAMES = ["accuracy", "binary_accuracy", "recall_incorrect", "false_detection_rate", "rate_error"]


def classify_delivery(context: BenchmarkContext, delivery_path: Path, profile_name: str = "default") -> pd.DataFrame:
    """Return the delivery's truth.csv with the `verdict` of `maskmap judge`."""
    verdicts_path = context.work_directory / "verdicts.csv"
    run_command(*MASKMAP_COMMAND, "judge", delivery_path, "--profile", profile_name, "--out", verdicts_path)
    return _join_truth(delivery_path, verdicts_path)


def _join_truth(delivery_path: Path, verdicts_path: Path) -> pd.DataFrame:
    truth, verdicts = (pd.read_csv(path, dtype=str) for path in (delivery_path / "truth.csv", verdicts_path))
    return truth.merge(verdicts[["event", "verdict"]], validate="one_to_one")


def _build_base_deliveries(context: BenchmarkContext) -> dict[str, Path]:
    return {
        "as tuned": build_holdout_delivery(context, "near", 3000),
        "small faces": build_holdout_delivery(context, "small", 1000, "--size", SMALL_FACE_SIZES),
        "camera_car": build_photo_delivery(context, "camera_car"),
        "camera_desk": build_photo_delivery(context, "camera_desk"),
    }


def benchmark_cameras(context: BenchmarkContext) -> pd.DataFrame:
    """`maskmap judge` with default settings on each camera, and any peers given on the plain and the real ones."""
    score_verdicts = runpy.run_path(str(context.data_directory / "tools/score.py"))["score_verdicts"]
    base_deliveries = _build_base_deliveries(context)
    deliveries = base_deliveries | build_simulated_deliveries(context, base_deliveries["as tuned"])
    results = {name: classify_delivery(context, path) for name, path in deliveries.items()}
    for peer_name, weights_path in (context.get_peers() if context.peer_weights else {}).items():
        for name, delivery_path in base_deliveries.items():
            context.run_peer(weights_path, delivery_path, context.work_directory / "peer.csv")
            results[f"{name}, {peer_name}"] = _join_truth(delivery_path, context.work_directory / "peer.csv")
    rows = {}
    for name, events in results.items():
        rows[name] = score_verdicts(events.drop(columns="verdict"), events)
        rows[name] |= {"events": len(events), "faces": events["source"][events["label"] != Verdict.NO_FACE].nunique()}
    return pd.DataFrame(rows).T[["events", "faces", *METRIC_NAMES]].round(3)


def benchmark_unmasked(context: BenchmarkContext) -> pd.DataFrame:
    """Verdicts on unmasked faces: each FairFace group's, and those behind an object in camera_desk."""
    fairface = classify_delivery(context, build_photo_delivery(context, "fairface", one_vehicle=False))
    desk = classify_delivery(context, build_photo_delivery(context, "camera_desk")).query("note == 'object'")
    events = pd.concat([fairface.assign(group=fairface["race"]), desk.assign(group="behind an object")])
    return pd.crosstab(events["group"], events["verdict"], margins=True)
