"""Sentences that qualify the figures of a page or a report."""

from analysis.presentation import formatters
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import get_single_row, list_rows
from core.selection import Selection

MAX_LISTED_LINES = 12
MIN_UNREMARKABLE_SHARE = 0.99  # of the usual passengers; small lines miss a day now and then


def describe_simulation(context: PresentationContext) -> str:
    """Return a warning if the city is simulated, and otherwise an empty string."""
    t = context.translator
    if not context.city_metadata.city.simulated:
        return ""
    return t("Simulated data. These figures are made up, and describe no real passengers.")


def describe_last_update(context: PresentationContext) -> str:
    t = context.translator
    city = context.city_metadata.city
    return t("Data last updated {when}.", when=t.format_datetime(city.updated_at, city.timezone))


def describe_rate_definition(context: PresentationContext) -> str:
    return context.translator(
        "The rate is the share of passengers who wore a mask over nose and mouth. A model judges them from "
        "turnstile photos, and the rate is corrected for its mistakes. An asterisk calls for caution."
    )


def describe_missing_lines(context: PresentationContext, selection: Selection) -> list[str]:
    """Return a summary and a list of the lines without data on some day of `selection`, or no sentence."""
    t = context.translator
    missing_lines = list_rows(context.rate_repository.get_missing_lines(selection))
    if not missing_lines:
        return []
    summary = t(
        "The figures for {period} cover {share} of the usual passengers.",
        period=formatters.format_period(context, selection),
        share=t.format_percent(get_single_row(context.get_rates(selection=selection)).represented),
    )
    names = [t("{line} (from {day})", line=row.line, day=t.format_date(row.since, "MMMd")) for row in missing_lines]
    details = t(
        "Lines that sent nothing on some days: {lines}", lines=formatters.format_name_list(names, MAX_LISTED_LINES)
    )
    return [summary, details]


def has_notable_gap(context: PresentationContext, selection: Selection) -> bool:
    """Return whether the missing lines carry enough of the usual passengers for a warning."""
    return bool(get_single_row(context.get_rates(selection=selection)).represented < MIN_UNREMARKABLE_SHARE)
