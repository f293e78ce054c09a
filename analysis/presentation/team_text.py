"""The wording of a plan for campaign teams."""

import pandas as pd

from analysis.presentation.context import PresentationContext
from analysis.team_allocation import MIN_TEAM_DISTANCE_METRES
from core.i18n.translator import gettext_noop

CAMPAIGN_MESSAGES = {"none": gettext_noop("Wear a mask"), "incorrect": gettext_noop("Cover nose and mouth")}


def describe_plan(context: PresentationContext, plan: pd.DataFrame, requested_count: int) -> tuple[str, str]:
    """Return a headline and a note for the result of `allocate_teams`."""
    t = context.translator
    reach = t.format_number(plan["reach"].sum())
    if plan.empty:
        return t("No team can be placed"), ""
    if len(plan) == 1:
        title = t("One team reaches {count} passengers a day who lack a proper mask", count=reach)
    else:
        title = t("{teams} teams reach {count} passengers a day who lack a proper mask", teams=len(plan), count=reach)
    metres = t.format_number(MIN_TEAM_DISTANCE_METRES)
    sentences = [t("The stops and hours where most of them board, at least {metres} m apart.", metres=metres)]
    if len(plan) < requested_count:
        shortfall = t(
            "You asked for {teams} teams, but every other stop in this selection is closer than that to a team, "
            "or has too few passengers.",
            teams=requested_count,
        )
        sentences.append(shortfall)
    return title, " ".join(sentences)
