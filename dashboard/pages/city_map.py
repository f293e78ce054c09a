"""The Map page: the rate by region, district or hexagon, animated over time or compared between two periods."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import dash_mantine_components as dmc
import pandas as pd
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from analysis.presentation import colours, formatters, summary_text
from analysis.presentation.estimates import rank_lowest_first
from analysis.presentation.trend_text import concatenate_series
from analysis.query_params import get_last_value, parse_baseline_selection
from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import gettext_noop
from core.selection import Selection
from dashboard.components import cards, controls, grids, notices
from dashboard.components.cards import Heading
from dashboard.components.html_attributes import build_html_attributes
from dashboard.figures import legends, maps
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext
from dashboard.pages import city_map_detail

POLICY_COMPARISON_WINDOW = timedelta(days=14)
FRAME_DURATION_MS = 900


def _get_available_levels(context: PageContext) -> list[str]:
    return context.list_groupings(("region", "district", "hexagon"))


def _build_toolbar(context: PageContext) -> html.Div:
    t = context.translator
    levels = {level: t(formatters.GROUPING_LABELS[level]) for level in _get_available_levels(context)}
    modes = {"one": t("One period"), "both": t("Side by side"), "change": t("Change")}
    animations = {"off": t("Off"), "hour": t("Hours"), "day": t("Days")}
    area_names = {name: name for name in city_map_detail.list_area_names(context)}
    toolbar_controls = [
        controls.build_segmented_control(context, "level", t("Areas"), levels),
        controls.build_segmented_control(context, "show", t("Show"), modes),
        controls.build_segmented_control(context, "play", t("Play through"), animations),
        controls.build_segmented_control(context, "routes", t("Routes"), {"off": t("Hide"), "on": t("Draw")}),
        controls.build_select(context, "focus", t("Look closer at"), area_names, t("Click the map, or type")),
    ]
    return html.Div(toolbar_controls, className="toolbar span-12")


def _build_player(context: PageContext) -> html.Div:
    t = context.translator
    button_labels = build_html_attributes(data_labels=f"{t('Play')}|{t('Pause')}")
    children = [
        dmc.Button(t("Play"), id="play", variant="light", **button_labels),
        dmc.Slider(id="frame-slider", value=0, min=0, max=1, label=None, thumbLabel=t("Moment shown"), flex=1),
        dcc.Interval("player-timer", FRAME_DURATION_MS, disabled=True),
        dcc.Store("player-state"),
    ]
    return html.Div(children, id="player", className="player", hidden=True)


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    baseline_picker = controls.build_date_range_picker(
        context, ("before_from", "before_to"), t("Compare with"), t("The period just before")
    )
    map_pair = [
        html.Div(maps.build_map("before", t("Earlier period"), zooms_on_scroll=True), id="baseline-pane", hidden=True),
        html.Div(maps.build_map("after", t("Map"), zooms_on_scroll=True)),
    ]
    map_body = [_build_player(context), html.Div(map_pair, className="map-pair"), html.Div(id="areas-legend")]
    ranking_grid = grids.build_grid(context, "ranking", grids.build_ranking_columns(context, t("Name")), 440)
    main_cards = [cards.build_chart_card(context, "areas", *map_body), cards.build_card("ranking", ranking_grid)]
    columns = [html.Div(main_cards, className="column"), city_map_detail.build_panel(context)]
    return [
        _build_toolbar(context),
        html.Div([baseline_picker, html.P(id="policy-links")], id="baseline", className="toolbar span-12", hidden=True),
        html.Div(id="map-warnings", className="warnings span-12"),
        html.Div(columns, className="columns span-12"),
    ]


def _build_animation_frames(context: PageContext, animation: str) -> dict[str, Selection]:
    """Return the selection of each frame, by its value of the query parameter `frame`."""
    selection = context.selection
    if animation == "day":
        return {str(day): summary_text.restrict_to_day(selection, day) for day in context.get_days()}
    if animation == "hour":
        service_hours = set(context.get_rates("hour")["hour"])
        hours = [hour for hour in selection.selected_hours if hour in service_hours]
        return {str(hour): replace(selection, hours=(hour, hour)) for hour in hours}
    return {"": selection}


def _build_policy_links(context: PageContext) -> list[Any]:
    """Build a link for each policy that compares the two weeks from its start with the two weeks before."""
    links = []
    for policy in context.get_policies():
        previous_day = policy.first_day - timedelta(days=1)
        date_params = {
            "from": str(policy.first_day),
            "to": str(previous_day + POLICY_COMPARISON_WINDOW),
            "before_from": str(policy.first_day - POLICY_COMPARISON_WINDOW),
            "before_to": str(previous_day),
        }
        links.append(dcc.Link(policy.name, href=context.build_current_url("/map", period=None, **date_params)))
    return [context.translator("Two weeks before and after:"), *links] if links else []


def _render_maps(
    context: PageContext, level: str, mode: str, baseline: Selection, frame_name: str, frame: Selection
) -> CallbackOutputs:
    t = context.translator
    repository = context.rate_repository
    frame_baseline = replace(baseline, hours=frame.hours)
    draws_routes = context.get_option("routes", "off", "on") == "on"
    route_names = draws_routes and (context.selection.lines or True)

    def build_map_state(
        table: pd.DataFrame, selection: Selection, change_scale: colours.ColourScale | None = None
    ) -> maps.MapState:
        has_title = bool(frame_name) or mode == "both"
        title = formatters.format_selection(context, selection.without_scope()) if has_title else ""
        return maps.build_choropleth(context, table, level, selection, route_names, change_scale) | {
            "title": title,
            "frame": frame_name,
            "focus": get_last_value(context.query_params, "focus"),
            "clickUrl": "",
            "isLinked": True,
        }

    note = formatters.format_selection(context)
    if mode != "one":
        note = t("{after}, against {before}", after=note, before=formatters.format_period(context, baseline))
        note = f"{note}. {formatters.describe_baseline_gap(context, baseline)}".rstrip()
    if mode == "change":
        changes = maps.select_named_rows(repository.get_changes(frame_baseline, frame, level), level)
        # The scale is derived from the whole selection, so that it is the same in every frame.
        overall_changes = repository.get_changes(baseline, context.selection, level)["corrected_change"]
        change_scale = colours.build_change_scale(overall_changes.tolist(), context.rate_scale)
        return {
            "areas-heading": Heading(t("Change in mask wearing, like for like"), note, changes),
            "areas-legend": legends.build_change_legend(context, change_scale),
            "after": build_map_state(changes, frame, change_scale),
        }

    rates = maps.select_named_rows(context.get_rates(level, selection=frame), level)
    outputs: CallbackOutputs = {
        "after": build_map_state(rates, frame),
        "areas-legend": legends.build_rate_legend(context, frame.without_scope()),
    }
    if mode == "both":
        baseline_rates = maps.select_named_rows(context.get_rates(level, selection=frame_baseline), level)
        outputs["before"] = build_map_state(baseline_rates, frame_baseline)
        rates = concatenate_series({"before": baseline_rates, "after": rates})
    return outputs | {"areas-heading": Heading(t("Where masks are worn"), note, rates)}


def _render_ranking(context: PageContext, level: str, baseline: Selection) -> CallbackOutputs:
    grouping = "district" if level == "district" else "region"
    ranking = rank_lowest_first(context.rate_repository.get_changes(baseline, context.selection, grouping), grouping)
    grid_rows = grids.build_ranking_rows(context, ranking, grouping)
    title = context.translator("All areas, lowest first")
    return {
        "ranking-heading": Heading(title, formatters.describe_ranking(context, baseline), ranking),
        "ranking": [row | {"href": context.build_current_url("/map", focus=row["name"])} for row in grid_rows],
    }


def render_page(context: PageContext) -> CallbackOutputs:
    level = context.get_option("level", *_get_available_levels(context))
    mode = context.get_option("show", "one", "both", "change")
    animation = context.get_option("play", "off", "hour", "day")
    baseline = parse_baseline_selection(context.query_params, context.selection)
    frames = _build_animation_frames(context, animation)
    frame_names = list(frames)
    frame_name = get_last_value(context.query_params, "frame")
    if frame_name not in frames:
        frame_name = frame_names[0]
    frame_index = frame_names.index(frame_name)
    return {
        "baseline": mode == "one" and "before_from" not in context.query_params,
        "baseline-pane": mode != "both",
        "policy-links": _build_policy_links(context),
        "map-warnings": notices.build_missing_lines_notice(context, context.selection),
        "player": animation == "off",
        "player-state": {"frames": frame_names, "index": frame_index},
        "frame-slider": frame_index,
        "frame-slider.max": max(1, len(frames) - 1),
        **_render_maps(context, level, mode, baseline, frame_name, frames[frame_name]),
        **_render_ranking(context, level, baseline),
        **city_map_detail.render_panel(context, level),
    }


def register_callbacks(app: Dash, _: RateRepositoryProvider) -> None:
    app.clientside_callback(
        ClientsideFunction("player", "togglePlayback"),
        Output("player-timer", "disabled"),
        Output("play", "children"),
        Input("play", "n_clicks"),
        Input("player", "hidden"),
        State("player-timer", "disabled"),
        State("play", "data-labels"),
    )
    for function_name, trigger in (
        ("advanceFrame", Input("player-timer", "n_intervals")),
        ("seekFrame", Input("frame-slider", "value")),
    ):
        function = ClientsideFunction("player", function_name)
        app.clientside_callback(function, trigger, State("player-state", "data"), prevent_initial_call=True)


PAGE = Page(
    name="map",
    path="/map",
    title=gettext_noop("Map"),
    build_layout=build_layout,
    render=render_page,
    option_params=("level", "show", "play", "frame", "routes", "focus", "before_from", "before_to"),
    callback_outputs=city_map_detail.OUTPUTS
    | declare_outputs(
        children=["policy-links", "map-warnings", "areas-heading", "areas-legend"],
        hidden=["baseline", "baseline-pane", "player"],
        map_state=["before", "after"],
        grid_card=["ranking"],
        data=["player-state"],
        value=["frame-slider"],
        max=["frame-slider.max"],
    ),
    register_callbacks=register_callbacks,
)
