"""Describe a scorecard, the table of `RateRepository.get_scorecard`, as translated text."""

import pandas as pd

from analysis.presentation import formatters
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import Row
from core.i18n.translator import gettext_noop

STANDING_LABELS = {
    "below": gettext_noop("Below the target"),
    "unclear": gettext_noop("Too close to tell"),
    "above": gettext_noop("Above the target"),
    "too_few": gettext_noop("Too few"),
}


def format_days_below(context: PresentationContext, row: Row) -> str:
    """Format the days significantly below the target, out of the days that have a rate."""
    return context.translator("{count} of {total}", count=row.days_below, total=row.days) if row.days else ""


def describe_scorecard(context: PresentationContext, scorecard: pd.DataFrame, grouping: str) -> str:
    """Name the rows that are significantly below the target, and count those that cannot be decided."""
    t = context.translator
    if scorecard.empty:
        return t("No passengers in this selection")
    target = formatters.format_target(context)
    names = scorecard.loc[scorecard["standing"] == "below", grouping].tolist()
    if names:
        sentence = t(
            "Significantly below the target of {target} ({count} of {total}): {names}.",
            target=target,
            names=formatters.format_name_list(names),
            count=t.format_number(len(names)),
            total=t.format_number(len(scorecard)),
        )
    else:
        sentence = t("None is significantly below the target of {target}.", target=target)
    if undecided_count := scorecard["standing"].isin(["unclear", "too_few"]).sum():
        sentence += " " + t("For {count}, the data cannot tell.", count=t.format_number(undecided_count))
    return sentence
