"""Build the database that the query, export and page benchmarks read: simulated days on Salvador's network."""

from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely
from sqlalchemy import Connection, Engine, text

from benchmarks.context import BenchmarkContext
from db.aggregates import aggregate_writer
from db.connection import open_database
from db.repositories import city, days, events, line_groups, policies
from demo.passengers import PassengerSimulator
from etl.aggregation import load_spatial_joiner
from etl.city.city_loader import load_city
from etl.city.gtfs import read_feeds
from etl.city.regions import read_regions_with_districts

MIN_DAY_COUNT = 43  # the simulation ends on 13 July, and `export` reads all of June
REGIONS_PER_CAMPAIGN = 5


class DatabaseCase(NamedTuple):
    day_count: int
    events_per_weekday: int
    stops_per_day: int | None = None  # None for every stop of every line
    region_count: int | None = None  # None for the city's own regions
    campaign_count: int = 0


# Each wide case is large in one dimension, and small enough in the others to be built in minutes.
DATABASE_CASES = {
    "year": DatabaseCase(366, 1_200_000),  # a mean of one million a day, weekends included
    "regions": DatabaseCase(60, 300_000, region_count=5000),
    "history": DatabaseCase(1826, 20_000, stops_per_day=400),
    "campaigns": DatabaseCase(120, 100_000, stops_per_day=2000, campaign_count=200),
}


def get_day_count(context: BenchmarkContext) -> int:
    return context.scale_count(DATABASE_CASES[context.database_case].day_count, MIN_DAY_COUNT)


def prepare_year_database(context: BenchmarkContext) -> Path:
    """Return the MASKMAP_HOME of the database that --case names, building it unless cached. --scale shortens it."""
    case = DATABASE_CASES[context.database_case]._replace(day_count=get_day_count(context))
    home = context.work_directory / f"{context.database_case}-{case.day_count}"
    with open_database(home) as engine:
        with engine.connect() as connection:
            is_built = len(days.fetch_days(connection)) > 0
        if not is_built:
            regions = read_regions_with_districts(context.regions_path, None, None, None, None)
            if case.region_count:
                regions = _divide_city(regions, case.region_count)
            load_city(engine, read_feeds([context.gtfs_path]), regions, simulated=True)
            _simulate_days(engine, case, regions["name"].tolist())
            _vacuum_database(engine)
        with engine.begin() as connection:
            if line_groups.fetch_line_groups(connection).empty:
                _assign_scopes(connection)
    return home


def _vacuum_database(engine: Engine) -> None:
    """Do now what autovacuum would otherwise do during the measurements."""
    with closing(engine.raw_connection()) as connection:
        connection.cursor().execute("COMMIT")  # ends the driver's implicit transaction
        connection.cursor().execute("VACUUM ANALYZE")


def _assign_scopes(connection: Connection) -> None:
    """Give each region one of 10 districts, and each line one of 12 groups and, unless it has one, an operator."""
    connection.execute(text("UPDATE regions SET district = mod(id, 10)::text WHERE district = ''"))
    connection.execute(text("UPDATE lines SET operator = mod(id, 2)::text WHERE operator = ''"))
    line_ids = city.fetch_lines(connection)["id"].tolist()
    line_groups.replace_line_groups(connection, [(line_id, f"Group {line_id % 12}") for line_id in line_ids])


def _divide_city(regions: gpd.GeoDataFrame, region_count: int) -> gpd.GeoDataFrame:
    """Return the Voronoi cells of `region_count` random points in `regions`, clipped to their outline."""
    outline = regions.union_all()
    points = gpd.GeoSeries([outline]).sample_points(region_count, rng=0).iloc[0]
    cells = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(points)), outline.simplify(1e-4))
    names = [f"Sector {index + 1}" for index in range(len(cells))]
    return gpd.GeoDataFrame({"name": names, "district": ""}, geometry=cells, crs=regions.crs)


def _sample_campaigns(count: int, simulated_days: list[date], region_names: list[str]) -> list[policies.Policy]:
    """Return `count` campaigns of two weeks, each in a few random regions."""
    rng = np.random.default_rng(0)
    campaigns = []
    for index in range(count):
        first_day = simulated_days[rng.integers(len(simulated_days) - 14)]
        regions = tuple(sorted(rng.choice(region_names, REGIONS_PER_CAMPAIGN, replace=False).tolist()))
        campaigns.append(policies.Policy(f"Campaign {index + 1}", first_day, first_day + timedelta(13), (), regions))
    return campaigns


def _simulate_days(engine: Engine, case: DatabaseCase, region_names: list[str]) -> None:
    """Write the aggregates and campaigns of `case` in one transaction."""
    with engine.begin() as connection:
        spatial_joiner = load_spatial_joiner(connection)
        model_id = events.get_or_create_model_id(connection, "simulated")
        stop_count = case.stops_per_day or len(spatial_joiner.line_stops)
        simulator = PassengerSimulator(spatial_joiner, case.events_per_weekday, stop_count, np.random.default_rng(0))
        simulated_days = simulator.list_days(case.day_count)
        for day in simulated_days:
            aggregate_writer.replace_counts(connection, day, simulator.simulate_day(day).assign(model=model_id))
            days.record_day(connection, day, loaded=True, sealed=True)
        for campaign in _sample_campaigns(case.campaign_count, simulated_days, region_names):
            policies.insert_policy(connection, campaign)
        aggregate_writer.finalize_aggregates(connection)
        city.invalidate_cache(connection)
