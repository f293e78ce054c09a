"""Random sequences of operations on the real database. After each step, the export equals the reference model's."""

import copy
import dataclasses
import itertools
import json
import random
import shutil
from collections import Counter
from contextlib import ExitStack
from datetime import date, datetime, time, timedelta, timezone
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import text

from analysis.export.export_service import export_table
from analysis.query_params import ExportParams
from analysis.rate_repository import RateRepositoryProvider
from core.date_range import DateRange
from core.paths import BUNDLED_MODEL_DIRECTORY
from db.backups import restore_backup, write_backup
from etl.city.city_loader import load_city
from etl.delivery.identity import RetractedDeliveryError
from etl.errors import InputError
from etl.executors.executor import InferenceExecutor
from etl.executors.inference_task import run_task
from etl.executors.tasks import ClassificationTask, ProfilingTask
from etl.maintenance.camera_exclusion import exclude_camera
from etl.maintenance.retraction import retract_delivery
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from inference.cascade.camera_profile import UNKNOWN_CAMERA
from inference.profiles import DEFAULT_PROFILE
from tests.fixtures import factories
from tests.fixtures.reference_model import Event, ReferenceModel
from tests.fixtures.retention import seal_old_days

SEED = 5
DAYS = [date(2020, 7, 13), date(2020, 7, 14)]
CLOCK_TIMES = [time(0, 5), time(6, 10), time(23, 30)]  # another zone moves the first or the last to another day
VEHICLE_OFFSETS = {7: None, 8: timezone(timedelta(hours=-3))}  # one vehicle writes local times, the other offsets
TIMEZONES = ["America/Manaus", "America/Noronha", "America/Bahia"]
ROUTE_IDS = ["r1", "r2", "r3"]
REGION_SETS = [
    {"West": (-38.53, -38.51), "East": (-38.51, -38.50)},
    {"West": (-38.53, -38.52), "Centre": (-38.52, -38.51)},  # leaves some events outside
]
COUNT_COLUMNS = ("events", "judged", "mask", "incorrect", "none")


def generate_events():
    """Return 24 events: two passengers at each vehicle, day and time. They are few, so that deliveries overlap."""
    generator, events = random.Random(0), []
    for day, clock_time, vehicle in itertools.product(DAYS, CLOCK_TIMES, VEHICLE_OFFSETS):
        timestamp = datetime.combine(day, clock_time, VEHICLE_OFFSETS[vehicle])
        longitude = generator.choice(list(factories.REGION_LONGITUDES.values()))
        for _ in range(2):
            verdict = generator.choice(["mask", "incorrect", "none", "no_face"])
            events.append(
                Event(len(events), vehicle, timestamp, verdict, generator.choice([*ROUTE_IDS, "X9"]), longitude)
            )
    return events


EVENT_LISTS = st.lists(st.sampled_from(generate_events()), min_size=3, max_size=10, unique=True)
COLUMN_SETS = st.sampled_from([{"line", "position"}, {"line"}, {"position"}, set()])


@dataclasses.dataclass
class DeliveryFiles:
    number: int
    path: Path
    events: list
    columns: set  # which of "line" and "position" captures.csv fills in
    has_photos: bool
    has_gps_log: bool = False

    def write_files(self, photo_directory):
        self.path.mkdir(exist_ok=True)
        shutil.rmtree(self.path / "photos", ignore_errors=True)
        shutil.copytree(photo_directory, self.path / "photos", ignore=lambda _, names: () if self.has_photos else names)
        rows = pd.DataFrame(map(self._format_row, self.events))
        (self.path / "positions.csv").unlink(missing_ok=True)
        if self.has_gps_log:
            rows[["vehicle", "time", "latitude", "longitude"]].to_csv(self.path / "positions.csv", index=False)
        blank_columns = {"line": ["line"], "position": ["latitude", "longitude"]}
        for name in blank_columns.keys() - self.columns:
            rows[blank_columns[name]] = ""
        rows.to_csv(self.path / "captures.csv", index=False)

    def _format_row(self, event):
        return {
            "event": event.counter,
            "time": event.time.isoformat(),
            "vehicle": "0" * (self.number % 2) + str(event.vehicle),
            "line": event.line,
            "latitude": factories.LATITUDE,
            "longitude": event.longitude,
            "photo": f"photos/{event.verdict}.jpg",
            "batch": self.number,  # an unused column, which keeps two deliveries' content different
        }

    def get_upload(self):
        fields = (
            self.columns | ({"photo"} if self.has_photos else set()) | ({"position"} if self.has_gps_log else set())
        )
        return dict.fromkeys(self.events, fields)


