"""Keep the database's PostGIS extension at the version of the installed library."""

from sqlalchemy import Connection, exc, text

from db.errors import DatabaseError


def update_postgis(connection: Connection) -> tuple[str, str]:
    """Update the extension if a newer one is installed. Return the versions of PostgreSQL and PostGIS."""
    query = text("SELECT installed_version, default_version FROM pg_available_extensions WHERE name = 'postgis'")
    current_version, newest_version = connection.execute(query).one()
    if current_version != newest_version:
        try:
            connection.execute(text("ALTER EXTENSION postgis UPDATE"))
        except exc.ProgrammingError as error:
            raise DatabaseError(
                f"Cannot update PostGIS from {current_version} to {newest_version}: {str(error.orig).strip()}. "
                "Run `ALTER EXTENSION postgis UPDATE` as a superuser."
            ) from error
    return connection.execute(text("SHOW server_version")).scalar_one(), newest_version
