"""The `maskmap scorecard` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from cli import selection_options as options
from core.enums import AccessAction

if TYPE_CHECKING:
    from analysis.query_params import ExportParams
    from analysis.rate_repository import RateRepository

app = typer.Typer()

GROUPING_HELP = "operator, group, district, line, region or vehicle. By default, operator if there are several."
OUTPUT_HELP = "Write every column to a file, in any format of `export`. With -, CSV on stdout."


@app.command("scorecard")
def show_scorecard(
    context: typer.Context,
    by: Annotated[list[str] | None, typer.Option(help=GROUPING_HELP)] = None,
    target: Annotated[str, typer.Option(metavar="RATE", help="Such as 0.9. By default, MASKMAP_TARGET.")] = "",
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
    """Show who is significantly below the target, and on how many days."""
    from analysis.query_params import ExportParams
    from analysis.rate_repository import RateRepositoryProvider
    from cli.table_export import write_table

    settings = dependencies.load_settings(context)
    values = {**options.get_selection_params(context), "by": by or [], "target": target, "locale": locale}
    params = ExportParams.model_validate(values)
    if output_path or locale:
        write_table(settings, params, "scorecard", output_path)
        return
    with dependencies.open_configured_database(settings, action=AccessAction.EXPORT) as engine:
        provider = RateRepositoryProvider(engine, settings.min_judged_count, settings.target_rate)
        _print_scorecard(provider.get_current(), params)


def _print_scorecard(repository: RateRepository, params: ExportParams) -> None:
    from analysis.export.export_service import resolve_scorecard_params

    params = resolve_scorecard_params(repository, params)
    metadata, (grouping,) = repository.city_metadata, params.group_by
    selection = params.build_selection(metadata)
    table = repository.get_scorecard(selection, grouping, params.target)
    simulation_notice = "Simulated data. " if metadata.city.simulated else ""
    if table.empty:
        print(f"{simulation_notice}No {grouping} has events in this selection.")
        return
    days = metadata.get_days_with_data(selection)
    below_count = (table["standing"] == "below").sum()
    print(
        f"{simulation_notice}From {days[0]} to {days[-1]}, by {grouping}: "
        f"{below_count} of {len(table)} significantly below the target of {params.target:.1%}.\n"
    )
    rate_columns = ["corrected", "corrected_low", "corrected_high"]
    columns = [grouping, "standing", *rate_columns, "days_below", "days", "events", "caution"]
    print(table[columns].to_string(index=False, na_rep="", float_format="{:.1%}".format))
