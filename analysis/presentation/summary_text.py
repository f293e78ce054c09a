"""Plain-language sentences that summarise a selection."""

from datetime import date

from analysis.presentation import formatters
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import (
    ChangeClass,
    Row,
    classify_change,
    get_change,
    get_rate,
    get_single_row,
    rank_lowest_first,
)
from core.date_range import DateRange
from core.selection import Selection

WEEK_DAYS = 7
LOWEST_REGION_COUNT = 3


def restrict_to_day(selection: Selection, day: date) -> Selection:
    return selection.replace_dates(DateRange(day, day))


def get_latest_day(context: PresentationContext) -> date:
    """Return the selection's latest day with data, ignoring events just past midnight."""
    selected_days = map(date.fromisoformat, context.get_rates("day")["day"])
    return context.city_metadata.select_latest_day(selected_days)


def get_latest_weeks(context: PresentationContext) -> tuple[Selection, Selection]:
    """Return the same days a week earlier, and the selection's last seven days, or all of them if it has fewer."""
    selection = context.selection
    week = DateRange.ending_on(get_latest_day(context), WEEK_DAYS).intersect_with(selection.date_range)
    baseline = selection.replace_dates(week.shift_days(-WEEK_DAYS))
    start = max(week.start, context.city_metadata.earliest_day or week.start)
    return baseline, selection.replace_dates(DateRange(start, week.end))


def describe_weekly_change(context: PresentationContext, row: Row, baseline: Selection) -> str:
    t = context.translator
    change = get_change(row)
    size = t.format_number(100 * abs(change.value), 1)
    match classify_change(row):
        case ChangeClass.INCREASE:
            return t("Like for like, that is {size} points more than a week before.", size=size)
        case ChangeClass.DECREASE:
            return t("Like for like, that is {size} points fewer than a week before.", size=size)
        case ChangeClass.NEGLIGIBLE:
            return t("Like for like, that is about the same as a week before.")
        case ChangeClass.INCONCLUSIVE:
            return t(
                "There are too few to tell whether it has changed since a week before: "
                "the change could be anywhere from {low} to {high} points.",
                low=t.format_points(change.low),
                high=t.format_points(change.high),
            )
        case ChangeClass.UNAVAILABLE:
            baseline_gap = formatters.describe_baseline_gap(context, baseline)
            return baseline_gap or t("There is too little data to compare with a week before.")


def _describe_lowest_regions(context: PresentationContext, selection: Selection, total: Row) -> list[str]:
    """Name the lowest regions that are significantly below `total`. They share its misclassification error."""
    regions = rank_lowest_first(context.get_rates("region", selection=selection), "region")
    names = regions.loc[regions["rate_high"] < total.rate_low, "region"].head(LOWEST_REGION_COUNT)
    if names.empty or len(selection.regions) == 1:
        return []
    return [context.translator("Furthest behind: {names}.", names=", ".join(names))]


def _describe_target_gap(context: PresentationContext, row: Row) -> list[str]:
    """Return a sentence that compares the rate with the target, if one is set."""
    t = context.translator
    target = context.rate_repository.target
    if target is None:
        return []
    rate = get_rate(row)
    if rate.high < target:
        return [t("The target of {target} is not met.", target=formatters.format_target(context))]
    if rate.low > target:
        return [t("The target of {target} is met.", target=formatters.format_target(context))]
    return [t("The data cannot tell whether the target of {target} is met.", target=formatters.format_target(context))]


def build_summary_sentences(context: PresentationContext) -> list[str]:
    t = context.translator
    baseline, week = get_latest_weeks(context)
    row = get_single_row(context.rate_repository.get_changes(baseline, week))
    rate = get_rate(row)
    start_day = t.format_date(week.date_range.start, "MMMMd")
    end_day = t.format_date(week.date_range.end, "MMMMd")
    if len(week.date_range) == 1:
        period = t("On {day}", day=end_day)
    else:
        period = t("From {start} to {end}", start=start_day, end=end_day)
    if not rate.is_known:
        return [t("{period}, too few passengers were judged to give a rate.", period=period)]
    count = t.format_number(100 * rate.value, 1 if rate.value < 0.1 else 0)
    return [
        t("{period}, {count} in every 100 passengers wore a mask properly.", period=period, count=count),
        describe_weekly_change(context, row, baseline),
        *_describe_target_gap(context, row),
        *_describe_lowest_regions(context, week, row),
    ]


def describe_provisional_days(context: PresentationContext, selection: Selection) -> str:
    """Return a sentence if any day of `selection` can still be revised, and otherwise an empty string."""
    t = context.translator
    days = context.city_metadata.daily_event_counts
    provisional_days = [day for day in days.index[days["provisional"].eq(True)] if selection.contains_day(day)]
    if not provisional_days:
        return ""
    return t("Provisional from {day}: late uploads may change it", day=t.format_date(provisional_days[0], "MMMd"))
