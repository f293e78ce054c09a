"""The GPU code path: its speed where there is a GPU, and its agreement with the CPU on any machine."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import batched
from pathlib import Path

import cv2
import pandas as pd

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, run_command, time_command
from benchmarks.etl_throughput import EVENTS_PER_DAY
from core.paths import BUNDLED_MODEL_DIRECTORY
from etl.delivery.image_reader import read_image_bytes
from inference.event_classification import classify_events
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.cuda_session import create_gpu_registry
from inference.runtime.devices import get_cpu_count
from inference.runtime.model_registry import ModelRegistry

DISTINCT_EVENT_COUNT = 4000  # a day reuses the photos of this many events


@cache
def _load_model_registries() -> dict[str, ModelRegistry]:
    cv2.setNumThreads(1)
    create_registry = partial(create_gpu_registry, BUNDLED_MODEL_DIRECTORY, device="cpu")
    return {
        "cpu": ModelRegistry(),
        "decoding on the CPU": create_registry(decode_on_gpu=False),
        "decoding on the GPU": create_registry(decode_on_gpu=True),
    }


def _classify_on_each_path(delivery_path: Path, photo_paths: tuple[list[str], ...]) -> pd.DataFrame:
    verdicts_by_path, read_images = {}, partial(read_image_bytes, delivery_path)
    for name, models in _load_model_registries().items():
        predictions = classify_events(photo_paths, models, DEFAULT_PROFILE, read_images=read_images)
        verdicts_by_path[name] = [prediction.verdict for prediction in predictions]
    return pd.DataFrame(verdicts_by_path)


def benchmark_agreement(context: BenchmarkContext) -> pd.Series:
    """The share of 10,000 verdicts on which each GPU code path, run on the CPU, agrees with the CPU path."""
    delivery_path = context.build_delivery(context.scale_count(10_000), 7)
    photo_paths = pd.read_csv(delivery_path / "captures.csv").groupby("event")["photo"].agg(list)
    with ProcessPoolExecutor(get_cpu_count()) as pool:
        batches = batched(photo_paths, 1000, strict=False)
        verdicts = pd.concat(pool.map(partial(_classify_on_each_path, delivery_path), batches))
    return verdicts.eq(verdicts.pop("cpu"), axis=0).mean()


def benchmark_gpu(context: BenchmarkContext) -> pd.Series:
    """The whole `maskmap judge --device cuda` on a day, and its agreement with `--device cpu`."""
    event_count = context.scale_count(EVENTS_PER_DAY, DISTINCT_EVENT_COUNT)
    delivery_path = context.build_delivery(event_count, 5, "--passengers", DISTINCT_EVENT_COUNT)
    gpu_path, cpu_path = context.work_directory / "gpu.csv", context.work_directory / "cpu.csv"
    seconds = time_command(*MASKMAP_COMMAND, "judge", delivery_path, "--device", "cuda", "--out", gpu_path)
    run_command(*MASKMAP_COMMAND, "judge", delivery_path, "--device", "cpu", "--out", cpu_path)
    agreement = (pd.read_csv(gpu_path)["verdict"] == pd.read_csv(cpu_path)["verdict"]).mean()
    return pd.Series({"seconds": seconds, "events a second": event_count / seconds, "agreement": agreement}).round(4)
