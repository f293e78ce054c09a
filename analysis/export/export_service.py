"""From export parameters to the bytes of a file, for the command, the pages and REST."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from typing import Literal
from urllib.parse import urlencode

import pandas as pd

from analysis.errors import SelectionError
from analysis.export import spatial_writers, writers
from analysis.query_params import DEFAULT_TEAM_COUNT, ExportParams, to_query_params
from analysis.rate_repository import RateRepository
from analysis.scorecard import check_scorecard_grouping, choose_default_grouping
from analysis.team_allocation import allocate_teams
from core.selection import Selection

TableName = Literal["counts", "changes", "teams", "trend", "scorecard"]
MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "geojson": "application/geo+json",
    "parquet": "application/vnd.apache.parquet",
    "gpkg": "application/geopackage+sqlite3",
}
# These follow all other columns, so that the columns of version 0.1 keep their positions in every table.
TRAILING_COLUMNS = (
    *("incorrect_share", "incorrect_low", "incorrect_high", "none_share", "none_low", "none_high"),
    *("represented", "corrected_before", "mix_change"),
    *("stop_id", "region_id"),
)


def export_table(
    repository: RateRepository, params: ExportParams, file_format: str, table_name: TableName = "counts"
) -> Generator[bytes]:
    """Return the bytes of the table in `file_format`, which is a key of MEDIA_TYPES.

    An invalid request raises here, before any byte is yielded. The generator holds a database connection
    until it is exhausted or closed.
    """
    content = _generate_content(repository, params, file_format, table_name)
    next(content)
    return content


def _generate_content(
    repository: RateRepository, params: ExportParams, file_format: str, table_name: TableName
) -> Generator[bytes]:
    """Yield an empty block once the request has been validated, and then the file."""
    metadata = repository.city_metadata
    _reject_unused_params(params, table_name)
    if table_name == "scorecard":
        params = resolve_scorecard_params(repository, params)
    selection = params.build_selection(metadata)
    with closing(_query_chunks(repository, params, selection, table_name)) as queried_chunks:
        chunks = (_prepare_chunk(repository, chunk) for chunk in queried_chunks)
        if file_format == "csv":
            blocks = writers.serialize_csv(chunks, params.locale)
        else:
            provenance = _describe_provenance(repository, params, selection, table_name)
            boundary_version = metadata.get_boundary_version(selection.end_date)
            get_geometries = partial(repository.get_geometries, boundary_version=boundary_version)
            serializers = {
                "json": partial(writers.serialize_json, chunks, provenance),
                "xlsx": partial(writers.serialize_excel, chunks, provenance),
                "geojson": partial(spatial_writers.serialize_geojson, chunks, get_geometries, provenance),
                "parquet": partial(writers.serialize_parquet, chunks, provenance),
                "gpkg": partial(spatial_writers.serialize_geopackage, chunks, get_geometries, provenance),
            }
            blocks = serializers[file_format]()
        first_block = next(blocks)
        yield b""
        yield first_block
        yield from blocks


def _reject_unused_params(params: ExportParams, table_name: TableName) -> None:
    """Raise SelectionError if `params` has a value that the table `table_name` would ignore."""
    is_unused_by_name = {
        "by": params.group_by and table_name in ("teams", "trend"),
        "before_from": params.baseline_start_date and table_name != "changes",
        "before_to": params.baseline_end_date and table_name != "changes",
        "teams": params.team_count != DEFAULT_TEAM_COUNT and table_name != "teams",
        "target": params.target and table_name != "scorecard",
    }
    for name, is_unused in is_unused_by_name.items():
        if is_unused:
            raise SelectionError("The table “{table}” has no parameter “{name}”.", table=table_name, name=name)


def resolve_scorecard_params(repository: RateRepository, params: ExportParams) -> ExportParams:
    """Return `params` with one grouping and the target, each of which has a default."""
    by = params.group_by or [choose_default_grouping(repository.city_metadata)]
    check_scorecard_grouping(by)
    return params.model_copy(update={"group_by": by, "target": params.target or repository.target})


def _query_chunks(
    repository: RateRepository, params: ExportParams, selection: Selection, table_name: TableName
) -> Generator[pd.DataFrame]:
    by = params.group_by
    if table_name == "counts":
        yield from repository.iterate_chunks(selection, by)
    elif table_name == "teams":
        yield allocate_teams(repository, selection, params.team_count)
    elif table_name == "trend":
        yield repository.get_trend(selection)
    elif table_name == "scorecard":
        yield repository.get_scorecard(selection, by[0], params.target)
    else:
        yield repository.get_changes(params.build_baseline(selection), selection, *by)


def _describe_provenance(
    repository: RateRepository, params: ExportParams, selection: Selection, table_name: TableName
) -> writers.Provenance:
    """Return the REST query with explicit dates, the revision of the data, the model ids and maskmap's version."""
    metadata = repository.city_metadata
    days = metadata.get_days_with_data(selection)
    query_params = {"from": [str(days[0])], "to": [str(days[-1])]} if days else {}
    query_params |= to_query_params(selection)
    model_names = metadata.list_model_names(selection)
    if params.group_by:
        query_params["by"] = [",".join(params.group_by)]
    if table_name == "teams":
        query_params["teams"] = [str(params.team_count)]
    if table_name == "scorecard":
        query_params["target"] = [str(params.target)]
    if table_name == "changes":
        baseline = params.build_baseline(selection)
        query_params |= {"before_from": [str(baseline.start_date)], "before_to": [str(baseline.end_date)]}
        model_names = metadata.list_model_names(baseline) + model_names
    return {
        "selection": urlencode(query_params, doseq=True, safe=","),
        "revision": metadata.city.revision,
        "model": " ".join(dict.fromkeys(model_names)),
        "version": version("maskmap"),
    }


def _prepare_chunk(repository: RateRepository, chunk: pd.DataFrame) -> pd.DataFrame:
    """Return `chunk` as it is exported: with withheld counts blank, with `region_id`, and in column order."""
    chunk = blank_withheld_denominators(chunk, blank_events=repository.is_perturbed)
    if "region" in chunk:
        name_indices, names = pd.factorize(chunk["region"])
        region_ids = pd.array([repository.city_metadata.region_ids.get(name) for name in names], "Int64")
        chunk = chunk.assign(region_id=region_ids.take(name_indices))
    trailing_names = [name for name in TRAILING_COLUMNS if name in chunk]
    return chunk[[*(name for name in chunk.columns if name not in TRAILING_COLUMNS), *trailing_names]]


def blank_withheld_denominators(chunk: pd.DataFrame, *, blank_events: bool = False) -> pd.DataFrame:
    """Blank `judged` where the verdicts are withheld, so that sum(mask) / sum(judged) covers the same rows.

    A zero stays, since it adds nothing to the sum. With `blank_events`, a withheld row keeps no count at all.
    """
    blanked_columns = {}
    for suffix in ("", "_before"):
        for name in ("events", "judged") if blank_events else ("judged",):
            if name + suffix in chunk and f"rate{suffix}" in chunk:
                counts = chunk[name + suffix].to_numpy("int64")
                is_withheld = chunk[f"rate{suffix}"].isna().to_numpy() & (blank_events | (counts > 0))
                blanked_columns[name + suffix] = pd.arrays.IntegerArray(counts, is_withheld)
    return chunk.assign(**blanked_columns)
