"""The `maskmap upgrade-database` command."""

import typer

from cli import dependencies

app = typer.Typer()


@app.command("upgrade-database")
def upgrade_database(context: typer.Context) -> None:
    """Install the embedded server's newest minor release, update PostGIS and migrate the tables."""
    from db.embedded.server import update_embedded_programs
    from db.extensions import update_postgis

    settings = dependencies.load_settings(context)
    if settings.database_url is None:
        update_embedded_programs(settings.data_directory)
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        postgres_version, postgis_version = update_postgis(connection)
    print(f"PostgreSQL {postgres_version}, PostGIS {postgis_version}")