class CachingExecutor(InferenceExecutor):
    """Runs the bundled models in this process, once for each distinct photo."""

    batch_size, max_pending_batches = 100, 1

    def __init__(self):
        super().__init__(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE)
        self.verdicts_by_content = {}

    def __exit__(self, *_):
        pass

    def describe_crash(self):
        return "there is no worker process"

    def submit(self, delivery, task):
        if isinstance(task, ProfilingTask):
            return lambda: [UNKNOWN_CAMERA] * len(task.photo_paths)
        return lambda: [self._classify_photo(delivery, name) for (name,) in task.photo_paths]

    def _classify_photo(self, delivery, name):
        content = (delivery / name).read_bytes() if (delivery / name).exists() else None
        if content not in self.verdicts_by_content:
            (self.verdicts_by_content[content],) = run_task(
                delivery, ClassificationTask([[name]], [UNKNOWN_CAMERA]), self.model_directory, self.profile, "cpu"
            )
        return self.verdicts_by_content[content]


def build_regions(extents):
    boxes = [shapely.box(west, -13, east, -12.99) for west, east in extents.values()]
    return gpd.GeoDataFrame({"name": list(extents), "district": ""}, geometry=boxes, crs=4326)


class CountingMachine(RuleBasedStateMachine):
    def __init__(self, create_database, executor, photo_directory, directory):
        super().__init__()
        self.create_database, self.executor, self.photo_directory = create_database, executor, photo_directory
        self.paths = (directory / str(number) for number in itertools.count())
        self.databases = ExitStack()
        self.engine = self.databases.enter_context(create_database())
        self.deliveries, self.backup = [], None
        load_city(self.engine, factories.build_transit_network(), build_regions(REGION_SETS[0]))
        first_feed = (date.min, dict(zip(ROUTE_IDS, factories.LINES, strict=True)))
        self.model = ReferenceModel("America/Bahia", REGION_SETS[0], [first_feed])

    def teardown(self):
        self.databases.close()

    def run_paths(self, paths, **options):
        run_deliveries(self.engine, paths, self.executor, InputOptions(), lambda *_: None, **options)

    def write_and_run(self, files):
        files.write_files(self.photo_directory)
        if files.number in self.model.retracted:
            with pytest.raises(RetractedDeliveryError):
                self.run_paths([files.path])
        else:
            self.run_paths([files.path])
            self.model.publish_uploads({files.number: files.get_upload()})

    def draw_delivery(self, data):
        return self.deliveries[data.draw(st.integers(0, len(self.deliveries) - 1), label="delivery")]

    @initialize(first_events=EVENT_LISTS, second_events=EVENT_LISTS)
    def add_first_two_deliveries(self, first_events, second_events):
        self.add_delivery(first_events, {"line", "position"}, has_photos=True)
        self.add_delivery(second_events, {"line"}, has_photos=True)

    @rule(events=EVENT_LISTS, columns=COLUMN_SETS, has_photos=st.booleans())
    def add_delivery(self, events, columns, has_photos):
        self.deliveries.append(DeliveryFiles(len(self.deliveries), next(self.paths), events, columns, has_photos))
        self.write_and_run(self.deliveries[-1])

    @rule(data=st.data(), has_photos=st.booleans(), as_copy=st.booleans())
    def resend_without_gps_log(self, data, has_photos, as_copy):
        files = self.draw_delivery(data)
        if as_copy:
            files = dataclasses.replace(files, path=next(self.paths))
        files.has_photos, files.has_gps_log = has_photos, False
        self.write_and_run(files)
        if as_copy:
            shutil.rmtree(files.path)

    @rule(data=st.data(), events=EVENT_LISTS)
    def append_events(self, data, events):
        files = self.draw_delivery(data)
        files.events = list(dict.fromkeys(files.events + events))
        self.write_and_run(files)

    @rule(data=st.data())
    def move_delivery(self, data):
        files = self.draw_delivery(data)
        files.path = files.path.rename(next(self.paths))
        self.write_and_run(files)

    @rule(data=st.data())
    def add_gps_log(self, data):
        files = self.draw_delivery(data)
        files.has_gps_log = True
        self.write_and_run(files)

    @rule(data=st.data())
    def toggle_retraction(self, data):
        files = self.draw_delivery(data)
        if files.number not in self.model.deliveries:  # it arrived after the restored backup
            with pytest.raises(InputError, match="has not been run"):
                retract_delivery(self.engine, files.path, undo=False)
            return
        retract_delivery(self.engine, files.path, undo=files.number in self.model.retracted)
        self.model.retracted ^= {files.number}

    @precondition(lambda self: self.model.get_live_events())
    @rule(data=st.data(), day=st.sampled_from(DAYS))
    def toggle_exclusion(self, data, day):
        vehicles = sorted({event.vehicle for event in self.model.get_live_events()})
        vehicle = data.draw(st.sampled_from(vehicles), label="vehicle")
        exclude_camera(self.engine, f"00{vehicle}", DateRange(day, day), "", undo=(vehicle, day) in self.model.excluded)
        self.model.excluded ^= {(vehicle, day)}

    @rule(first_day=st.sampled_from([*DAYS[::-1], DAYS[-1] + timedelta(1)]), route_ids=st.permutations(ROUTE_IDS))
    def load_feed(self, first_day, route_ids):
        first_day = max(first_day, self.model.feeds[-1][0])
        network = factories.build_transit_network()
        lines = network.lines.assign(route_ids=[[route_id] for route_id in route_ids])
        load_city(self.engine, dataclasses.replace(network, lines=lines), None, first_day=first_day)
        self.model.feeds.append((first_day, dict(zip(route_ids, factories.LINES, strict=True))))

    @rule()
    def load_other_regions(self):
        self.model.regions = next(regions for regions in REGION_SETS if regions != self.model.regions)
        load_city(self.engine, None, build_regions(self.model.regions))

    @rule(zone=st.sampled_from(TIMEZONES))
    def change_timezone(self, zone):
        load_city(self.engine, None, None, zone)
        self.model.timezone = zone

    @precondition(lambda self: self.model.list_open_days())
    @rule(data=st.data())
    def seal_day(self, data):
        day = data.draw(st.sampled_from(self.model.list_open_days()), label="day")
        with self.engine.begin() as connection:
            connection.execute(
                text("UPDATE days SET loaded_at = now() - interval '36 days' WHERE day = :day"), {"day": day}
            )
        assert seal_old_days(self.engine, 35) == [day]
        self.model.seal_day(day)

    def list_replacements(self, day):
        """Return the deliveries that are not retracted and have an event that replacing `day` would count."""
        other_sealed_days = self.model.sealed_counts.keys() - {day}
        return [
            files
            for files in self.deliveries
            if files.number not in self.model.retracted
            and any(
                event.get_day_and_hour(self.model.timezone)[0] == day
                and not self.model.is_ignored(event, other_sealed_days)
                for event in files.events
            )
        ]

    def list_replaceable_days(self):
        return [day for day in sorted(self.model.sealed_counts) if self.list_replacements(day)]

    @precondition(lambda self: self.list_replaceable_days())
    @rule(data=st.data(), names_every_delivery=st.booleans())
    def replace_day(self, data, names_every_delivery):
        day = data.draw(st.sampled_from(self.list_replaceable_days()), label="day")
        replacements = self.list_replacements(day)[: None if names_every_delivery else 1]
        paths, replaced_model = [files.path for files in replacements], copy.deepcopy(self.model)
        loses_data = replaced_model.replace_day(day, {files.number: files.get_upload() for files in replacements})
        if loses_data:
            with pytest.raises(InputError, match="would lose"):
                self.run_paths(paths, replaced_days=[day])
            self.check_export()
        self.run_paths(paths, replaced_days=[day], force=loses_data)
        self.model = replaced_model

    @rule()
    def write_backup_file(self):
        self.backup = (next(self.paths), copy.deepcopy(self.model))
        with self.backup[0].open("wb") as stream:
            write_backup(self.engine, stream)

    @precondition(lambda self: self.backup)
    @rule()
    def restore_backup_file(self):
        (backup_path, self.model), self.backup = self.backup, None
        self.databases.close()
        self.engine = self.databases.enter_context(self.create_database())
        restore_backup(self.engine, backup_path)

    @invariant()
    def check_export(self):
        content = b"".join(
            export_table(
                RateRepositoryProvider(self.engine, 1).get_current(), ExportParams(by=["hour,day,line,region"]), "json"
            )
        )
        exported = Counter()
        for row, column in itertools.product(json.loads(content), COUNT_COLUMNS):
            exported[row["day"], row["hour"], row["line"], row["region"], column] += row[column] or 0
        assert dict(+exported) == dict(self.model.export_counts())


def test_export_equals_the_reference_model_after_every_operation(create_database, photo_directory, tmp_path_factory):
    executor = CachingExecutor()

    @seed(SEED)
    def create_machine():
        return CountingMachine(create_database, executor, photo_directory, tmp_path_factory.mktemp("inbox"))

    run_state_machine_as_test(
        create_machine,
        # Shrinking would replay hundreds of sequences; a failure prints its steps as they are.
        settings=settings(
            max_examples=8, stateful_step_count=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        ),
    )
