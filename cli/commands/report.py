"""The `maskmap report` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli import selection_options as options
from cli.output import open_output
from core.enums import AccessAction
from core.errors import UsageError

app = typer.Typer()

LanguageOption = Annotated[str, typer.Option("--lang", help="en or pt-BR. By default, MASKMAP_LANGUAGE.")]
TeamsOption = Annotated[
    str, typer.Option("--teams", metavar="N", help="How many campaign teams to place; by default 10.")
]


def get_report_params(context: typer.Context, language: str, team_count: str) -> dict[str, list[str]]:
    """Return the command's selection, `language` and any `team_count` as query parameters."""
    query_params = options.get_selection_params(context) | {"lang": [language]}
    return query_params | {"teams": [team_count]} if team_count else query_params


@app.command("report")
def write_report_file(
    context: typer.Context,
    output_path: Annotated[Path, typer.Option("--out", help="A .pdf or .xlsx file.")],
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
    team_count: TeamsOption = "",
    language: LanguageOption = "",
    is_viewer: Annotated[
        bool, typer.Option("--viewer", help="Show only what a viewer may see, as a mailed report does.")
    ] = False,
) -> None:
    """Write the briefing as PDF or Excel. By default it covers the last 30 days with data."""
    from analysis.rate_repository import RateRepositoryProvider
    from analysis.reports.briefing import build_briefing
    from analysis.reports.report_service import MEDIA_TYPES, create_report_context, write_report

    settings = dependencies.load_settings(context)
    file_format = output_path.suffix.lower().removeprefix(".")
    if file_format not in MEDIA_TYPES:
        raise UsageError(f"--out {output_path}: the file name must end in .pdf or .xlsx.")
    query_params = get_report_params(context, language or settings.language, team_count)
    with (
        dependencies.open_configured_database(settings, action=AccessAction.EXPORT) as engine,
        open_output(output_path) as stream,
    ):
        provider = RateRepositoryProvider(engine, settings.min_judged_count, settings.target_rate)
        briefing = build_briefing(create_report_context(provider.get_current(perturbed=is_viewer), query_params))
        stream.write(write_report(briefing, file_format))
