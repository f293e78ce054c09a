"""The `maskmap audit` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from cli.console import print_stderr
from core.enums import AccessAction
from core.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = typer.Typer()


def _export_labelled_photos(connection: Connection, photo_directory: Path, output_directory: Path) -> None:
    from analysis.export.audit_sample import iterate_labelled_files

    for file_name, content in iterate_labelled_files(connection, photo_directory):
        output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (output_directory / file_name).write_bytes(content)
    print_stderr(f"Wrote {output_directory}. It contains passengers' photos, and maskmap will not delete it.")


@app.command("audit")
def manage_audit(
    context: typer.Context,
    delivery: Annotated[Path | None, typer.Argument(help="A delivery that has been run, to sample from.")] = None,
    sample_size: Annotated[
        int, typer.Option("--size", min=100, max=5000, help="The number of events to sample.")
    ] = 300,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed, for a reproducible sample.")] = None,
    export_directory: Annotated[
        Path | None, typer.Option("--export", help="Copy the labelled photos to this empty directory, for `train`.")
    ] = None,
    close: Annotated[bool, typer.Option("--close", help="Close the open audit, and delete its photos.")] = False,
) -> None:
    """Sample events for an analyst to label, to correct the rates."""
    import numpy as np

    from db.repositories import audits
    from etl.audit.audit_sampling import AUDIT_LIFETIME, draw_audit_sample

    if bool(delivery) == bool(export_directory or close):
        raise UsageError("Give either DELIVERY, to open an audit, or else --export or --close.")
    if export_directory and export_directory.exists() and any(export_directory.iterdir()):
        raise UsageError(f"The --export directory {export_directory} is not empty. Give a new directory.")
    settings = dependencies.load_settings(context)
    photo_directory = settings.audit_photo_directory
    action = AccessAction.EXPORT_PHOTOS if export_directory else AccessAction.AUDIT
    with dependencies.open_configured_database(settings, action=action) as engine:
        with engine.begin() as connection:
            if export_directory:
                _export_labelled_photos(connection, photo_directory, export_directory)
            if close:
                audits.close_audit(connection)
            audits.delete_closed_audit_photos(connection, photo_directory)
        if delivery:
            input_options = dependencies.build_input_options(settings)
            rng = np.random.default_rng(seed)
            count = draw_audit_sample(engine, delivery, input_options, sample_size, photo_directory, rng)
            print(f"Drew {count} events. Label them on the dashboard's Audit page within {AUDIT_LIFETIME.days} days.")
