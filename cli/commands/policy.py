"""The `maskmap policy` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from core.errors import UsageError

if TYPE_CHECKING:
    from db.repositories.policies import Policy

app = typer.Typer()
policy_app = typer.Typer(no_args_is_help=True, help="Record decrees and campaigns, which charts then mark.")
app.add_typer(policy_app, name="policy")


def _format_policy(policy: Policy) -> str:
    scope = ", ".join(policy.lines + policy.regions) or "the whole city"
    return f"{policy.first_day} to {policy.last_day or 'now'}  {policy.name} ({scope})"


@policy_app.command("add")
def add_policy(
    context: typer.Context,
    name: str,
    first_day: Annotated[str, typer.Option("--from", metavar="DAY")],
    last_day: Annotated[str, typer.Option("--to", metavar="DAY")] = "",
    lines: Annotated[list[str] | None, typer.Option("--line", help="By default, every line.")] = None,
    regions: Annotated[list[str] | None, typer.Option("--region", help="By default, every region.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the policy with the same name and first day.")
    ] = False,
) -> None:
    """Record a decree or a campaign."""
    from analysis.query_params import parse_policy
    from analysis.rate_repository import RateRepositoryProvider
    from db.repositories import policies

    settings = dependencies.load_settings(context)
    fields = {"name": [name], "from": [first_day], "to": [last_day], "line": lines or [], "region": regions or []}
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        city_metadata = RateRepositoryProvider(engine, settings.min_judged_count).get_current().city_metadata
        policy = parse_policy(fields, city_metadata)
        if replace:
            policies.save_policy(connection, policy)
        elif policy not in city_metadata.policies and not policies.insert_policy(connection, policy):
            raise UsageError(
                f"A different policy named {policy.name!r} starts on {policy.first_day}. "
                "Add --replace to overwrite it, or choose another name."
            )


@policy_app.command("list")
def list_policies(context: typer.Context) -> None:
    """List the recorded decrees and campaigns."""
    from db.repositories import policies

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        for policy in policies.fetch_policies(connection):
            print(_format_policy(policy))


@policy_app.command("remove")
def remove_policy(
    context: typer.Context,
    name: str,
    first_day: Annotated[
        str, typer.Option("--from", metavar="DAY", help="Its first day, if several policies have this name.")
    ] = "",
) -> None:
    """Delete one decree or campaign."""
    from analysis.query_params import SelectionParams
    from db.repositories import policies

    start_date = SelectionParams.model_validate({"from": first_day}).start_date
    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        matches = [
            policy
            for policy in policies.fetch_policies(connection)
            if policy.name == name and start_date in (None, policy.first_day)
        ]
        if not matches:
            date_clause = f" with the first day {start_date}" if start_date else ""
            raise UsageError(f"No policy is named {name!r}{date_clause}. See `maskmap policy list`.")
        if len(matches) > 1:
            listing = "\n".join(map(_format_policy, matches))
            raise UsageError(f"{len(matches)} policies are named {name!r}. Choose one with --from DAY:\n{listing}")
        policies.delete_policy(connection, matches[0])
