"""The declared schema against what the migrations build."""

import pytest
from sqlalchemy import text

from db import schema
from db.connection import MIGRATION_DIRECTORY, migrate_schema
from db.schema.base import METADATA

VERSIONS = sorted(path.name[:4] for path in (MIGRATION_DIRECTORY / "versions").glob("[0-9]*.py"))
IN_SCHEMA = """relnamespace = current_schema::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
    AND relname <> 'maskmap_version'"""
CATALOG_QUERIES = {
    "columns": f"""SELECT relname, rank() OVER (PARTITION BY relname ORDER BY attnum), attname,
            format_type(atttypid, atttypmod), attnotnull, attidentity, pg_get_expr(adbin, adrelid)
        FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE {IN_SCHEMA}""",
    "constraints": f"""SELECT relname, pg_get_constraintdef(pg_constraint.oid)
        FROM pg_class JOIN pg_constraint ON conrelid = pg_class.oid WHERE {IN_SCHEMA}""",
    "indexes": f"""SELECT relname, indisunique, split_part(pg_get_indexdef(indexrelid), ' USING ', 2)
        FROM pg_class JOIN pg_index ON indrelid = pg_class.oid WHERE {IN_SCHEMA}""",
    "enums": """SELECT typname, enumsortorder, enumlabel FROM pg_enum JOIN pg_type ON pg_type.oid = enumtypid
        WHERE typnamespace = current_schema::regnamespace""",
}


def switch_to_new_schema(connection, name):
    """Create a PostgreSQL schema, and put it on the search path with PostGIS only."""
    connection.exec_driver_sql("DROP TABLE IF EXISTS maskmap_version")
    connection.exec_driver_sql(f"CREATE SCHEMA {name}; SET LOCAL search_path = {name}, public")


def read_catalog(connection):
    return {name: set(connection.execute(text(query))) for name, query in CATALOG_QUERIES.items()}


def test_declared_schema_equals_the_migrated_schema(empty_engine):
    with empty_engine.connect() as connection:
        migrated = read_catalog(connection)
        switch_to_new_schema(connection, "declared")
        METADATA.create_all(connection, schema.list_tables(VERSIONS[-1]), checkfirst=False)
        declared = read_catalog(connection)
    for name in CATALOG_QUERIES:
        assert declared[name] == {row for row in migrated[name] if row[0] != "spatial_ref_sys"}, name


@pytest.mark.parametrize("version", VERSIONS)
def test_each_format_lists_the_tables_that_its_migrations_create(empty_engine, version):
    with empty_engine.connect() as connection:
        switch_to_new_schema(connection, "earlier")
        migrate_schema(connection, version)
        created = set(connection.scalars(text(f"SELECT relname FROM pg_class WHERE {IN_SCHEMA}")))
    assert {table.name for table in schema.list_tables(version)} == created
