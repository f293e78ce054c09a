"""Accuracy, throughput and peak memory of the nightly job, compared with the peers."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import psutil

from benchmarks.context import DEV_SEED, MASKMAP_COMMAND, BenchmarkContext, start_process, time_command
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, decode_image
from inference.runtime.devices import get_cpu_count

REPORTED_METRICS = (
    "accuracy",
    "binary_accuracy",
    "recall_incorrect",
    "false_detection_rate",
    "coverage",
    "rate_error",
    "accuracy_normal",
    "accuracy_dark",
)
EVENTS_PER_DAY = 1_100_000
GPS_FIXES_PER_DAY = 4_000_000
MEMORY_SAMPLING_INTERVAL_SECONDS = 0.25


def _classify_delivery(context: BenchmarkContext, system_name: str, delivery: Path, verdicts_path: Path) -> float:
    """Write the verdicts of a peer or of a profile's `maskmap judge`, and return its events per second."""
    if weights_path := context.get_peers().get(system_name):
        return context.run_peer(weights_path, delivery, verdicts_path)
    seconds = time_command(*MASKMAP_COMMAND, "judge", delivery, "--profile", system_name, "--out", verdicts_path)
    return len(pd.read_csv(verdicts_path)) / seconds


def benchmark_accuracy(context: BenchmarkContext) -> pd.DataFrame:
    """Score each profile and peer on deliveries of `dev` faces."""
    peers = context.get_peers()
    # name: (event count, seed, options of make_delivery.py, profiles and peers)
    cases = {
        "tuning seed": (2000, DEV_SEED, (), (*peers, "default", "accurate", "paper")),
        "seed 7": (10_000, 7, (), (*peers, "default")),
        "20% masked": (8000, 13, ("--mix", "0.2,0.2,0.6"), ("default",)),
        "90% masked": (8000, 14, ("--mix", "0.9,0.025,0.075"), ("default",)),
    }
    verdicts_path = context.work_directory / "verdicts.csv"
    rows = {}
    for case_name, (full_event_count, seed, options, system_names) in cases.items():
        event_count = context.scale_count(full_event_count, minimum=200)
        delivery = context.build_delivery(event_count, seed, *options)
        for name in system_names:
            throughput = _classify_delivery(context, name, delivery, verdicts_path)
            scores = context.score_verdicts(delivery, verdicts_path)
            rows[case_name, name] = {metric: scores[metric] for metric in REPORTED_METRICS}
            rows[case_name, name]["events/s"] = round(throughput)
    return pd.DataFrame(rows).T


def _decode_images(paths: list[Path]) -> None:
    cv2.setNumThreads(1)
    for path in paths:
        decode_image(path.read_bytes(), EVENT_IMAGE_SIDE)


def _time_decoding(delivery: Path) -> float:
    """Return the seconds that all cores take to decode each event's first photo: a lower bound for any run."""
    paths = sorted(delivery.glob("photos/*-1.jpg"))
    process_count = get_cpu_count()
    shards = [paths[index::process_count] for index in range(process_count)]
    with ProcessPoolExecutor(process_count) as pool:
        list(pool.map(_decode_images, [shard[:20] for shard in shards]))  # start the processes before timing
        start_time = time.perf_counter()
        list(pool.map(_decode_images, shards))
        return time.perf_counter() - start_time


def benchmark_run(context: BenchmarkContext) -> pd.DataFrame:
    """Measure events per second on 10,000 distinct events, for the whole `maskmap run` from a stopped database."""
    event_count = context.scale_count(10_000)
    delivery = context.build_delivery(event_count, 7)
    peers = context.get_peers()
    rounds = []
    for round_index in range(context.round_count):
        verdicts_path = context.work_directory / "peer.csv"
        throughputs = {name: context.run_peer(path, delivery, verdicts_path) for name, path in peers.items()}
        throughputs["decoding only"] = event_count / _time_decoding(delivery)
        for profile in ("default", "paper") if round_index == 0 else ("default",):
            with context.create_city() as home:
                seconds = time_command(*MASKMAP_COMMAND, "run", delivery, "--profile", profile, home=home)
            throughputs[profile] = event_count / seconds
        rounds.append(throughputs)
    table = pd.DataFrame(rounds).agg(["median", "min", "max"]).T
    speedups = {f"times {name}": (table["median"] / table["median"][name]).round(2) for name in peers}
    return table.round().assign(**speedups)


