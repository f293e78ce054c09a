"""The metadata, column types and constructors that every table declaration shares."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Integer, Table
from sqlalchemy.dialects.postgresql import ENUM, TIMESTAMP
from sqlalchemy.types import UserDefinedType

from core.enums import PHOTO_QUALITIES, VERDICTS

METADATA = sa.MetaData()
VERSION_TABLE = "maskmap_version"  # Alembic creates and maintains it
VERDICT = ENUM(*VERDICTS, name="verdict", metadata=METADATA)
QUALITY = ENUM(*PHOTO_QUALITIES, name="quality", metadata=METADATA)
TIMESTAMPTZ = TIMESTAMP(timezone=True)


class Geometry(UserDefinedType[bytes]):
    """A PostGIS geometry in WGS 84."""

    cache_ok = True

    def __init__(self, geometry_type: str) -> None:
        self.geometry_type = geometry_type

    def get_col_spec(self, **_: Any) -> str:
        return f"geometry({self.geometry_type}, 4326)"


def declare_table(name: str, *items: sa.schema.SchemaItem, since: str = "0001", **options: Any) -> Table:
    """Declare a table that exists from format version `since` on."""
    return Table(name, METADATA, *items, info={"since": since}, **options)


def declare_column(name: str, *arguments: Any, default: str | None = None, **options: Any) -> Column[Any]:
    """Declare a NOT NULL column. `default` is an SQL expression."""
    server_default = None if default is None else sa.text(default)
    return Column(name, *arguments, nullable=False, server_default=server_default, **options)


def declare_key(name: str, *arguments: Any) -> Column[Any]:
    """Declare a column of the primary key."""
    return declare_column(name, *arguments, primary_key=True, autoincrement=False)


def declare_id() -> Column[int]:
    """Declare the identity column `id`."""
    return Column("id", Integer, sa.Identity(always=True), primary_key=True)


def declare_counters(*names: str) -> list[Column[int]]:
    """Declare a NOT NULL integer column for each of `names`."""
    return [declare_column(name, Integer) for name in names]
