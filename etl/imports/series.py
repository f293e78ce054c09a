"""Read city-wide time series, such as weekly cases or admissions."""

from pathlib import Path

import pandas as pd

from etl.errors import InputError
from etl.imports.external_table import ParsedImport, check_rows, read_external_table
from etl.imports.number_parsing import DecimalMark, has_digits, parse_measures
from etl.imports.period_parsing import DAY_COLUMNS, parse_days
from etl.parsing.input_options import DateOrder

WEEK_START_COLUMNS = ("week_start", "week_starting", "week_beginning", "week_of", "inicio_da_semana", "semana_inicio")
WEEK_END_COLUMNS = ("week_end", "week_ending", "week_ended", "fim_da_semana", "semana_fim")
WEEK_COLUMNS = ("week", "semana", "epi_week", "epiweek", "semana_epidemiologica", "se")
MONTH_COLUMNS = ("month", "mes")
DATE_COLUMNS = (*DAY_COLUMNS, *WEEK_START_COLUMNS, *WEEK_END_COLUMNS, *WEEK_COLUMNS, *MONTH_COLUMNS)
MIN_MONTH_DAYS = 28


def read_series(path: Path, date_order: DateOrder | None, decimal_mark: DecimalMark | None) -> ParsedImport:
    """Return name, first_day, last_day and value. Each numeric column of `path` is a series."""
    table, date_column = read_external_table(path, DATE_COLUMNS)
    value_texts = table.drop(columns=table.columns.intersection(list(DATE_COLUMNS)))
    is_label = ~has_digits(table[date_column]) & (table[date_column] != "")  # such as Total
    measures = parse_measures(path, value_texts[~is_label], decimal_mark).dropna(how="all")
    if measures.empty:
        raise InputError(f"{path} has no column of numbers beside {date_column}.")
    rows = table.loc[measures.index]
    days = parse_days(path, rows, date_column, date_order, allow_months=date_column in (*MONTH_COLUMNS, *DAY_COLUMNS))
    is_conflicting = days.duplicated() & ~measures.assign(**{date_column: days}).duplicated()
    check_rows(path, rows, is_conflicting, f"its {date_column} is repeated; give one row for each period")

    periods = _infer_periods(pd.to_datetime(days.drop_duplicates()), date_column)
    values = measures.melt(var_name="name", ignore_index=False).dropna().join(periods, how="inner")
    summary = f"{len(periods):,} periods, from {periods['first_day'].min()} to {periods['last_day'].max()}"
    omissions = {
        "columns that are not measures": value_texts.columns.difference(measures.columns).tolist(),
        "rows that have no date": table[date_column][is_label].tolist(),
    }
    return ParsedImport(values, summary, omissions)


def _infer_periods(days: pd.Series, date_column: str) -> pd.DataFrame:
    """Return first_day and last_day of the day, week or month that each of the distinct `days` stands for."""
    gap_days = days.sort_values().diff().dropna().dt.days
    is_weekly = len(gap_days) > 0 and (gap_days % 7 == 0).all()
    is_monthly = len(gap_days) > 0 and gap_days.min() >= MIN_MONTH_DAYS and days.dt.is_month_start.all()
    if date_column in MONTH_COLUMNS or is_monthly:
        months = days.dt.to_period("M")
        first_days, last_days = months.dt.start_time, months.dt.end_time
    elif date_column in WEEK_END_COLUMNS:
        first_days, last_days = days - pd.Timedelta(days=6), days
    elif date_column not in DAY_COLUMNS or is_weekly:
        first_days, last_days = days, days + pd.Timedelta(days=6)
    else:
        first_days, last_days = days, days
    if first_days.duplicated().any():
        raise InputError(f"The column {date_column} has two dates in one month. Give one row for each period.")
    return pd.DataFrame({"first_day": first_days.dt.date, "last_day": last_days.dt.date})
