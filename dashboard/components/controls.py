"""Controls that are bound to query parameters.

A control with the id `{"param": name, "default": value}` displays that parameter, and assets/url_state.js updates the
URL when the user changes it. Render callbacks read the URL, never a control.
"""

from collections.abc import Mapping
from typing import Any

import dash_mantine_components as dmc
from dash import html

from analysis.errors import SelectionError
from analysis.presentation.context import DEFAULT_PERIOD
from analysis.query_params import WEEKDAYS, get_last_value
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page_context import PageContext

DROPDOWN_Z_INDEX = 2000  # above Leaflet's panes and controls


def build_control_id(param: str, default: str = "") -> dict[str, str]:
    return {"param": param, "default": default}


def _build_options(choices: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"value": value, "label": label} for value, label in choices.items()]


def build_segmented_control(
    context: PageContext,
    param: str,
    label: str,
    choices: Mapping[str, str],
    *,
    shows_label: bool = True,
    default: str = "",
) -> html.Div:
    """Build a single-choice control. `default` defaults to the first of `choices`."""
    default = default or next(iter(choices))
    control = dmc.SegmentedControl(
        id=build_control_id(param, default),
        data=_build_options(choices),
        value=get_last_value(context.query_params, param) or default,
        transitionDuration=0,
        **build_html_attributes(aria_label=label),
    )
    children = [html.Span(label, className="label"), control] if shows_label else [control]
    return html.Div(children, className="control")


def build_search_props(context: PageContext, choices: Mapping[str, str]) -> dict[str, Any]:
    """Return the properties of a clearable select whose search ignores case and accents."""
    return {
        "data": _build_options(choices),
        "searchable": True,
        "clearable": True,
        "clearSectionMode": "clear",  # next to the chevron, the clear button would wrap a narrow control
        "filter": {"function": "filterIgnoringAccents"},
        "nothingFoundMessage": context.translator("Nothing matches"),
        "comboboxProps": {"zIndex": DROPDOWN_Z_INDEX, "keepMounted": False},
    }


def build_select(
    context: PageContext, param: str, label: str, choices: Mapping[str, str], placeholder: str
) -> dmc.Select:
    return dmc.Select(
        id=build_control_id(param),
        label=label,
        value=get_last_value(context.query_params, param) or None,
        placeholder=placeholder,
        **build_search_props(context, choices),
    )


def build_required_select(context: PageContext, param: str, label: str, choices: Mapping[str, str]) -> dmc.Select:
    """Build a select that defaults to the first of `choices`, and cannot be cleared."""
    default = next(iter(choices))
    return dmc.Select(
        id=build_control_id(param, default),
        label=label,
        data=_build_options(choices),
        value=get_last_value(context.query_params, param) or default,
        allowDeselect=False,
        comboboxProps={"zIndex": DROPDOWN_Z_INDEX},
    )


def build_multi_select(
    context: PageContext, param: str, label: str, choices: Mapping[str, str], placeholder: str, **props: Any
) -> dmc.MultiSelect:
    return dmc.MultiSelect(
        id=build_control_id(param),
        label=label,
        value=list(context.query_params.get(param, ())),
        searchValue="",
        placeholder=placeholder,
        **build_search_props(context, choices) | props,
    )


def build_line_select(context: PageContext, param: str, label: str, placeholder: str, **props: Any) -> dmc.MultiSelect:
    """Build a select that searches lines by name and long name, and displays selected lines by name."""
    options = [
        {"value": name, "label": name, "description": long_name}
        for name, long_name in context.city_metadata.line_names.items()
    ]
    render_option = {"function": "renderOptionWithDescription"}
    return build_multi_select(context, param, label, {}, placeholder, data=options, renderOption=render_option, **props)


def build_date_range_picker(
    context: PageContext, params: tuple[str, str], label: str, placeholder: str
) -> dmc.DatePickerInput:
    t = context.translator
    return dmc.DatePickerInput(
        id=build_control_id(",".join(params)),
        type="range",
        label=label,
        value=[None, None],  # url_state.js sets the URL's dates after validating them
        placeholder=placeholder,
        minDate=context.city_metadata.earliest_day,
        maxDate=context.city_metadata.latest_day,
        allowSingleDateInRange=True,
        clearable=True,
        clearButtonProps=build_html_attributes(aria_label=t("Clear")),
        valueFormat="DD/MM/YYYY",
        ariaLabels={"nextMonth": t("Next month"), "previousMonth": t("Previous month")},
        popoverProps={"zIndex": DROPDOWN_Z_INDEX},
    )


def build_date_input(component_id: str, label: str) -> dmc.TextInput:
    """Build a native date input for a form. Its value is an ISO date, or empty if the input is empty or invalid."""
    return dmc.TextInput(id=component_id, label=label, inputProps={"type": "date"})


def validate_submission(submission: Mapping[str, str]) -> None:
    """Raise SelectionError if `inspectForm` in assets/forms.js found incomplete input."""
    if label := submission.get("invalidDateLabel"):
        raise SelectionError("The date in “{field}” is incomplete, or does not exist.", field=label)
    if text := submission.get("unconfirmedText"):
        raise SelectionError("“{text}” was typed but not chosen. Pick it from the list, or delete it.", text=text)


def _build_period_select(context: PageContext) -> dmc.Select:
    t = context.translator
    periods = {"1": t("Latest day")}
    periods |= {day_count: t("Last {count} days", count=day_count) for day_count in ("7", "30", "90")}
    periods["all"] = t("All dates")
    return dmc.Select(
        id=build_control_id("period", DEFAULT_PERIOD),
        label=t("Period"),
        data=_build_options(periods),
        placeholder=t("Chosen dates"),
        allowDeselect=False,
        comboboxProps={"zIndex": DROPDOWN_Z_INDEX},
    )


def _build_hour_slider(context: PageContext) -> html.Div:
    t = context.translator
    slider = dmc.RangeSlider(
        id=build_control_id("hour", "0-23"),
        min=0,
        max=23,
        minRange=0,
        value=[0, 23],
        marks=[{"value": hour, "label": f"{hour}h"} for hour in (0, 6, 12, 18, 23)],
        thumbFromLabel=t("First hour"),
        thumbToLabel=t("Last hour"),
        size="sm",
    )
    return html.Div([html.Span(t("Hours"), className="label"), slider], className="control hours")


def build_time_filters(context: PageContext) -> dict[str, Any]:
    """Return the controls that select days and hours, by query parameter."""
    t = context.translator
    weekdays = {name[:3]: label for name, label in zip(WEEKDAYS, t.get_weekday_names(), strict=True)}
    return {
        "period": _build_period_select(context),
        "from": build_date_range_picker(context, ("from", "to"), t("Dates"), t("Choose dates")),
        "hour": _build_hour_slider(context),
        "weekday": build_multi_select(context, "weekday", t("Weekdays"), weekdays, t("Every day")),
    }


def build_scope_filters(context: PageContext) -> dict[str, Any]:
    """Return the controls that select lines and places, by query parameter. A kind that the city lacks has none."""
    t = context.translator
    metadata = context.city_metadata
    filters = {"line": build_line_select(context, "line", t("Lines"), t("All lines"))}
    for param, label, placeholder, names in (
        ("operator", t("Operators"), t("All operators"), metadata.operator_lines),
        ("group", t("Groups of lines"), t("All groups"), metadata.group_lines),
        ("region", t("Regions"), t("All regions"), metadata.region_districts),
        ("district", t("Districts"), t("All districts"), metadata.district_regions),
    ):
        if names:
            filters[param] = build_multi_select(context, param, label, {name: name for name in names}, placeholder)
    return filters
