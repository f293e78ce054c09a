"""The `maskmap judge` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr, report_rejects, show_progress
from cli.options import (
    ClassifierOption,
    DetectorsOption,
    DeviceOption,
    ModelDirectoryOption,
    ProfileOption,
    QualityFilterOption,
)
from cli.output import open_output
from core.enums import Verdict
from core.errors import UsageError

app = typer.Typer()


@app.command("judge")
def classify_delivery(
    context: typer.Context,
    delivery_path: Annotated[Path, typer.Argument(metavar="DELIVERY", help="A directory or a zip.")],
    output_path: Annotated[Path | None, typer.Option("--out", help="The CSV to write. By default, stdout.")] = None,
    profile_name: ProfileOption = None,
    detector_names: DetectorsOption = None,
    quality_filter: QualityFilterOption = None,
    classifier_name: ClassifierOption = None,
    model_directory: ModelDirectoryOption = None,
    device: DeviceOption = None,
) -> None:
    """Write each event's verdict as CSV, without a database."""
    start_time = time.monotonic()
    settings = dependencies.load_settings(context)
    profile = dependencies.build_profile(profile_name, detector_names, quality_filter, classifier_name)
    with dependencies.create_executor(settings, model_directory, profile, device) as executor:
        # Imported after the executor is created, so that its workers start meanwhile.
        from etl.delivery.delivery_reader import read_delivery
        from etl.executors.batch_inference import build_verdict_table

        if output_path:
            _check_output_path(output_path, delivery_path)
        delivery = read_delivery(delivery_path, dependencies.build_input_options(settings))
        with open_output(output_path) as stream, show_progress("Judging") as progress:
            table = build_verdict_table(delivery, executor, progress)
            table.to_csv(stream, index=False, float_format="%.3f")
    report_rejects(delivery.rejects, (output_path or Path("verdicts")).with_suffix(".rejects.csv"))
    if (is_unreadable := table["verdict"] == Verdict.UNREADABLE).any():
        from etl.delivery.diagnostics import describe_unreadable_photos

        print_stderr(f"Photos {describe_unreadable_photos(delivery, delivery.events[is_unreadable])}.")
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in table["verdict"].value_counts().items())
    print_stderr(f"{len(table):,} events in {time.monotonic() - start_time:.1f} s: {counts or 'nothing to judge'}.")


def _check_output_path(output_path: Path, delivery_path: Path) -> None:
    from etl.delivery.delivery_files import find_table

    if not output_path.exists():
        return
    input_paths = [delivery_path, *(find_table(delivery_path, stem) for stem in ("captures", "fares", "positions"))]
    if any(isinstance(path, Path) and output_path.samefile(path) for path in input_paths):
        raise UsageError(f"--out {output_path} would overwrite the delivery's own list of photos or events.")
