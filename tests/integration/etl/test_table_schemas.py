"""The tables of a real run, validated against core.schemas."""

import subprocess
import sys

import pytest
from pandera.errors import SchemaError

from core.schemas import CountSchema, EstimateSchema, EventSchema, LocatedEventSchema
from core.selection import Selection
from db.aggregates.aggregate_queries import CountReader
from db.repositories import events
from etl.aggregation import AGGREGATION_COLUMNS, load_spatial_joiner
from etl.line_matching import resolve_line_ids
from tests.fixtures.factories import DAY, build_captures


def test_tables_of_a_run_match_their_schemas(engine, load_delivery, get_rate_repository):
    load_delivery("monday", build_captures(["mask", "none", "no_face", "missing"]))
    with engine.connect() as connection:
        stored_events = events.fetch_published_events(connection, [DAY], *AGGREGATION_COLUMNS)
        line_ids = resolve_line_ids(connection, stored_events["line"], DAY)
        located_events = load_spatial_joiner(connection).join_events(stored_events.assign(line=line_ids, n=1))
    with CountReader(engine).open_snapshot() as snapshot:
        counts = snapshot.query_counts(Selection(), ["line"])
    assert len(EventSchema.validate(stored_events)) == 4
    assert len(LocatedEventSchema.validate(located_events)) == 4
    assert CountSchema.validate(counts)["events"].tolist() == [4]
    assert EstimateSchema.validate(get_rate_repository().get_rates(Selection(), "line"))["rate"].tolist() == [0.5]
    with pytest.raises(SchemaError):
        CountSchema.validate(counts.assign(events=1))


def test_commands_do_not_import_pandera():
    script = "import sys, cli.main, dashboard.app, etl.scheduling.daily_job; print('pandera' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_run_does_not_import_slow_libraries_that_it_does_not_use():
    script = "import sys, cli.main, cli.job_reporter; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"scipy", "geopandas", "alembic", "apscheduler", "httpx", "cv2", "plotly"}.intersection(
        module_names
    ) == set()
