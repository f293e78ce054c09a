"""Write a table of estimates to `--out`, in the format that its suffix names."""

from contextlib import closing
from pathlib import Path

from analysis.export.export_service import MEDIA_TYPES, TableName, export_table
from analysis.query_params import ExportParams
from analysis.rate_repository import RateRepositoryProvider
from cli import dependencies
from cli.output import open_output
from core.enums import AccessAction
from core.errors import UsageError
from core.settings import Settings


def write_table(settings: Settings, params: ExportParams, table_name: TableName, output_path: Path | None) -> None:
    """Write CSV to stdout if `output_path` is None."""
    suffix = output_path.suffix.lower() if output_path else ""
    file_format = "csv" if suffix in ("", ".txt") else suffix[1:]
    if file_format not in MEDIA_TYPES:
        supported = ", ".join(f".{name}" for name in MEDIA_TYPES)
        raise UsageError(f"--out {output_path}: cannot write the format {suffix}. Use one of {supported}.")
    with (
        dependencies.open_configured_database(settings, action=AccessAction.EXPORT) as engine,
        open_output(output_path) as stream,
    ):
        repository = RateRepositoryProvider(engine, settings.min_judged_count, settings.target_rate).get_current()
        with closing(export_table(repository, params, file_format, table_name)) as content:
            stream.writelines(content)
