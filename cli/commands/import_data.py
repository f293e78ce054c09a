"""The `maskmap import` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from core.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from etl.imports.external_table import ParsedImport
    from etl.imports.number_parsing import DecimalMark

app = typer.Typer()
import_app = typer.Typer(no_args_is_help=True, help="Set other data beside the rates: income, cases, earlier counts.")
app.add_typer(import_app, name="import")

MAX_LISTED_NAMES = 200


class DecimalMarkName(StrEnum):
    POINT = "point"
    COMMA = "comma"


DECIMAL_MARKS: dict[DecimalMarkName | None, DecimalMark] = {DecimalMarkName.POINT: ".", DecimalMarkName.COMMA: ","}
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file or an Excel workbook.")]
DecimalOption = Annotated[
    DecimalMarkName | None,
    typer.Option("--decimal", case_sensitive=False, help="The decimal mark, if the file does not show it."),
]


@import_app.command("regions")
def import_region_attributes(
    context: typer.Context,
    path: FileArgument,
    name_field: Annotated[str | None, typer.Option(help="The column that names each region.")] = None,
    decimal_mark: DecimalOption = None,
) -> None:
    """Import attributes of regions, such as income: a column of regions, and columns of numbers."""
    from etl.imports.region_attributes import read_region_attributes

    with _begin_transaction(context) as connection:
        parsed = read_region_attributes(connection, path, name_field, DECIMAL_MARKS.get(decimal_mark))
        report = _save_import(connection, "regions", path, parsed)
    print(report)


@import_app.command("series")
def import_series(context: typer.Context, path: FileArgument, decimal_mark: DecimalOption = None) -> None:
    """Import series, such as weekly cases: a column of dates, and columns of numbers."""
    from etl.imports.series import read_series

    parsed = read_series(path, dependencies.load_settings(context).date_order, DECIMAL_MARKS.get(decimal_mark))
    with _begin_transaction(context) as connection:
        report = _save_import(connection, "series", path, parsed)
    print(report)


@import_app.command("counts")
def import_earlier_counts(
    context: typer.Context,
    path: FileArgument,
    system_name: Annotated[str, typer.Option("--name", help="The system's name on charts.")] = "earlier system",
) -> None:
    """Import an earlier system's counts: day, line, mask, and judged or none."""
    from etl.imports.earlier_counts import read_earlier_counts

    date_order = dependencies.load_settings(context).date_order
    with _begin_transaction(context) as connection:
        parsed = read_earlier_counts(connection, path, system_name.strip(), date_order)
        report = _save_import(connection, "counts", path, parsed)
    print(report)


@import_app.command("list")
def list_imports(context: typer.Context) -> None:
    """List the imports, with the number that undoes each."""
    from db.repositories import imports

    with _begin_transaction(context) as connection:
        records = imports.fetch_imports(connection).to_dict("records")
    for record in records:
        print(
            f"{record['id']:>3}  {record['imported_at']:%Y-%m-%d}  {record['kind']:<7}  {record['source']}: "
            f"{', '.join(record['names'])} ({record['value_count']:,} values)"
        )


@import_app.command("undo")
def undo_import(
    context: typer.Context,
    import_id: Annotated[int, typer.Argument(metavar="NUMBER", help="From `maskmap import list`.")],
) -> None:
    """Remove an import, which restores any values that it superseded."""
    from db.repositories import imports

    with _begin_transaction(context) as connection:
        sources = imports.fetch_imports(connection).set_index("id")["source"].to_dict()
        if import_id not in sources:
            raise UsageError(f"No import has the number {import_id}. See `maskmap import list`.")
        imports.delete_import(connection, import_id)
    print(f"Removed import {import_id}, of {sources[import_id]}.")


@contextmanager
def _begin_transaction(context: typer.Context) -> Iterator[Connection]:
    from etl.aggregation import require_city

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.begin() as connection:
        require_city(connection)
        yield connection


def _save_import(connection: Connection, kind: str, path: Path, parsed: ParsedImport) -> str:
    """Store `parsed`, and return a report of what was imported and left out."""
    from db.repositories import imports

    file_name = path.name.encode(errors="replace").decode()
    import_id = imports.save_import(connection, imports.ImportKind(kind), file_name, parsed.rows)
    lines = [f"Imported {', '.join(parsed.rows['name'].unique())}: {parsed.summary}."]
    for reason, names in parsed.omissions.items():
        if names:
            listing = ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + (", ..." * (len(names) > MAX_LISTED_NAMES))
            lines.append(f"Left out {reason} ({len(names):,}): {listing}.")
    return "\n".join([*lines, f"To undo it: maskmap import undo {import_id}"])
