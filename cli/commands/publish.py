"""The `maskmap publish` command."""

from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies

app = typer.Typer()


@app.command("publish")
def publish_public_site(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(file_okay=False, help="Where a web server will find the site.")],
) -> None:
    """Write a static site and open data for riders: each line's rounded rates over the last four weeks."""
    from cli.site_publishing import publish_site

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine:
        print(publish_site(engine, settings, directory))
