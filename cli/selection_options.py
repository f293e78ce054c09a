"""The options of a selection, which every command that reads counts shares."""

from typing import Annotated

import typer

FromOption = Annotated[str, typer.Option("--from", metavar="DAY", help="Such as 2020-07-01.")]
ToOption = Annotated[str, typer.Option("--to", metavar="DAY", help="The last day, included.")]
PeriodOption = Annotated[str, typer.Option(metavar="DAYS", help="Instead of --from: this many days, up to the latest.")]
HourOption = Annotated[str, typer.Option(metavar="H-H", help="6-9 is from 06:00 to 09:59.")]
WeekdayOption = Annotated[list[str] | None, typer.Option(help="mon to sun. May be repeated.")]
LineOption = Annotated[list[str] | None, typer.Option(help="May be repeated.")]
RegionOption = Annotated[list[str] | None, typer.Option(help="May be repeated.")]
DistrictOption = Annotated[list[str] | None, typer.Option(help="May be repeated.")]
OperatorOption = Annotated[list[str] | None, typer.Option(help="An agency of the feed. May be repeated.")]
GroupOption = Annotated[list[str] | None, typer.Option(help="A group of lines. May be repeated.")]
LocaleOption = Annotated[str, typer.Option(help="Write CSV as this locale's spreadsheets expect, such as pt-BR.")]

QUERY_NAME_BY_ARGUMENT = {
    "start_date": "from",
    "end_date": "to",
    **{name: name for name in ("period", "hour", "weekday", "line", "region", "district", "operator", "group")},
}


def get_selection_params(context: typer.Context) -> dict[str, list[str]]:
    """Return the command's arguments that are named in QUERY_NAME_BY_ARGUMENT, as query parameters."""
    query_params = {}
    for argument, query_name in QUERY_NAME_BY_ARGUMENT.items():
        if value := context.params.get(argument):
            query_params[query_name] = [value] if isinstance(value, str) else list(value)
    return query_params
