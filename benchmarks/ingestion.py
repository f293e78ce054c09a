"""The memory and time of a large day and of a large inbox. Nearly all photos are missing, which skips inference."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.context import MASKMAP_COMMAND, BenchmarkContext, time_command
from benchmarks.etl_throughput import EVENTS_PER_DAY, GPS_FIXES_PER_DAY, measure_command
from demo.photos import Portrait
from etl.city.gtfs import read_feeds

DAY_MULTIPLIERS = (0.25, 1, 10)
EVENTS_PER_VEHICLE = 550
PHOTOS_PER_EVENT = 4
EVENTS_WITH_PHOTOS = 1_000
SERVICE_START = np.datetime64("2020-07-13T05:00:00")
SERVICE_SECONDS = 18 * 3600
POSITION_NOISE_DEGREES = 0.0003  # about 30 m
INBOX_DELIVERY_COUNT = 2_000
EVENTS_PER_SMALL_DELIVERY = 20
SMALL_DAY_EVENT_COUNT = 2_000
MAINTENANCE_COMMAND_LINES = (  # in this order; a word in capitals stands for a path
    "doctor DELIVERY",
    "judge DELIVERY --out VERDICTS",
    "run DELIVERY",
    "audit DELIVERY",
    "exclude 1 --from 2020-07-13",
    "erase DELIVERY --event 17",
    "city --gtfs FEED",
    "purge",
    "backup BACKUP",
    "restore BACKUP",
    "retract DELIVERY",
)
CSV_OPTIONS = csv.WriteOptions(quoting_style="none")


class FleetSimulator:
    """Vehicles that each follow one line of the feed from end to end, once an hour."""

    def __init__(self, gtfs_path: Path) -> None:
        self._stops = read_feeds([gtfs_path]).stops.sort_values("line", kind="stable")
        self._stop_counts = self._stops.groupby("line").size().to_numpy()
        self._generator = np.random.default_rng(0)

    def simulate_rows(self, vehicles: np.ndarray, start_second: int, duration_seconds: int) -> pa.Table:
        """Return time, vehicle, line, latitude and longitude: a row for each of `vehicles`, at ascending times."""
        seconds = start_second + np.sort(self._generator.integers(duration_seconds, size=len(vehicles)))
        line_indices = vehicles % len(self._stop_counts)
        first_stops, stop_counts = self._stop_counts.cumsum() - self._stop_counts, self._stop_counts[line_indices]
        stops = self._stops.iloc[first_stops[line_indices] + (seconds + vehicles) % 3600 * stop_counts // 3600]
        columns = {"time": SERVICE_START + seconds, "vehicle": vehicles, "line": stops["line"]}
        for name in ("latitude", "longitude"):
            columns[name] = self._generator.normal(stops[name], POSITION_NOISE_DEGREES).round(6)
        return pa.table(columns)


def _build_captures(events: pa.Table, first_event_id: int) -> pa.Table:
    row_indices = np.arange(len(events) * PHOTOS_PER_EVENT)
    event_ids = pa.array(first_event_id + row_indices // PHOTOS_PER_EVENT)
    photo_paths = "photos/" + pd.Series(first_event_id * PHOTOS_PER_EVENT + row_indices, dtype=str) + ".jpg"
    captures = events.take(row_indices // PHOTOS_PER_EVENT)
    return captures.append_column("event", event_ids).append_column("photo", pa.array(photo_paths))


def _write_photos(directory: Path) -> None:
    """Give the first EVENTS_WITH_PHOTOS events one simulated photo, so that every worker decodes and classifies."""
    directory.mkdir(exist_ok=True)
    content = cv2.imencode(".jpg", Portrait().render_turnstile_photo("mask", np.random.default_rng(0)))[1].tobytes()
    for index in range(EVENTS_WITH_PHOTOS * PHOTOS_PER_EVENT):
        (directory / f"{index}.jpg").write_bytes(content)


def build_day(context: BenchmarkContext, event_count: int) -> Path:
    """Write a delivery whose positions are in a GPS log, an hour at a time, unless it exists."""
    simulator, directory = FleetSimulator(context.gtfs_path), context.work_directory / f"day-{event_count}"
    if directory.exists():
        return directory
    partial_directory = directory.with_suffix(".partial")
    partial_directory.mkdir(exist_ok=True)
    _write_photos(partial_directory / "photos")
    vehicle_count, hourly_count = max(1, event_count // EVENTS_PER_VEHICLE), event_count * 3600 // SERVICE_SECONDS
    fix_count = hourly_count * GPS_FIXES_PER_DAY // EVENTS_PER_DAY
    captures_path, positions_path = partial_directory / "captures.csv", partial_directory / "positions.csv"
    with captures_path.open("wb") as captures_file, positions_path.open("wb") as positions_file:
        for hour in range(SERVICE_SECONDS // 3600):
            options = csv.WriteOptions(include_header=hour == 0, quoting_style="none")
            events = simulator.simulate_rows(np.arange(hourly_count) % vehicle_count, hour * 3600, 3600)
            captures = _build_captures(events.drop_columns(["latitude", "longitude"]), hour * hourly_count)
            csv.write_csv(captures, captures_file, options)
            fixes = simulator.simulate_rows(np.arange(fix_count) % vehicle_count, hour * 3600, 3600)
            csv.write_csv(fixes.drop_columns("line"), positions_file, options)
    return partial_directory.rename(directory)


def build_inbox(simulator: FleetSimulator, inbox: Path, delivery_count: int) -> None:
    """Write a small delivery for each of `delivery_count` vehicles, all on one day."""
    for vehicle in range(delivery_count):
        directory = inbox / f"vehicle-{vehicle:04}"
        directory.mkdir(parents=True)
        events = simulator.simulate_rows(np.full(EVENTS_PER_SMALL_DELIVERY, vehicle), 0, SERVICE_SECONDS)
        csv.write_csv(_build_captures(events, 0), directory / "captures.csv", CSV_OPTIONS)


def benchmark_memory(context: BenchmarkContext) -> pd.DataFrame:
    """Measure the peak memory of `maskmap run`, its workers and the database, on days of growing size."""
    rows = {}
    for multiplier in DAY_MULTIPLIERS:
        event_count = context.scale_count(round(EVENTS_PER_DAY * multiplier), 1000)
        delivery = build_day(context, event_count)
        name = f"{event_count:,} events"
        with context.create_city() as home:
            rows[name] = measure_command("run", delivery, home=home)
        print(name, rows[name], file=sys.stderr)
    return pd.DataFrame(rows).T


def benchmark_maintenance(context: BenchmarkContext) -> pd.DataFrame:
    """Measure each command that reads a delivery or changes stored data, on a small day and on a large one."""
    rows = {}
    for event_count in (SMALL_DAY_EVENT_COUNT, context.scale_count(EVENTS_PER_DAY, 2 * SMALL_DAY_EVENT_COUNT)):
        paths = {"DELIVERY": build_day(context, event_count), "FEED": context.gtfs_path}
        with context.create_city() as home:
            paths |= {"VERDICTS": home / "verdicts.csv", "BACKUP": home / "backup.zip"}
            for command_line in MAINTENANCE_COMMAND_LINES:
                name, *arguments = (paths.get(word, word) for word in command_line.split())
                command_home = home / "restored" if name == "restore" else home
                rows[name, event_count] = measure_command(name, *arguments, home=command_home)
    return pd.DataFrame(rows).T.sort_index()


def benchmark_inbox(context: BenchmarkContext) -> pd.DataFrame:
    """Time `maskmap schedule --once` on an inbox of small deliveries: empty, then all new, then all finished."""
    delivery_count = context.scale_count(INBOX_DELIVERY_COUNT, 10)
    with context.create_city() as home:
        inbox = home / "inbox"
        inbox.mkdir()
        command = (*MASKMAP_COMMAND, "schedule", inbox, "--once", "--quiet", 0)
        seconds = {"empty": time_command(*command, home=home)}
        build_inbox(FleetSimulator(context.gtfs_path), inbox, delivery_count)
        for state in ("new", "finished"):
            seconds[f"{delivery_count:,} {state}"] = time_command(*command, home=home)
    table = pd.DataFrame({"seconds": seconds})
    return table.assign(**{"ms per delivery": (table["seconds"] - seconds["empty"]) * 1000 / delivery_count}).round(1)