def benchmark_resolution(context: BenchmarkContext) -> pd.DataFrame:
    """Measure `maskmap judge` and the peers on 1,000 events whose photos are enlarged to 1080 rows."""
    source_delivery = context.build_delivery(context.scale_count(1000), 7)
    delivery = source_delivery.with_name(f"{source_delivery.name}-1080p")
    if not (delivery / "captures.csv").exists():
        (delivery / "photos").mkdir(parents=True, exist_ok=True)
        for path in source_delivery.glob("photos/*"):
            photo = cv2.resize(np.asarray(cv2.imread(str(path))), (1440, 1080), interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(str(delivery / "photos" / path.name), photo, [cv2.IMWRITE_JPEG_QUALITY, 80])
        for name in ("truth.csv", "captures.csv"):
            (source_delivery / name).copy_into(delivery)
    verdicts_path, rows = context.work_directory / "verdicts.csv", {}
    for name in (*context.get_peers(), "default"):
        throughput = _classify_delivery(context, name, delivery, verdicts_path)
        rows[name] = {"events/s": round(throughput), **context.score_verdicts(delivery, verdicts_path)}
    return pd.DataFrame(rows).T[["events/s", "accuracy"]]


def _build_delivery_with_gps_log(source_delivery: Path, vehicle_divisor: int, scale: float) -> Path:
    """Copy one in `vehicle_divisor` of the vehicles of `source_delivery`, with positions moved to a GPS log."""
    directory = source_delivery.with_name(f"{source_delivery.name}-gps-{vehicle_divisor}")
    if (directory / "captures.csv").exists():
        return directory
    directory.mkdir(exist_ok=True)
    captures = pd.read_csv(source_delivery / "captures.csv", dtype=str)
    captures = captures[captures["vehicle"].astype(int) % vehicle_divisor == 0]
    event_positions = captures.drop_duplicates("event")[["vehicle", "time", "latitude", "longitude"]]
    fix_count = round(GPS_FIXES_PER_DAY * scale / vehicle_divisor)
    gps_log = event_positions.iloc[np.arange(fix_count) % len(event_positions)]
    jitter_seconds = np.random.default_rng(0).integers(-40, 41, fix_count)
    gps_log["time"] = pd.to_datetime(gps_log["time"]) + pd.to_timedelta(jitter_seconds, "s")
    gps_log.sort_values("time").to_csv(directory / "positions.csv", index=False)
    captures.drop(columns=["latitude", "longitude"]).to_csv(directory / "captures.csv", index=False)
    return directory


def _measure_memory_bytes(home: Path, command_pid: int) -> int:
    """Return the proportional set size of the command, the database server and their descendants."""
    try:
        pid_path = home / "postgres/postmaster.pid"
        server_pids = map(int, pid_path.read_text().split()[:1] if pid_path.exists() else [])
        roots = [psutil.Process(pid) for pid in (command_pid, *server_pids)]
        processes = [process for root in roots for process in (root, *root.children(recursive=True))]
        return sum(process.memory_full_info().pss for process in processes)
    except psutil.Error, OSError:
        return 0  # a process is starting or exiting


def measure_command(*arguments: object, home: Path) -> dict[str, float]:
    """Run `maskmap` with `arguments`, and return its duration and peak memory."""
    peak_bytes, start_time = 0, time.perf_counter()
    with start_process(*MASKMAP_COMMAND, *arguments, home=home) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _measure_memory_bytes(home, process.pid))
            time.sleep(MEMORY_SAMPLING_INTERVAL_SECONDS)
    seconds = time.perf_counter() - start_time
    return {"seconds": round(seconds, 1), "GB": round(peak_bytes / 1e9, 2), "exit status": process.returncode}


def benchmark_day(context: BenchmarkContext) -> pd.DataFrame:
    """Measure `maskmap run` on a Salvador day and on fractions of it. Without photos, it skips only inference."""
    source_delivery = context.build_delivery(context.scale_count(EVENTS_PER_DAY, 2000), 9, "--passengers", 2000)
    rows = {}
    for has_photos in (False, True):
        for vehicle_divisor in (16, 4, 1):
            delivery = _build_delivery_with_gps_log(source_delivery, vehicle_divisor, context.scale)
            (delivery / "photos").unlink(missing_ok=True)
            if has_photos:
                (delivery / "photos").symlink_to(source_delivery / "photos")
            event_count = pd.read_csv(delivery / "captures.csv", usecols=["event"])["event"].nunique()
            name = f"{event_count:,} events {'with' if has_photos else 'without'} photos"
            with context.create_city() as home:
                rows[name] = measure_command("run", delivery, home=home)
            print(name, rows[name], file=sys.stderr)
    return pd.DataFrame(rows).T
