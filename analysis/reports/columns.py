"""The columns that the briefing's tables and worksheets have in common."""

from collections.abc import Sequence

from analysis.presentation import formatters
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import Row, get_rate
from analysis.reports.document import Column, SheetColumn


def _format_row_name(context: PresentationContext, row: Row, grouping: str) -> str:
    if grouping == "line":
        return formatters.format_line_name(context, row.line)
    if grouping == "stop":
        return formatters.format_stop_name(context, row)
    return str(getattr(row, grouping))


def build_name_column(context: PresentationContext, rows: Sequence[Row], grouping: str) -> Column:
    header = context.translator(formatters.GROUPING_LABELS[grouping])
    return Column(header, [_format_row_name(context, row, grouping) for row in rows], is_numeric=False)


def to_sheet_column(column: Column) -> SheetColumn:
    return SheetColumn(column.header, column.texts)


def build_rate_columns(context: PresentationContext, rows: Sequence[Row]) -> list[Column]:
    t = context.translator
    rates = [get_rate(row) for row in rows]
    swatches = [context.rate_scale.get_colour(rate.value) for rate in rates]
    return [
        Column(t("Rate"), [formatters.format_short_rate(context, row) for row in rows], colours=swatches),
        Column(t("95% interval"), [t.format_interval(rate.low, rate.high) if rate.is_known else "" for rate in rates]),
        Column(t("Judged"), [formatters.format_judged_count(context, row) for row in rows]),
    ]


def build_rate_sheet_columns(context: PresentationContext, rows: Sequence[Row]) -> list[SheetColumn]:
    """Return the numbers of `build_rate_columns`. A withheld row has no count, as in an export."""
    t = context.translator
    rates = [get_rate(row) for row in rows]
    cautions = [
        "; ".join(formatters.format_quality_flags(context, row)) if get_rate(row).is_known else t("Too few")
        for row in rows
    ]
    return [
        SheetColumn(t("Rate"), [rate.value for rate in rates], "percent"),
        SheetColumn(t("95% interval: low"), [rate.low for rate in rates], "percent"),
        SheetColumn(t("95% interval: high"), [rate.high for rate in rates], "percent"),
        SheetColumn(t("Judged"), [row.judged if get_rate(row).is_known else None for row in rows], "count"),
        SheetColumn(t("Caution"), cautions),
    ]
