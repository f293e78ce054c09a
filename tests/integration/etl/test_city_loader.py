"""Loading a feed and regions into the database."""

from dataclasses import replace

import pytest

from db.repositories import city
from etl.city.city_loader import load_city
from etl.city.gtfs import read_feeds
from etl.city.regions import read_regions_with_districts
from etl.errors import InputError
from tests.fixtures import factories


def test_feed_without_trips_loads_its_lines(shared_directory, empty_engine):
    directory = shared_directory / "cities/salvador"
    regions = read_regions_with_districts(directory / "bairros.geojson", None, None, None, None)
    assert "0 stops" in load_city(empty_engine, read_feeds([directory / "gtfs_integra_partial.zip"]), regions)


def test_feed_outside_all_regions_loads_nothing(empty_engine):
    regions = factories.build_regions()
    with pytest.raises(InputError, match="No stop lies in any region"):
        load_city(empty_engine, factories.build_transit_network(), regions.set_geometry(regions.translate(5, 5)))
    with empty_engine.connect() as connection:
        assert city.fetch_city(connection) is None


def test_conflicting_agency_timezones_require_timezone_option(empty_engine):
    network = replace(factories.build_transit_network(), timezones=("America/Bahia", "Europe/Berlin"))
    with pytest.raises(InputError, match="--timezone"):
        load_city(empty_engine, network, factories.build_regions())
