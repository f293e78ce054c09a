"""The input paths, generated deliveries and subprocess functions that the benchmarks share."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from etl.audit.labels import read_labels

FACE_DATASET_NAMES = ("ilc", "mafa", "wider", "macwin")
DATASET_NAMES = (*FACE_DATASET_NAMES, "no_faces", "no_faces_objects")
GTFS_PATH = "cities/salvador/gtfs_rebuilt.zip"
REGIONS_PATH = "cities/salvador/bairros.geojson"
PEER_NAMES = {".tflite": "AIZOO", ".onnx": "Ultra-Light"}  # tools/peer.py selects the peer by this suffix
MASKMAP_COMMAND = (sys.executable, "-c", "from cli.main import main; main()")
DATABASE_CASE_NAMES = ("year", "regions", "history", "campaigns")
DEV_SEED = 1  # of the delivery on which the thresholds were tuned


def start_process(*command: object, home: Path | None = None, stderr: int | None = None) -> subprocess.Popen[bytes]:
    """Start `command` with its stdout piped, and with MASKMAP_HOME set to `home` if that is given."""
    environment = os.environ | ({"MASKMAP_HOME": str(home)} if home else {})
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=stderr, env=environment)


def run_command(*command: object, home: Path | None = None) -> str:
    """Run `command` and return its stdout. Exit with its stderr if it fails."""
    with start_process(*command, home=home, stderr=subprocess.PIPE) as process:
        stdout, stderr = process.communicate()
    if process.returncode:
        sys.exit(f"`{shlex.join(map(str, command))}` exited with status {process.returncode}:\n{stderr.decode()}")
    return stdout.decode()


def time_command(*command: object, home: Path | None = None) -> float:
    """Run `command` and return its wall-clock duration in seconds."""
    start_time = time.perf_counter()
    run_command(*command, home=home)
    return time.perf_counter() - start_time


@contextmanager
def run_server(home: Path, command: Sequence[object] = MASKMAP_COMMAND) -> Iterator[tuple[httpx.Client, int]]:
    """Start `maskmap serve` on a free port. Yield an authenticated HTTP client for it, and its process id."""
    with start_process(*command, "serve", "--port", 0, home=home, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            first_line = server.stderr.readline().decode()
            if "http://" not in first_line:
                sys.exit(f"`maskmap serve` printed no URL: {first_line}")
            base_url = "http://" + first_line.split("http://")[1].split()[0].split("/")[0]
            token_path = home / "token"  # absent with a release that admits local requests
            headers = {"Authorization": f"Bearer {token_path.read_text().strip()}"} if token_path.exists() else {}
            with httpx.Client(base_url=base_url, headers=headers, timeout=120) as client:
                yield client, server.pid
        finally:
            server.terminate()


def summarize_latencies(seconds_by_name: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """Return the median and 95th percentile of each sample in `seconds_by_name`, in milliseconds."""
    rows = {name: 1000 * np.percentile(seconds, [50, 95]) for name, seconds in seconds_by_name.items()}
    return pd.DataFrame(rows, index=["median ms", "p95 ms"]).T.round(1)


@dataclass(frozen=True)
class BenchmarkContext:
    data_directory: Path  # photos/, cities/, videos/ and tools/
    work_directory: Path  # generated data, reused between runs
    peer_weights: list[Path]
    round_count: int
    scale: float = 1
    release_executable: Path | None = None
    database_case: str = "year"  # a key of `simulated_year.DATABASE_CASES`

    @property
    def gtfs_path(self) -> Path:
        return self.data_directory / GTFS_PATH

    @property
    def regions_path(self) -> Path:
        return self.data_directory / REGIONS_PATH

    def scale_count(self, full_count: int, minimum: int = 1) -> int:
        return max(minimum, round(full_count * self.scale))

    def get_dataset_paths(self, *dataset_names: str) -> list[Path]:
        return [self.data_directory / "photos" / name for name in dataset_names]

    def load_labels(self, split: str | None, *dataset_names: str) -> pd.DataFrame:
        return read_labels(self.get_dataset_paths(*dataset_names), split)

    def run_tool(self, name: str, *arguments: object) -> str:
        return run_command(sys.executable, self.data_directory / "tools" / f"{name}.py", *arguments)

    def build_delivery(self, event_count: int, seed: int, *options: object) -> Path:
        """Return the directory of a delivery of `dev` photos, generating it with make_delivery.py unless cached.

        `options` are further option and value pairs. Every seed but `DEV_SEED` adds the `no_faces_more` dataset.
        """
        option_values = options[1::2]
        directory = self.work_directory / "-".join(map(str, ("delivery", event_count, seed, *option_values)))
        if not (directory / "captures.csv").exists():
            dataset_names = DATASET_NAMES if seed == DEV_SEED else (*DATASET_NAMES, "no_faces_more")
            arguments = ("--split", "dev", "--gtfs", self.gtfs_path, "--events", event_count, "--seed", seed, *options)
            self.run_tool("make_delivery", *self.get_dataset_paths(*dataset_names), *arguments, "--out", directory)
        return directory

    def score_verdicts(self, delivery: Path, verdicts_path: Path) -> dict[str, float]:
        """Return the metrics that score.py computes for `verdicts_path` against the ground truth of `delivery`."""
        output_lines = self.run_tool("score", delivery, verdicts_path).splitlines()
        return {name: float(value) for name, value in map(str.split, output_lines)}

    def get_peers(self) -> dict[str, Path]:
        """Return the weights file of each peer given by --peer-weights, by the peer's name."""
        return {PEER_NAMES[path.suffix]: path for path in self.peer_weights}

    def run_peer(self, weights_path: Path, delivery: Path, output_path: Path) -> float:
        """Write the peer's verdicts to `output_path`, and return its events per second, excluding start-up."""
        stdout = self.run_tool("peer", delivery, "--weights", weights_path, "--out", output_path)
        return float(stdout.split()[0])

    @contextmanager
    def create_city(self) -> Iterator[Path]:
        """Yield a temporary MASKMAP_HOME with Salvador's feed and regions loaded, and no events."""
        with tempfile.TemporaryDirectory(dir=self.work_directory) as directory_name:
            home = Path(directory_name)
            run_command(*MASKMAP_COMMAND, "city", "--gtfs", self.gtfs_path, "--regions", self.regions_path, home=home)
            yield home
