"""maskmap's tables, as the latest migration leaves them. No other table of the database is read or changed."""

import importlib
import pkgutil

from sqlalchemy import Table

from db.schema.base import METADATA

# A foreign key resolves only once its target is declared, so every module is imported together.
for _module in pkgutil.iter_modules(__path__, prefix=f"{__name__}."):
    importlib.import_module(_module.name)


def list_tables(version: str) -> list[Table]:
    """Return the tables of format `version`, each after those that it references."""
    return [table for table in METADATA.sorted_tables if table.info["since"] <= version]
