"""A delivery gives the same events, photos, positions, rejects and errors in any number of partitions and chunks."""

import os
import random
import stat
from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd
import pytest

from etl.delivery import photo_listing
from etl.delivery.delivery_reader import read_partitions
from etl.delivery.gps_matching import create_position_resolver
from etl.delivery.identity import hash_content
from etl.delivery.photo_listing import DeliverySource
from etl.errors import InputError
from etl.parsing import csv_reader, partitioning, spill
from tests.fixtures.captures import BAHIA_OPTIONS, SALVADOR_BOUNDS, list_event_photos, write_files

START_TIME = datetime(2020, 7, 12, 23, 50)  # only the later rows, on the 13th, show the date order
VEHICLES = ("1", "2", "03", "3", "4", "5", "6")  # one has two spellings
PHOTO_OPTIONS = replace(BAHIA_OPTIONS, photo_name_pattern="{vehicle}/{time}_{shot}.jpg")
# name: (time format, seconds between shots, event id, photo name), as formats of the passenger and shot numbers
CAPTURE_STYLES = {
    "counters": ("%d/%m/%Y %T", 1, "{0}", "{0}-{1}.jpg"),
    "a placeholder id": ("%F %T", 1, "0", "{0}-{1}.jpg"),
    "sub-second bursts": ("%F %T.%f", 0.3, "", "{0}x{1}.jpg"),
    "shot numbers": ("%F %T", 2, "", "{0}-{1}.jpg"),
    "whole minutes": ("%F %R", 0, "", "photos/{0}-{1}.jpg"),
    "ambiguous whole minutes": ("%F %R", 0, "", "{0}x{1}.jpg"),
    "rounded ids": ("%F %T", 0, "1234567890123450", "{0}-{1}.jpg"),
}


def generate_shots(seed, shot_gap_seconds):
    """Yield (vehicle, time, passenger, shot). Vehicle 6 has one photo per passenger, so it shows no camera's habits."""
    generator = random.Random(seed)
    for passenger in range(1, 50):
        vehicle = generator.choice(VEHICLES)
        start_time = START_TIME + timedelta(seconds=passenger * 20 + generator.randrange(5))
        for shot in range(1, 2 if vehicle == "6" else 4):
            yield vehicle, start_time + timedelta(seconds=shot * shot_gap_seconds), passenger, shot


def write_gps_log(directory):
    rows = [
        f"{vehicle},{START_TIME + timedelta(seconds=second)},{-12.9 - second / 1e5 if second else 0},-38.4,L{vehicle}"
        for second in range(0, 1000, 25)
        for vehicle in VEHICLES[1:]
    ]
    write_files(directory, {"positions.csv": "\n".join(["vehicle,time,lat,lon,line", *rows, "1,never,,,"])})


def read_outcome(directory, options):
    """Return the number of partitions; and the events by key with the rejects, or else the error message."""
    try:
        partitions, rejects = read_partitions(DeliverySource(directory), options)
        partitions = list(partitions)
    except InputError as error:
        return None, str(error)
    resolver = create_position_resolver(directory, [each.events for each in partitions], options, SALVADOR_BOUNDS)
    tables = []
    for index, partition in enumerate(partitions):
        events = partition.events.drop(columns=["photo_start", "photo_stop"])
        events = events.assign(**resolver.resolve_partition(index, events), photos=list_event_photos(partition))
        tables.append(events.assign(former_key=partition.former_keys.astype(str)))
    events = pd.concat(tables).sort_values("key")
    return len(partitions), (events.to_csv(index=False), pd.concat([rejects, *resolver.rejects]).to_csv(index=False))


def check_partitioning_has_no_effect(directory, options, monkeypatch):
    partition_count, expected_outcome = read_outcome(directory, options)
    expected_versions = hash_content(DeliverySource(directory), set())
    assert partition_count in (1, None)
    monkeypatch.setattr(partitioning, "PARTITION_EVENT_COUNT", 20)
    monkeypatch.setattr(partitioning, "MAX_BUFFERED_ROWS", 90)
    monkeypatch.setattr(csv_reader, "BLOCK_LENGTH", 2000)
    monkeypatch.setattr(photo_listing, "PATHS_PER_CHUNK", 50)
    partition_count, outcome = read_outcome(directory, options)
    assert partition_count != 1
    assert outcome == expected_outcome
    assert hash_content(DeliverySource(directory), set()) == expected_versions


@pytest.mark.parametrize(("seed", "style"), list(enumerate(CAPTURE_STYLES)))
def test_listed_delivery_is_independent_of_partitioning(tmp_path, monkeypatch, seed, style):
    time_format, shot_gap_seconds, event_id, photo_name = CAPTURE_STYLES[style]
    rows = [
        f"{event_id.format(passenger)},{time:{time_format}},{vehicle},{photo_name.format(passenger, shot)}"
        for vehicle, time, passenger, shot in generate_shots(seed, shot_gap_seconds)
    ]
    rows[40:40] = [",never,2,a.jpg", f",{START_TIME:{time_format}},,b.jpg"]
    write_files(tmp_path, {"captures.csv": "\n".join(["event,time,vehicle,photo", *rows])})
    if style == "counters":
        write_gps_log(tmp_path)
    check_partitioning_has_no_effect(tmp_path, BAHIA_OPTIONS, monkeypatch)


def test_photo_delivery_with_fares_is_independent_of_partitioning(tmp_path, monkeypatch):
    shots = list(generate_shots(0, 1))
    files = {f"{vehicle}/{time:%Y%m%d%H%M%S}_{shot}.jpg": "" for vehicle, time, _, shot in shots}
    fares = [f"{passenger},{time},{vehicle}" for vehicle, time, passenger, shot in shots if shot == 1]
    fares = [fare for fare in fares if not fare.endswith(",5")] + [f"99,{START_TIME},9", "100,never,1"]
    write_files(tmp_path, files | {"stray.jpg": "", "fares.csv": "\n".join(["event,time,vehicle", *fares])})
    check_partitioning_has_no_effect(tmp_path, PHOTO_OPTIONS, monkeypatch)


def test_photo_delivery_is_walked_once(tmp_path, monkeypatch):
    write_files(tmp_path, {"7/20200713064109_1.jpg": ""})
    scanned_paths, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned_paths.append(os.fspath(path)) or scandir(path))
    source = DeliverySource(tmp_path)
    hash_content(source, set())
    (delivery,), _ = read_partitions(source, PHOTO_OPTIONS)
    assert len(delivery.events) == 1
    assert scanned_paths.count(str(tmp_path / "7")) == 1


def test_external_sort_equals_sorted(monkeypatch):
    monkeypatch.setattr(spill, "SORT_RUN_LENGTH", 70)
    monkeypatch.setattr(spill, "SORT_BLOCK_LENGTH", 8)
    generator = random.Random(0)
    strings = ["".join(generator.choices("ab/é", k=4)) for _ in range(500)]
    assert list(spill.sort_externally(strings)) == sorted(strings)


def test_spill_file_is_private_and_has_no_name():
    file = spill.SpillFile()
    offset = file.write_value(bytes(2 * spill.MAX_BUFFERED_BYTES))
    status = os.fstat(file._file.fileno())
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)
    assert len(file.read_value(offset)) == 2 * spill.MAX_BUFFERED_BYTES
