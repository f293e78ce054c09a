"""Command output: messages on stderr and progress bars."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from core.progress import ProgressCallback

if TYPE_CHECKING:
    import pandas as pd


def print_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def report_rejects(rejects: pd.DataFrame, output_path: Path) -> None:
    """Write `rejects`, if it has rows, to `output_path` as CSV, and print their count."""
    if len(rejects):
        output_path.parent.mkdir(parents=True, exist_ok=True)
        rejects.to_csv(output_path, index=False)
        print_stderr(f"{len(rejects):,} of the rows could not be used. {output_path} gives each one's line and reason.")


@contextmanager
def show_progress(title: str) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar. The bar is drawn only if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    terminal = console.Console(stderr=True)
    with progress.Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as progress_bar:
        task_id = progress_bar.add_task(title, total=None)
        yield lambda completed, total: progress_bar.update(task_id, completed=completed, total=total)
