"""The Methods page: a plain-language explanation of each estimate."""

from typing import Any

from dash import html

from analysis import team_allocation
from analysis.anomalies import anomaly_detection, data_quality
from analysis.effects import policy_effects
from analysis.presentation import estimates
from analysis.statistics import derived_columns
from core.i18n.translator import gettext_noop
from dashboard.page import Page
from dashboard.page_context import PageContext

SECTIONS = {
    gettext_noop("The rate"): gettext_noop(
        "Each passenger is photographed at the turnstile. A model finds the nearest face and says whether the mask "
        "is worn properly, worn wrongly (nose or mouth out) or absent. The rate is the share of judged passengers "
        "who wore one properly. Coverage is the share of all passengers who could be judged. maskmap counts people, "
        "and never identifies them."
    ),
    gettext_noop("The model's mistakes"): gettext_noop(
        "The model sometimes misses a mask, and sometimes sees one that is not there. Every rate on these pages is "
        "corrected for both. Until the city has audited the model, the correction uses mistakes measured on other "
        "photos, and the rate is called unaudited. In an audit, analysts label a few hundred of the city's own photos "
        "without seeing the model's answers. An audit applies only to the model that it checked. The correction "
        "assumes that the model errs alike on every line."
    ),
    gettext_noop("The 95% interval"): gettext_noop(
        "Made this way, 19 intervals in 20 hold the true rate. The interval allows for chance, for passengers of one "
        "bus being more alike than strangers, and for what is not known about the model's mistakes. Those mistakes "
        "are the same on both sides of a comparison, so a change is known more exactly than a rate. A place with "
        "fewer than {least} judged passengers shows no rate at all. To protect passengers, viewers see counts with "
        "small random changes; analysts see the exact ones."
    ),
    gettext_noop("Like for like"): gettext_noop(
        "If a line where few wear masks stops sending photos, the city's rate rises though nobody has changed. So "
        "changes and trends compare the same lines, hours and types of day, in a fixed mix. A change is called "
        "“about the same” only if its whole interval is within {same} points of zero, or less where the rate is low. "
        "If the interval is wider and includes zero, there are too few to tell."
    ),
    gettext_noop("Reasons for caution"): gettext_noop(
        "An asterisk, or a ring on a chart, marks a rate that rests on few passengers, one with under {coverage} of "
        "its passengers judged, one whose lines carry under {represented} of the usual passengers, or a day with "
        "under {incomplete} of that weekday's usual passengers. Recent days are provisional: late uploads and "
        "corrections can still change them."
    ),
    gettext_noop("Rankings"): gettext_noop(
        "Lines, regions and stops are ranked by their rate plus a margin for chance, which is larger for few "
        "passengers. So a line with a dozen passengers does not top the list by bad luck."
    ),
    gettext_noop("The target"): gettext_noop(
        "An operator, a group, a district or a line is called below the target only if its whole 95% interval is. "
        "Each day is tested in the same way, by itself. A day has fewer passengers and a wider interval, so one that "
        "is below over a month may be significantly below on few of its days. A rate also depends on who rides, and "
        "not only on who runs the buses."
    ),
    gettext_noop("What changed"): gettext_noop(
        "Each line and region is compared with the same weekday of the four weeks before. With hundreds compared, "
        "some always move by chance, so the bar is set for a false alarm on about one quiet day in twenty. A change "
        "under {change} points is not listed; that limit is lower where the rate is very low or very high. The cause "
        "shown is a guide: a new model if the model has changed, a camera if one is failing or coverage has dropped, "
        "and otherwise behaviour."
    ),
    gettext_noop("Where to go"): gettext_noop(
        "The first team goes to the stop and hour where most passengers board without a proper mask. Each next team "
        "takes the best that is left, at least {metres} m from the others. The message follows what is more common "
        "there: no mask, or one worn wrongly."
    ),
    gettext_noop("Did it work?"): gettext_noop(
        "A local campaign is measured by how the gap between its places and the untouched ones changed, over up to "
        "{window} days on each side of its start. A city-wide one is measured against the earlier trend, which is "
        "weaker evidence. If the interval includes zero, the data cannot tell; that is not proof of no effect."
    ),
}


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    thresholds = {
        "least": context.rate_repository.min_judged_count,
        "same": round(100 * estimates.MAX_NEGLIGIBLE_CHANGE),
        "coverage": t.format_percent(derived_columns.MIN_COVERAGE, 0),
        "represented": t.format_percent(derived_columns.MIN_REPRESENTED_SHARE, 0),
        "incomplete": t.format_percent(data_quality.INCOMPLETE_DAY_THRESHOLD, 0),
        "change": round(100 * anomaly_detection.MIN_RATE_CHANGE),
        "metres": t.format_number(team_allocation.MIN_TEAM_DISTANCE_METRES),
        "window": policy_effects.EFFECT_WINDOW.days,
    }
    children: list[Any] = []
    for title, text in SECTIONS.items():
        children += [html.H2(t(title)), html.P(t(text, **thresholds))]
    return [html.Article(children, className="card prose")]


PAGE = Page(
    name="methods", path="/methods", title=gettext_noop("Methods"), build_layout=build_layout, uses_selection=False
)
