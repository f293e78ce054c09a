"""Fill a database with the simulated city."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine

from core.paths import BUNDLED_MODEL_DIRECTORY
from core.progress import ProgressCallback
from db.aggregates import aggregate_writer
from db.aggregates.revisions import RevisionCause, RevisionReason
from db.repositories import city, days, events, policies, runs
from demo.external_data import store_external_data
from demo.line_sets import assign_operators, build_groups
from demo.passengers import LAST_DAY, PassengerSimulator
from demo.photos import write_delivery
from demo.synthetic_city import generate_city
from etl.aggregation import aggregate_days, load_spatial_joiner
from etl.city.city_loader import load_city
from etl.city.gtfs import TransitNetwork
from etl.errors import InputError
from etl.executors.local_executor import LocalExecutor
from etl.parsing.input_options import InputOptions
from etl.pipeline import run_deliveries
from etl.run_summary import RunSummary
from inference.profiles import DEFAULT_PROFILE


@dataclass(frozen=True)
class SimulationSize:
    day_count: int = 112
    max_weekday_passengers: int = 120_000
    passengers_per_line: int = 700  # on a weekday
    stops_per_day: int = 5000
    photo_count: int = 300


def seed_database(
    engine: Engine,
    delivery_directory: Path,
    real_city: tuple[TransitNetwork, gpd.GeoDataFrame] | None,
    progress: ProgressCallback,
    size: SimulationSize = SimulationSize(),
) -> RunSummary:
    """Replace any earlier simulation. Past days are written as sealed counts, and the last day as event rows.

    `size.photo_count` of those events get photos in `delivery_directory`, and go through the real pipeline.
    """
    rng = np.random.default_rng(2020)
    with engine.begin() as connection:
        city.delete_simulated_data(connection)
    network, regions = real_city or generate_city(rng)
    load_city(engine, assign_operators(network), regions, simulated=True, groups=build_groups(network))
    with engine.begin() as connection:
        spatial_joiner = load_spatial_joiner(connection)
        if spatial_joiner.line_stops.empty:
            raise InputError("The demo needs a --gtfs feed with trips and stops.")
        line_names = city.fetch_lines(connection).set_index("id")["name"]
        passenger_count = min(size.max_weekday_passengers, size.passengers_per_line * len(line_names))
        simulator = PassengerSimulator(spatial_joiner, passenger_count, size.stops_per_day, rng)
        # Simulated verdicts get the bundled model's id, so that an audit of the photos applies to them.
        model_row_id = events.get_or_create_model_id(
            connection, DEFAULT_PROFILE.compute_model_id(BUNDLED_MODEL_DIRECTORY)
        )
        simulated_days = simulator.list_days(size.day_count)
        _store_history(connection, simulator, simulated_days[:-1], model_row_id, progress)
        store_external_data(connection, regions, line_names, simulated_days[0])
        for policy in simulator.policies:
            policies.save_policy(connection, policy)

        last_events = simulator.simulate_day(LAST_DAY).sample(frac=1, random_state=rng)
        last_events = last_events.assign(line=last_events["line"].map(line_names), model=model_row_id)
        _publish_last_day(connection, delivery_directory / "simulated", last_events.iloc[size.photo_count :])

    write_delivery(delivery_directory, LAST_DAY, last_events.iloc[: size.photo_count], rng)
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE) as executor:
        return run_deliveries(engine, [delivery_directory], executor, InputOptions(), lambda *_: None)[0]


def _store_history(
    connection: Connection,
    simulator: PassengerSimulator,
    past_days: Sequence[date],
    model_row_id: int,
    progress: ProgressCallback,
) -> None:
    for completed_count, day in enumerate(past_days, 1):
        aggregate_writer.replace_counts(connection, day, simulator.simulate_day(day).assign(model=model_row_id))
        days.record_day(connection, day, loaded=True, sealed=True)
        progress(completed_count, len(past_days))


def _publish_last_day(connection: Connection, delivery_path: Path, simulated_events: pd.DataFrame) -> None:
    run_ids = runs.start_run(connection, delivery_path)
    rows = simulated_events.assign(key=range(len(simulated_events)), day=pd.Timestamp(LAST_DAY), **run_ids._asdict())
    events.stage_events(connection, rows)
    changed_days = events.publish_events(connection, run_ids.delivery)
    aggregate_days(
        connection, changed_days, RevisionCause(RevisionReason.DELIVERY, "simulated"), gaining_days=[LAST_DAY]
    )
    runs.finish_run(connection, run_ids.run, events=len(rows), known=0, sealed=0, rejected=0)
