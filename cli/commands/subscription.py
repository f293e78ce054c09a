"""The `maskmap subscription` command."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

import typer

from cli import dependencies
from cli import selection_options as options
from cli.commands.report import LanguageOption, TeamsOption, get_report_params
from cli.console import print_stderr
from core.enums import AccessAction
from core.errors import UsageError

if TYPE_CHECKING:
    from db.repositories.subscriptions import Subscription

app = typer.Typer()
subscription_app = typer.Typer(no_args_is_help=True, help="Have `schedule` mail the report every week.")
app.add_typer(subscription_app, name="subscription")


class FileFormat(StrEnum):
    PDF = "pdf"
    XLSX = "xlsx"


def _format_subscription(subscription: Subscription) -> str:
    fields = [
        str(subscription.id),
        subscription.address,
        f"every {subscription.next_day:%a}".lower(),
        subscription.file_format,
        ", ".join(f"{name}={value}" for name, value in parse_qsl(subscription.query)),
        f"last sent {subscription.last_sent_day or 'never'}, next {subscription.next_day}",
    ]
    if subscription.last_error:
        fields.append(f"FAILED: {subscription.last_error}")
    return "  ".join(fields)


@subscription_app.command("add")
def add_subscription(
    context: typer.Context,
    address: Annotated[str, typer.Argument(help="One email address.")],
    mailing_days: Annotated[list[str], typer.Option("--every", metavar="DAY", help="mon to sun. May be repeated.")],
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
    file_format: Annotated[FileFormat, typer.Option("--format", case_sensitive=False)] = FileFormat.PDF,
) -> None:
    """Mail a selection's report to an address. It shows only what a viewer may see."""
    from analysis.query_params import SelectionParams
    from analysis.rate_repository import RateRepositoryProvider
    from analysis.reports.subscribing import add_subscriptions
    from db.repositories import subscriptions

    settings = dependencies.load_settings(context)
    weekdays = SelectionParams.model_validate({"weekday": mailing_days}).weekdays
    if not weekdays:
        raise UsageError("--every must name a weekday, from mon to sun.")
    query_params = get_report_params(context, language or settings.language, team_count)
    with dependencies.open_configured_database(settings, action=AccessAction.EXPORT) as engine:
        repository = RateRepositoryProvider(engine, settings.min_judged_count).get_current()
        today = datetime.now(ZoneInfo(repository.city_metadata.city.timezone)).date()
        added_ids = add_subscriptions(repository, address, weekdays, query_params, file_format.value, today)
        with engine.connect() as connection:
            for subscription in subscriptions.fetch_subscriptions(connection):
                if subscription.id in added_ids:
                    print(_format_subscription(subscription))
    if not settings.smtp_url:
        print_stderr("MASKMAP_SMTP_URL is not set here. `maskmap schedule` needs it to mail the report.")


@subscription_app.command("list")
def list_subscriptions(context: typer.Context) -> None:
    """List the subscriptions, with each one's last and next report."""
    from db.repositories import subscriptions

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        for subscription in subscriptions.fetch_subscriptions(connection):
            print(_format_subscription(subscription))


@subscription_app.command("remove")
def remove_subscriptions(
    context: typer.Context,
    id_or_address: Annotated[str, typer.Argument(metavar="ID_OR_ADDRESS", help="As `list` shows them.")],
) -> None:
    """Delete one subscription, or all those of an address."""
    from db.repositories import subscriptions

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        matches = [
            subscription
            for subscription in subscriptions.fetch_subscriptions(connection)
            if id_or_address.strip().lower() in (str(subscription.id), subscription.address.lower())
        ]
        if not matches:
            raise UsageError(
                f"No subscription has the id or address {id_or_address!r}. See `maskmap subscription list`."
            )
        subscriptions.delete_subscriptions(connection, [subscription.id for subscription in matches])
    for subscription in matches:
        print(f"Removed subscription {subscription.id} of {subscription.address}.")
