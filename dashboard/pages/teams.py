"""The "Where to go" page: a printable plan with a stop and an hour for each campaign team."""

from typing import Any

import pandas as pd
from dash import html

from analysis.presentation import colours, formatters, team_text
from analysis.presentation.estimates import list_rows
from analysis.query_params import DEFAULT_TEAM_COUNT, get_last_value, parse_team_count
from analysis.team_allocation import allocate_teams
from core.i18n.translator import gettext_noop
from dashboard.components import cards, controls, tables
from dashboard.components.cards import Heading
from dashboard.figures import legends, maps
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext

TEAM_COUNT_CHOICES = ("3", "5", "10", "15", "20", "30")


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    default = str(DEFAULT_TEAM_COUNT)
    team_counts = {*TEAM_COUNT_CHOICES, get_last_value(context.query_params, "teams") or default}
    choices = {count: count for count in sorted(team_counts, key=lambda count: count.zfill(3))}
    toolbar = [
        controls.build_segmented_control(context, "teams", t("Teams"), choices, default=default),
        html.Button(t("Print, or save as PDF"), className="button print"),
    ]
    swatches = [
        legends.build_swatch(t(text), colours.VERDICT_COLOURS[verdict])
        for verdict, text in team_text.CAMPAIGN_MESSAGES.items()
    ]
    return [
        html.Div(toolbar, className="toolbar subtitle span-12"),
        cards.build_chart_card(
            context, "pins", maps.build_map("pins", t("Map")), html.Div(swatches, className="legend")
        ),
        html.Div(id="plan", className="span-12"),
    ]


def _build_plan_table(context: PageContext, plan: pd.DataFrame) -> Any:
    t = context.translator
    headers = [t("Team"), t("Stop"), t("Hour"), t("No mask, a day"), t("Worn wrongly, a day"), t("Message")]
    rows = [
        [
            row.team,
            formatters.format_stop_name(context, row),
            t.format_hour_range(row.hour, row.hour),
            t.format_number(row.reach_none, 1),
            t.format_number(row.reach_incorrect, 1),
            t(team_text.CAMPAIGN_MESSAGES[row.message]),
            *tables.build_rate_cells(context, row),
        ]
        for row in list_rows(plan)
    ]
    caption = formatters.format_selection(context)
    if context.city_metadata.city.simulated:
        caption = f"{t('Simulated data')} · {caption}"
    empty_message = t("No stop has enough passengers in this selection.")
    return tables.build_table([*headers, *tables.get_rate_headers(context)], rows, empty_message, caption=caption)


def render_page(context: PageContext) -> CallbackOutputs:
    requested_count = parse_team_count(context.query_params)
    plan = allocate_teams(context.rate_repository, context.selection, requested_count)
    title, note = team_text.describe_plan(context, plan, requested_count)
    return {
        "pins-heading": Heading(title, note, None if plan.empty else plan),
        "pins": maps.build_team_map(context, plan),
        "plan": _build_plan_table(context, plan),
    }


PAGE = Page(
    name="teams",
    path="/teams",
    title=gettext_noop("Where to go"),
    build_layout=build_layout,
    render=render_page,
    option_params=("teams",),
    callback_outputs=declare_outputs(children=["plan"], map_card=["pins"]),
    is_printable=True,
)
