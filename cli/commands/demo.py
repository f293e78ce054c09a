"""The `maskmap demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.commands.serve import run_dashboard
from cli.console import print_stderr, show_progress
from cli.options import CrsOption, DistrictsOption, NameFieldOption, PortOption
from core.errors import UsageError

app = typer.Typer()


@app.command("demo")
def run_demo(
    port: PortOption = 8050,
    gtfs_path: Annotated[Path | None, typer.Option("--gtfs", help="Simulate passengers on this real feed.")] = None,
    regions_path: Annotated[Path | None, typer.Option("--regions", help="The real regions of that feed.")] = None,
    name_field: NameFieldOption = None,
    districts: DistrictsOption = None,
    crs: CrsOption = None,
) -> None:
    """Simulate a city, and serve its dashboard. Needs no files."""
    from core.settings import read_settings
    from demo.source_digest import compute_source_digest

    if bool(gtfs_path) != bool(regions_path):
        raise UsageError("Give both --gtfs and --regions, or neither.")
    settings = read_settings(demo=True)
    source_paths = [path and path.resolve() for path in (gtfs_path, regions_path, districts)]
    expected_digest = compute_source_digest(*source_paths, name_field, crs)
    digest_path = settings.data_directory / "built"
    with dependencies.open_configured_database(settings) as engine:
        if not digest_path.exists() or digest_path.read_text() != expected_digest:
            from demo.seed_database import seed_database
            from etl.city.gtfs import read_feeds
            from etl.city.regions import read_regions_with_districts

            real_city = None
            if gtfs_path and regions_path:
                network = read_feeds([gtfs_path])
                real_city = network, read_regions_with_districts(regions_path, name_field, districts, None, crs)
            digest_path.unlink(missing_ok=True)
            print_stderr("Simulating the city's history. This is done once.")
            with show_progress("Simulating days") as progress:
                summary = seed_database(engine, settings.data_directory / "delivery", real_city, progress)
            print_stderr(f"The last day's simulated photos, through `maskmap run`:\n{summary}")
            digest_path.write_text(expected_digest)
        run_dashboard(engine, settings, "127.0.0.1", port)
