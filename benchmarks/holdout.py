"""Deliveries of the held-out half of `dev`, through simulated cameras, and of the two real cameras.

No threshold or weight of the bundled models may be chosen on these. Tune on the `tune` half.
"""

import runpy
import zlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.context import DATASET_NAMES, BenchmarkContext

SMALL_FACE_SIZES = "0.06,0.14"
SIMULATED_EVENT_COUNT = 600
PORTRAIT_DATASET_NAMES = ("rmfd", "fairface")  # no threshold is tuned on these

type Camera = Callable[[np.ndarray, np.random.Generator], np.ndarray]
type DatasetLister = Callable[[BenchmarkContext], list[Path]]  # called only if a delivery is generated


def assign_dev_half(dataset_name: str, file_name: str) -> str:
    """Return `holdout` or `tune` for a `dev` photo, by a hash of its name."""
    return "holdout" if zlib.crc32(f"{dataset_name}/{file_name}".encode()) % 2 else "tune"


def _write_split_labels(context: BenchmarkContext, dataset_name: str) -> Path:
    """Write a labels.csv of the dataset's `dev` rows, with their half as the split. Return its directory."""
    source_directory = context.data_directory / "photos" / dataset_name
    labels = pd.read_csv(source_directory / "labels.csv").query("split == 'dev'")
    labels["split"] = [assign_dev_half(dataset_name, file_name) for file_name in labels["file"]]
    labels["file"] = [source_directory / file_name for file_name in labels["file"]]
    output_directory = context.work_directory / "dev-halves" / dataset_name
    output_directory.mkdir(parents=True, exist_ok=True)
    labels.to_csv(output_directory / "labels.csv", index=False)
    return output_directory


def _generate_delivery(context: BenchmarkContext, name: str, list_datasets: DatasetLister, *options: object) -> Path:
    """Generate the delivery `name`, unless it exists. `options` go to make_delivery.py."""
    delivery_path = context.work_directory / name
    if not (delivery_path / "captures.csv").exists():
        arguments = ("--gtfs", context.gtfs_path, "--out", delivery_path, *options)
        context.run_tool("make_delivery", *list_datasets(context), *arguments)
    return delivery_path


def _write_halves(context: BenchmarkContext) -> list[Path]:
    return [_write_split_labels(context, dataset_name) for dataset_name in (*DATASET_NAMES, "no_faces_more")]


def build_holdout_delivery(context: BenchmarkContext, name: str, event_count: int, *options: object) -> Path:
    """Return a delivery of held-out faces. `options` go to make_delivery.py."""
    arguments = ("--split", "holdout", "--events", event_count, "--seed", 3, *options)
    return _generate_delivery(context, f"holdout-{name}", _write_halves, *arguments)


def build_tuning_delivery(context: BenchmarkContext) -> Path:
    """Return a delivery of the other half's faces, on which the thresholds are tuned."""
    return _generate_delivery(context, "tuning-near", _write_halves, "--split", "tune", "--events", 2000, "--seed", 1)


def build_portrait_delivery(context: BenchmarkContext) -> Path:
    """Return a delivery of the `dev` faces of PORTRAIT_DATASET_NAMES, framed and degraded as the held-out ones are."""
    dataset_paths = context.get_dataset_paths(*PORTRAIT_DATASET_NAMES, "no_faces")
    arguments = ("--split", "dev", "--events", 900, "--mix", "0.3,0,0.7", "--seed", 3)
    return _generate_delivery(context, "portraits-near", lambda _: dataset_paths, *arguments)


def _read_portrait(context: BenchmarkContext, dataset_name: str, label: str) -> np.ndarray:
    labels = context.load_labels("dev", dataset_name)
    return np.asarray(cv2.imread(str(labels["path"][(labels["label"] == label) & (labels["w"] > 80)].iloc[0])))


def build_simulated_deliveries(context: BenchmarkContext, base_delivery: Path) -> dict[str, Path]:
    """Return, by camera name, the first events of `base_delivery` as ten vehicles with that camera would send them."""
    simulator = runpy.run_path(str(context.data_directory / "tools/simulate_cameras.py"))
    cameras: dict[str, Camera] = simulator["build_cameras"](_read_portrait(context, "fairface", "none"))
    cameras["poster"] = simulator["make_bystander_camera"](_read_portrait(context, "rmfd", "mask"), left=470)
    cameras["half-height"] = lambda photo, _: cv2.resize(photo, (640, 240), interpolation=cv2.INTER_AREA)
    deliveries = {name: context.work_directory / f"holdout-camera-{name}" for name in cameras}
    for name, delivery_path in deliveries.items():
        if not (delivery_path / "truth.csv").exists():
            simulator["transform_delivery"](base_delivery, delivery_path, [cameras[name]], SIMULATED_EVENT_COUNT)
    return deliveries


def build_photo_delivery(context: BenchmarkContext, dataset_name: str, *, one_vehicle: bool = True) -> Path:
    """Write a delivery with an event for each `dev` photo of a dataset. Its truth.csv has the largest face's labels."""
    labels = context.load_labels("dev", dataset_name).sort_values("w").drop_duplicates("file", keep="last")
    labels = labels.sort_values("file").reset_index(drop=True).rename_axis("event").reset_index()
    delivery_path = context.work_directory / dataset_name
    delivery_path.mkdir(exist_ok=True)
    for path in labels["path"]:
        path.copy(delivery_path / path.name)
    captures = labels[["event"]].assign(
        time=pd.Timestamp("2020-07-13 06:00") + pd.to_timedelta(labels["event"], "s"),
        vehicle=1 if one_vehicle else labels["event"] + 1,
        photo=[path.name for path in labels["path"]],
    )
    captures.to_csv(delivery_path / "captures.csv", index=False)
    labels.assign(light="normal", source=labels["path"]).to_csv(delivery_path / "truth.csv", index=False)
    return delivery_path
