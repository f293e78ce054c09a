"""Alembic's entry point. `db.connection` passes it a connection with an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="maskmap_version")
context.run_migrations()
