"""Format estimates and selections as translated text. Every rate is accompanied by its count and interval."""

import math
from collections import Counter
from collections.abc import Sequence

from analysis.city_metadata import CityMetadata
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import Row, get_change, get_rate, list_rows
from core.i18n.translator import gettext_noop
from core.selection import Selection

MISSING_VALUE = "\N{EM DASH}"
MAX_LISTED_NAMES = 5
VERDICT_LABELS = {
    "mask": gettext_noop("Worn properly"),
    "incorrect": gettext_noop("Worn wrongly"),
    "none": gettext_noop("No mask"),
}
QUALITY_FLAG_LABELS = {
    "weak": gettext_noop("Too uncertain to act on"),
    "low_coverage": gettext_noop("Many photos could not be judged"),
    "incomplete": gettext_noop("Uploads may still be missing"),
    "missing_lines": gettext_noop("Some lines sent nothing"),
}
GROUPING_LABELS = {
    "day": gettext_noop("Day"),
    "week": gettext_noop("Week"),
    "month": gettext_noop("Month"),
    "weekday": gettext_noop("Weekday"),
    "hour": gettext_noop("Hour"),
    "line": gettext_noop("Line"),
    "operator": gettext_noop("Operator"),
    "group": gettext_noop("Group"),
    "vehicle": gettext_noop("Vehicle"),
    "region": gettext_noop("Region"),
    "district": gettext_noop("District"),
    "stop": gettext_noop("Stop"),
    "hexagon": gettext_noop("Hexagon"),
}


def format_line_name(context: PresentationContext, line: str) -> str:
    long_name = context.city_metadata.line_names.get(line)
    return f"{line} · {long_name}" if long_name else line


def _find_ambiguous_stop_codes(city_metadata: CityMetadata) -> dict[tuple[str, float, float], str]:
    """Return the code of each stop whose name is not unique, by name, longitude and latitude."""
    stops = list_rows(city_metadata.stops)
    name_counts = Counter(stop.name for stop in stops)
    return {(stop.name, stop.longitude, stop.latitude): stop.code for stop in stops if name_counts[stop.name] > 1}


def format_stop_name(context: PresentationContext, row: Row) -> str:
    """Return `row.stop`, followed by the stop's code if another stop has the same name."""
    metadata = context.city_metadata
    codes = metadata.cache.get_or_compute("ambiguous stop codes", lambda: _find_ambiguous_stop_codes(metadata))
    code = codes.get((row.stop, row.longitude, row.latitude))
    return f"{row.stop} [{code}]" if code else str(row.stop)


def format_name_list(names: Sequence[str], limit: int = MAX_LISTED_NAMES) -> str:
    """Join the first `limit` names, followed by the number omitted."""
    listed_names = ", ".join(names[:limit])
    return f"{listed_names} +{len(names) - limit}" if len(names) > limit else listed_names


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def format_imported_name(name: str) -> str:
    """Format the name of an attribute or a series, which is a normalised column name such as `renda_media`."""
    return name[:1].upper() + name[1:].replace("_", " ")


def format_imported_value(context: PresentationContext, value: float) -> str:
    """Format a number of unknown scale. A fraction keeps at least three significant digits."""
    decimals = 0 if value == round(value) else max(0, 2 - math.floor(math.log10(abs(value))))
    return context.translator.format_number(value, decimals)


def format_short_rate(context: PresentationContext, row: Row) -> str:
    """Format a rate for a table cell, with an asterisk if it has a quality flag."""
    rate = get_rate(row)
    if not rate.is_known:
        return context.translator("Too few")
    return context.translator.format_percent(rate.value) + ("*" if row.caution else "")


def format_judged_count(context: PresentationContext, row: Row) -> str:
    """Format `row.judged`. Only analysts see the count of a withheld row."""
    if get_rate(row).is_known or not context.rate_repository.is_perturbed:
        return context.translator.format_number(row.judged)
    return ""


def describe_missing_rate(context: PresentationContext, row: Row | None) -> str:
    t = context.translator
    min_judged_count = context.rate_repository.min_judged_count
    if row is None or not row.events:
        return t("No passengers were recorded")
    if context.rate_repository.is_perturbed:
        return t("Withheld: too few judged")
    return t("Withheld: only {count} judged, fewer than {least}", count=row.judged, least=min_judged_count)


def format_uncertainty(context: PresentationContext, row: Row) -> str:
    t = context.translator
    rate = get_rate(row)
    interval = t.format_interval(rate.low, rate.high)
    return t("95% interval {interval} · {count} judged", interval=interval, count=t.format_number(row.judged))


def format_audit_status(context: PresentationContext, row: Row) -> str:
    t = context.translator
    if row.audit == "audited":
        return t("Corrected by audit. The model alone counted {rate}.", rate=t.format_percent(row.rate))
    return t("Unaudited: corrected for the model's usual mistakes. It counted {rate}.", rate=t.format_percent(row.rate))


