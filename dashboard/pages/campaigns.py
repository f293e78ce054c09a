"""The Campaigns page: the recorded policies, and the estimated effect of one."""

import math
from dataclasses import replace
from typing import Any

from dash import dcc, html

from analysis.effects.policy_effects import MIN_DAYS_AFTER, MIN_DAYS_BEFORE, PolicyEffect, estimate_policy_effect
from analysis.presentation import formatters
from analysis.query_params import get_last_value
from core.i18n.translator import gettext_noop
from dashboard.components import cards, tables
from dashboard.components.cards import Heading
from dashboard.components.html_attributes import build_html_attributes
from dashboard.figures import time_series_figures
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext
from dashboard.pages import campaign_form
from dashboard.pages.campaign_form import get_policy_key
from db.repositories.policies import Policy

CONCLUSION_TEMPLATES = {
    "rose": gettext_noop("Mask wearing rose: {change} points (95% interval {low} to {high})."),
    "fell": gettext_noop("Mask wearing fell: {change} points (95% interval {low} to {high})."),
    "unclear": gettext_noop(
        "The data cannot tell whether it made a difference: {change} points (95% interval {low} to {high})."
    ),
    "inseparable": gettext_noop("Together they changed the rate by {change} points (95% interval {low} to {high})."),
}


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    is_analyst = context.user.has_role("analyst")
    buttons = [
        html.Button(t("Edit"), id="policy-edit", className="button"),
        html.Button(t("Remove"), id="policy-remove", className="button", **build_html_attributes(data_confirm="")),
        dcc.Store("policy-key"),
    ]
    effect_card = cards.build_chart_card(
        context,
        "effect",
        html.P(id="finding", className="summary"),
        html.P(id="effect-method", className="muted"),
        cards.build_graph(context, "effect", 400),
        toolbar=html.Div(buttons, className="buttons", hidden=not is_analyst),
    )
    sidebar = [html.Section([html.H2(t("Decrees and campaigns")), html.Div(id="policy-list")], className="card")]
    if is_analyst:
        sidebar.append(campaign_form.build_form(context))
    columns = [
        html.Div(effect_card, id="effect-column", className="column"),
        html.Div(sidebar, className="column sidebar"),
    ]
    return [html.Div(columns, className="columns span-12")]


def _describe_effect(context: PageContext, effect: PolicyEffect) -> str:
    t = context.translator
    if effect.conclusion == "too_little":
        return t(
            "The data cannot tell yet. It takes {before} days of data before the start and {after} after, "
            "with no other change among them.",
            before=MIN_DAYS_BEFORE,
            after=MIN_DAYS_AFTER,
        )
    sentences = []
    if effect.conclusion == "inseparable":
        sentences.append(
            t("Its effect cannot be separated from that of {names}.", names=", ".join(effect.overlapping_policies))
        )
    if not math.isnan(effect.estimate):
        change, low, high = map(t.format_points, (effect.estimate, effect.lower_bound, effect.upper_bound))
        sentences.append(t(CONCLUSION_TEMPLATES[effect.conclusion], change=change, low=low, high=high))
    return " ".join(sentences)


def _describe_method(context: PageContext, effect: PolicyEffect) -> str:
    t = context.translator
    if math.isnan(effect.estimate):
        return ""
    if effect.control:
        template = gettext_noop(
            "Against the places that it did not reach, over {before} days before and {after} after, "
            "allowing for weekdays."
        )
    else:
        template = gettext_noop(
            "Against the earlier trend, over {before} days before and {after} after, allowing for weekdays. "
            "Anything else that began then is counted with it."
        )
    return t(template, before=effect.days_before, after=effect.days_after)


def _describe_scope(context: PageContext, policy: Policy) -> str:
    t = context.translator
    if policy.last_day:
        parts = [t.format_date_range(policy.first_day, policy.last_day)]
    else:
        parts = [t("From {day}, with no end", day=t.format_date(policy.first_day))]
    parts += [formatters.format_name_list(names) for names in (policy.lines, policy.regions) if names]
    return " · ".join(parts if len(parts) > 1 else [*parts, t("Whole city")])


def _render_effect(context: PageContext, policy: Policy) -> CallbackOutputs:
    effect = estimate_policy_effect(context.rate_repository, policy)
    window = replace(effect.treated, end_date=max(policy.first_day, effect.treated.date_range.end))
    confirmation = context.translator("Remove “{name}”? This cannot be undone.", name=policy.name)
    return {
        "effect-heading": Heading(
            policy.name, _describe_scope(context, policy), None if effect.series.empty else effect.series
        ),
        "finding": _describe_effect(context, effect),
        "effect-method": _describe_method(context, effect),
        "effect": time_series_figures.build_counterfactual_chart(context, effect.series, window),
        "policy-key": get_policy_key(policy),
        "policy-remove": confirmation,
    }


def render_page(context: PageContext) -> CallbackOutputs:
    t = context.translator
    policies_by_key = {get_policy_key(policy): policy for policy in reversed(context.city_metadata.policies)}
    rows = [
        [dcc.Link(policy.name, href=context.build_page_url("/campaigns", focus=key)), t.format_date(policy.first_day)]
        for key, policy in policies_by_key.items()
    ]
    focused_key = get_last_value(context.query_params, "focus") or next(iter(policies_by_key), "")
    policy = policies_by_key.get(focused_key)
    policy_list = [tables.build_table([t("Name"), t("First day")], rows, t("None has been recorded yet."))]
    if focused_key and policy is None:
        message = t("The one in this link is not recorded. It may have been renamed or removed.")
        policy_list.insert(0, html.P(message, className="caution"))
    outputs = {"policy-list": policy_list, "effect-column": policy is None}
    return outputs | _render_effect(context, policy) if policy else outputs


PAGE = Page(
    name="campaigns",
    path="/campaigns",
    title=gettext_noop("Campaigns"),
    build_layout=build_layout,
    render=render_page,
    option_params=("focus",),
    callback_outputs={"policy-remove": "data-confirm"}
    | declare_outputs(
        children=["policy-list", "finding", "effect-method"],
        figure_card=["effect"],
        hidden=["effect-column"],
        data=["policy-key"],
    ),
    uses_selection=False,
    register_callbacks=campaign_form.register_callbacks,
)
