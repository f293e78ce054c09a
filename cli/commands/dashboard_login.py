"""The `maskmap dashboard-login` command."""

import typer

from cli import dependencies
from core.errors import UsageError

app = typer.Typer()


@app.command("dashboard-login")
def create_dashboard_login(context: typer.Context) -> None:
    """Create or update a restricted database login for `serve`, and print its name."""
    from db.roles import ensure_dashboard_login

    settings = dependencies.load_settings(context)
    if settings.dashboard_password is None:
        raise UsageError("`maskmap dashboard-login` requires MASKMAP_DASHBOARD_PASSWORD, the new login's password.")
    with dependencies.open_configured_database(settings) as engine:
        print(ensure_dashboard_login(engine, "web", settings.dashboard_password.get_secret_value()))
