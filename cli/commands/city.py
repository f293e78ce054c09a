"""The `maskmap city` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.options import CrsOption, DistrictsOption, NameFieldOption
from core.errors import UsageError

app = typer.Typer()


@app.command("city")
def import_city(
    context: typer.Context,
    extra_feed_paths: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    feed_paths: Annotated[
        list[Path] | None, typer.Option("--gtfs", metavar="FEED...", help="GTFS zips or directories.")
    ] = None,
    regions_path: Annotated[
        Path | None, typer.Option("--regions", help="Polygons of the regions, such as neighbourhoods.")
    ] = None,
    name_field: NameFieldOption = None,
    districts_path: DistrictsOption = None,
    district_field: Annotated[str | None, typer.Option(help="The field that names each district.")] = None,
    groups_path: Annotated[
        Path | None, typer.Option("--groups", help="A CSV of line,group. It replaces the stored groups.")
    ] = None,
    crs: CrsOption = None,
    timezone: Annotated[str | None, typer.Option(help="Such as America/Bahia. By default, the feed's.")] = None,
    first_day: Annotated[
        datetime | None,
        typer.Option("--from", formats=["%Y-%m-%d"], metavar="DAY", help="When a newer feed's route ids take effect."),
    ] = None,
) -> None:
    """Load or update the city's lines, stops, regions and groups of lines."""
    from etl.city.city_loader import load_city
    from etl.city.gtfs import read_feeds
    from etl.city.line_groups import read_line_groups
    from etl.city.regions import read_regions_with_districts

    if extra_feed_paths and not feed_paths:
        raise UsageError(f"Unexpected argument {extra_feed_paths[0]}. Feeds follow --gtfs.")
    if districts_path and not regions_path:
        raise UsageError("--districts requires --regions.")
    if first_day and not feed_paths:
        raise UsageError("--from is the first day of a feed, so it requires --gtfs.")
    network = read_feeds([*feed_paths, *(extra_feed_paths or [])]) if feed_paths else None
    regions = None
    if regions_path:
        regions = read_regions_with_districts(regions_path, name_field, districts_path, district_field, crs)
    groups = read_line_groups(groups_path) if groups_path else None
    with dependencies.open_configured_database(dependencies.load_settings(context)) as engine:
        feed_day = first_day.date() if first_day else None
        print(load_city(engine, network, regions, timezone, first_day=feed_day, groups=groups))
