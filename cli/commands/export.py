"""The `maskmap export` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli import selection_options as options

app = typer.Typer()

GROUPING_HELP = (
    "Any of day, week, month, weekday, hour, line, region, district, stop, hexagon, operator, group, vehicle."
)
OUTPUT_HELP = "By default, stdout. Also takes .xlsx, .parquet, .gpkg, .geojson or .json."


@app.command("export")
def export_counts(
    context: typer.Context,
    by: Annotated[list[str] | None, typer.Option(help=GROUPING_HELP)] = None,
    start_date: options.FromOption = "",
    end_date: options.ToOption = "",
    period: options.PeriodOption = "",
    hour: options.HourOption = "",
    weekday: options.WeekdayOption = None,
    line: options.LineOption = None,
    region: options.RegionOption = None,
    district: options.DistrictOption = None,
    operator: options.OperatorOption = None,
    group: options.GroupOption = None,
    locale: options.LocaleOption = "",
    output_path: Annotated[Path | None, typer.Option("--out", help=OUTPUT_HELP)] = None,
) -> None:
    """Write counts and rates as CSV."""
    from analysis.query_params import ExportParams
    from cli.table_export import write_table

    settings = dependencies.load_settings(context)
    params = ExportParams.model_validate({**options.get_selection_params(context), "by": by or [], "locale": locale})
    write_table(settings, params, "counts", output_path)