def format_quality_flags(context: PresentationContext, row: Row) -> list[str]:
    return [context.translator(QUALITY_FLAG_LABELS[flag]) for flag in row.caution.split()]


def describe_rate(context: PresentationContext, row: Row | None) -> list[str]:
    """Return the lines of a rate's tooltip."""
    t = context.translator
    rate = get_rate(row)
    if not rate.is_known:
        return [describe_missing_rate(context, row)]
    headline = t("{rate} wore a mask properly", rate=t.format_percent(rate.value))
    return [headline, format_uncertainty(context, row), *format_quality_flags(context, row)]


def format_change_interval(context: PresentationContext, row: Row) -> str:
    t = context.translator
    change = get_change(row)
    return t("95% interval {low} to {high}", low=t.format_points(change.low), high=t.format_points(change.high))


def describe_mix_change(context: PresentationContext, row: Row) -> list[str]:
    """Return a sentence on the part of the raw change that is due to the passenger mix, unless it rounds to zero."""
    t = context.translator
    if math.isnan(row.mix_change) or abs(row.mix_change) < 0.0005:
        return []
    return [
        t("Left out: {change} points from a different mix of lines and times", change=t.format_points(row.mix_change))
    ]


def describe_change(context: PresentationContext, row: Row) -> list[str]:
    """Return the lines of a change's tooltip."""
    t = context.translator
    change = get_change(row)
    if not change.is_known:
        if get_rate(row).is_known and not math.isnan(row.corrected_before):
            return [t("No comparison: the two periods have too few lines and hours in common")]
        min_judged_count = context.rate_repository.min_judged_count
        return [t("No comparison: fewer than {least} judged in one of the periods", least=min_judged_count)]
    return [
        t("{change} points, like for like", change=t.format_points(change.value)),
        format_change_interval(context, row),
        t(
            "{before} before, {after} after",
            before=t.format_percent(row.corrected_before),
            after=t.format_percent(row.corrected),
        ),
        *describe_mix_change(context, row),
        t(
            "{before} judged before, {after} after",
            before=t.format_number(row.judged_before),
            after=t.format_number(row.judged),
        ),
    ]


def describe_baseline_gap(context: PresentationContext, baseline: Selection) -> str:
    """Return a sentence if `baseline` starts before the city's data does, and otherwise an empty string."""
    t = context.translator
    earliest_day = context.city_metadata.earliest_day
    if earliest_day is None or baseline.date_range.start >= earliest_day:
        return ""
    if baseline.date_range.end < earliest_day:
        return t("The earlier period lies before the first day with data ({day}).", day=t.format_date(earliest_day))
    return t("Part of the earlier period lies before the first day with data ({day}).", day=t.format_date(earliest_day))


def describe_ranking(context: PresentationContext, baseline: Selection | None = None) -> str:
    """Return the note of a ranking, whose changes, if it has any, are relative to `baseline`."""
    t = context.translator
    note = t("{period}. Ranked by the rate plus a margin for chance.", period=format_period(context))
    if baseline is None:
        return note
    comparison = t("The change is like for like, from {before}.", before=format_period(context, baseline))
    return f"{note} {comparison} {describe_baseline_gap(context, baseline)}".rstrip()


def format_period(context: PresentationContext, selection: Selection | None = None) -> str:
    date_range = (selection or context.selection).date_range
    return context.translator.format_date_range(date_range.start, date_range.end)


def format_selection(context: PresentationContext, selection: Selection | None = None) -> str:
    """Format every active filter of `selection` on one line."""
    t = context.translator
    selection = selection or context.selection
    parts = [format_period(context, selection)]
    if selection.hours != Selection.hours:
        parts.append(t.format_hour_range(*selection.hours))
    if selection.weekdays:
        parts.append(", ".join(t.get_weekday_names()[weekday - 1] for weekday in selection.weekdays))
    return " · ".join([*parts, *describe_scope(context, selection)])


def describe_scope(context: PresentationContext, selection: Selection) -> list[str]:
    """Return a phrase for each filter on lines or places. The list is empty for the whole city."""
    t = context.translator
    labelled_filters = (
        (selection.operators, t("Operator"), t("Operators")),
        (selection.groups, t("Group"), t("Groups")),
        (selection.named_lines, t("Line"), t("Lines")),
        (selection.districts, t("District"), t("Districts")),
        (selection.named_regions, "", ""),
    )
    return [
        f"{singular if len(names) == 1 else plural} {format_name_list(names)}".lstrip()
        for names, singular, plural in labelled_filters
        if names
    ]


def format_target(context: PresentationContext) -> str:
    """Format the target rate, which must be set, with a decimal only if it has one."""
    target = context.rate_repository.target
    assert target is not None
    return context.translator.format_percent(target, 1 if round(1000 * target) % 10 else 0)
