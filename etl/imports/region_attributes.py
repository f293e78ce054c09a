"""Read attributes of regions, such as income or population."""

from pathlib import Path

import pandas as pd
from sqlalchemy import Connection

from db.repositories import imports
from etl.city.name_matching import match_regions
from etl.errors import InputError
from etl.imports.external_table import MAX_NAME_LENGTH, ParsedImport, check_rows, read_external_table
from etl.imports.number_parsing import IDENTIFIER_COLUMN_PATTERN, DecimalMark, parse_measures
from etl.parsing.csv_reader import MissingColumnError, normalize_column_name

REGION_COLUMNS = (
    *("region", "neighbourhood", "neighborhood", "bairro", "barrio", "region_name"),
    *("nome_do_bairro", "nome_bairro", "nome_bairr", "nm_bairro", "name", "nome", "regiao"),
)


def read_region_attributes(
    connection: Connection, path: Path, name_field: str | None, decimal_mark: DecimalMark | None
) -> ParsedImport:
    """Return name, region and value, for the regions that the city has. Each numeric column is an attribute."""
    key_names = [normalize_column_name(name_field)] if name_field else REGION_COLUMNS
    try:
        table, region_column = read_external_table(path, key_names)
    except MissingColumnError as error:
        raise InputError(f"{error} Name the column of regions with --name-field.") from error
    regions, city_regions = match_regions(connection, table[region_column])
    if regions.isna().all():
        raise InputError(
            f"{path}: the column {region_column} names no region of this city, such as {city_regions[0]!r}. "
            "Choose another with --name-field."
        )
    value_texts = table.drop(columns=region_column)[regions.notna()]
    measures = parse_measures(path, value_texts, decimal_mark).dropna(how="all")
    if measures.empty:
        raise InputError(f"{path} has no column of numbers beside {region_column}.")
    is_repeated = regions[measures.index].duplicated()
    is_conflicting = is_repeated & ~measures.assign(**{region_column: regions}).duplicated()
    check_rows(path, table.loc[measures.index], is_conflicting, "its region is repeated; give one row for each")

    rows = _melt_attributes(measures[~is_repeated], regions)
    is_unknown = regions.isna() & (table.drop(columns=region_column) != "").any(axis=1)
    omissions = {
        "names that match no region": table[region_column][is_unknown].unique().tolist(),
        "regions that have no value in the file": sorted(set(city_regions) - set(rows["region"])),
        "columns that are not measures": value_texts.columns.difference(measures.columns).tolist(),
    }
    return ParsedImport(rows, f"{rows['region'].nunique():,} of {len(city_regions):,} regions", omissions)


def store_region_file_attributes(connection: Connection, regions: pd.DataFrame) -> None:
    """Store the numeric columns of `regions`, except identifiers and constants, in place of an earlier file's."""
    numbers = regions.select_dtypes("number").astype(float)
    numbers = numbers.where(numbers.abs() < float("inf")).rename(columns=normalize_column_name)
    is_measure = [
        0 < len(name) <= MAX_NAME_LENGTH and not IDENTIFIER_COLUMN_PATTERN.fullmatch(name) for name in numbers.columns
    ]
    numbers = numbers.loc[:, is_measure]
    measures = numbers.loc[:, (numbers.nunique() > 1).to_numpy() & ~numbers.columns.duplicated()]
    imports.replace_city_attributes(connection, _melt_attributes(measures, regions["name"]))


def _melt_attributes(measures: pd.DataFrame, regions: pd.Series) -> pd.DataFrame:
    """Return name, region and value for each value in `measures`. `regions` has the region of each row label."""
    values = measures.stack().dropna()
    return pd.DataFrame(
        {
            "name": values.index.get_level_values(1),
            "region": regions[values.index.get_level_values(0)].to_numpy(),
            "value": values.to_numpy(),
        }
    )
