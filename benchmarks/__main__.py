"""Run the named benchmarks, or all but `gpu`, and print a table for each. The machine should otherwise be idle.

uv run --all-groups --extra train --extra paper python -m benchmarks run queries --data DIRECTORY
"""

import argparse
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from benchmarks.context import DATABASE_CASE_NAMES, DATASET_NAMES, GTFS_PATH, PEER_NAMES, REGIONS_PATH, BenchmarkContext


class Benchmark(NamedTuple):
    module: str  # defines `benchmark_<name>(context)`; imported on demand, since some need TensorFlow
    required_data: tuple[str, ...]  # paths under --data


def list_dataset_paths(*dataset_names: str) -> tuple[str, ...]:
    return tuple(f"photos/{name}" for name in dataset_names)


CITY_DATA = (GTFS_PATH, REGIONS_PATH)
DELIVERY_DATA = (*CITY_DATA, "tools", *list_dataset_paths(*DATASET_NAMES, "no_faces_more"))
CAMERA_DATA = (*DELIVERY_DATA, *list_dataset_paths("camera_car", "camera_desk", "fairface", "rmfd", "selfies"))
TRAINING_DATA = list_dataset_paths(*DATASET_NAMES, "selfies", "rmfd", "fairface")
BENCHMARKS = {
    "accuracy": Benchmark("etl_throughput", DELIVERY_DATA),
    "cameras": Benchmark("cameras", CAMERA_DATA),
    "unmasked": Benchmark("cameras", CAMERA_DATA),
    "confusion": Benchmark("confusion", CAMERA_DATA),
    "correction": Benchmark("confusion", CAMERA_DATA),
    "run": Benchmark("etl_throughput", DELIVERY_DATA),
    "resolution": Benchmark("etl_throughput", DELIVERY_DATA),
    "day": Benchmark("etl_throughput", DELIVERY_DATA),
    "memory": Benchmark("ingestion", CITY_DATA),
    "maintenance": Benchmark("ingestion", CITY_DATA),
    "inbox": Benchmark("ingestion", CITY_DATA),
    "agreement": Benchmark("gpu", DELIVERY_DATA),
    "gpu": Benchmark("gpu", DELIVERY_DATA),
    "queries": Benchmark("query_latency", CITY_DATA),
    "rendering": Benchmark("query_latency", CITY_DATA),
    "commands": Benchmark("command_latency", CITY_DATA),
    "export": Benchmark("query_latency", CITY_DATA),
    "pages": Benchmark("page_latency", CITY_DATA),
    "concurrency": Benchmark("page_latency", CITY_DATA),
    "latency": Benchmark("detect_command", DELIVERY_DATA),
    "crowds": Benchmark("detect_command", ("tools", "photos/ilc")),
    "false_positives": Benchmark("detect_command", list_dataset_paths("no_faces", "no_faces_more", "no_faces_objects")),
    "hands": Benchmark("detect_command", list_dataset_paths("mafa", "ilc")),
    "distancing": Benchmark("detect_command", ("photos/coco_people",)),
    "video": Benchmark("detect_command", ("videos",)),
    "baselines": Benchmark("baselines", list_dataset_paths("rmfd", "smfd", "maskedfacenet", "ilc", "mafa")),
    "detectors": Benchmark("canario_replication", TRAINING_DATA),
    "quality_filters": Benchmark("canario_replication", TRAINING_DATA),
    "masknet": Benchmark("canario_replication", TRAINING_DATA),
}


def parse_arguments() -> argparse.Namespace:
    """Parse the command line, and exit with a usage error if a selected benchmark's input is missing."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--data", type=Path, required=True, help="input directory, as docs/benchmarks.md describes")
    parser.add_argument("--work", type=Path, default=Path(".benchmarks"), help="cache of generated data, up to 20 GB")
    parser.add_argument(
        "--peer-weights",
        type=Path,
        action="append",
        default=[],
        help="AIZOO's .tflite or Ultra-Light's .onnx, to compare with; repeat the option for both",
    )
    parser.add_argument("--rounds", type=int, default=3, help="repetitions of each timing")
    parser.add_argument("--scale", type=float, default=1, help="multiplier for the counts of events, days and requests")
    parser.add_argument("--release", type=Path, help="a released maskmap executable, for `pages` to compare with")
    parser.add_argument(
        "--case",
        choices=DATABASE_CASE_NAMES,
        default="year",
        help="the simulated database: a year, 5,000 regions, five years of history, or 200 campaigns",
    )
    arguments = parser.parse_args()
    arguments.names = arguments.names or [name for name in BENCHMARKS if name != "gpu"]
    if arguments.rounds < 1 or not 0 < arguments.scale <= 1:
        parser.error(f"expected --rounds >= 1 and 0 < --scale <= 1, got {arguments.rounds} and {arguments.scale}")
    for path in arguments.peer_weights:
        if path.suffix not in PEER_NAMES or not path.is_file():
            parser.error(f"--peer-weights {path} must be an existing {' or '.join(PEER_NAMES)} file")
    for name in arguments.names:
        if missing_paths := [path for path in BENCHMARKS[name].required_data if not (arguments.data / path).exists()]:
            parser.error(f"--data {arguments.data} lacks {', '.join(missing_paths)}, which `{name}` reads")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.work.mkdir(parents=True, exist_ok=True)
    context = BenchmarkContext(
        arguments.data.resolve(),
        arguments.work.resolve(),
        arguments.peer_weights,
        arguments.rounds,
        arguments.scale,
        arguments.release,
        arguments.case,
    )
    scale_note = "" if context.scale == 1 else f" (at scale {context.scale})"
    for name in arguments.names:
        run_benchmark = getattr(import_module(f"benchmarks.{BENCHMARKS[name].module}"), f"benchmark_{name}")
        print(f"\n{name}{scale_note}: {run_benchmark.__doc__}", flush=True)
        print(run_benchmark(context).to_string(), flush=True)


if __name__ == "__main__":
    main()
