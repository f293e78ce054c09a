"""The `maskmap detect` command."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr, show_progress
from cli.options import ModelDirectoryOption
from core.errors import UsageError
from inference.runtime.devices import get_cpu_count

app = typer.Typer()

FORMULA_PREFIXES = tuple("=+-@\t\r")  # a spreadsheet would evaluate a cell that starts with one


@app.command("detect")
def detect_faces(
    context: typer.Context,
    sources: Annotated[list[Path], typer.Argument(metavar="PHOTO|DIRECTORY|VIDEO...", exists=True)],
    annotation_directory: Annotated[
        Path | None, typer.Option("--draw", metavar="DIR", help="Write an annotated copy of each file there.")
    ] = None,
    detect_hands: Annotated[bool, typer.Option("--hands", help="Add `hand`: whether one is on the face.")] = False,
    check_distancing: Annotated[
        bool, typer.Option("--distancing", help="Add `close`: whether someone is too near.")
    ] = False,
    draw_activation_maps: Annotated[bool, typer.Option("--explain", help="Draw class activation maps.")] = False,
    blur: Annotated[bool, typer.Option(help="Blur the faces in annotated copies.")] = True,
    models: ModelDirectoryOption = None,
) -> None:
    """List every face, or each person in a video, as CSV."""
    from inference.media.file_discovery import list_media_files
    from inference.media.image_prediction import DetectOptions
    from inference.media.media_files import MediaProcessor

    if draw_activation_maps and not annotation_directory:
        raise UsageError("--explain draws on the annotated copies, so it needs --draw DIR.")
    listing = list_media_files(sources, skip_annotated=annotation_directory is not None)
    for path, reason in listing.skip_reasons.items():
        print_stderr(f"maskmap: skipped {path}: {reason}.")
    if not listing.paths:
        raise UsageError(f"There is no photo or video in {', '.join(map(str, sources))}.")
    options = DetectOptions(detect_hands, check_distancing, draw_activation_maps)
    processor = MediaProcessor(listing.paths, options, annotation_directory, blur)
    model_directory = models or dependencies.load_settings(context).model_directory
    writer = csv.DictWriter(sys.stdout, ["file", *processor.columns], lineterminator="\n")
    writer.writeheader()
    has_errors = False
    with show_progress("Detecting") as progress:
        results = processor.process_files(model_directory, get_cpu_count(), progress)
        for completed_count, (path, records, error) in enumerate(results, 1):
            if error:
                print_stderr(f"maskmap: cannot read {path}: {error}.")
                has_errors = True
            name = f"./{path}" if str(path).startswith(FORMULA_PREFIXES) else path
            writer.writerows({"file": name, **record} for record in records)
            progress(completed_count, len(listing.paths))
    raise typer.Exit(int(has_errors))
