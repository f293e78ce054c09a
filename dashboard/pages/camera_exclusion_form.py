"""The Data page's controls that exclude a camera or undo an exclusion.

The dashboard's database role cannot change counts, so they queue a request that the database's owner applies.
"""

from datetime import date
from typing import Any

import dash_mantine_components as dmc
import flask
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, set_props
from dash.exceptions import PreventUpdate
from starlette.requests import Request

from analysis.errors import SelectionError
from analysis.query_params import SelectionParams
from analysis.rate_repository import RateRepositoryProvider
from core.date_range import DateRange
from core.enums import AccessAction
from dashboard.auth.access_logging import INITIAL_ADMIN_NAME, log_access
from dashboard.components import controls
from dashboard.page_context import PageContext
from dashboard.request_context import get_current_user, parse_query_string, request_refresh, require_analyst
from db.repositories import exclusion_requests

FIELD_NAMES = ("vehicle", "from", "to", "reason")
MAX_TEXT_LENGTH = 200
MAX_DAY_COUNT = 366
POLL_INTERVAL_MS = 1500


def build_action_button(label: str, action: str, vehicle: str, date_range: DateRange, reason: str = "") -> html.Button:
    """Build a button whose `action` is `fill`, to fill in the form, or `undo`, to undo an exclusion."""
    values = {"vehicle": vehicle, "from": str(date_range.start), "to": str(date_range.end), "reason": reason}
    return html.Button(label, id={"action": action, **values}, className="button")


def build_form(context: PageContext) -> html.Div:
    t = context.translator
    fields = [
        dmc.TextInput(id="exclusion-vehicle", label=t("Vehicle")),
        controls.build_date_input("exclusion-from", t("First day")),
        controls.build_date_input("exclusion-to", t("Last day")),
        dmc.TextInput(id="exclusion-reason", label=t("Reason")),
        html.Button(t("Exclude from the rates"), id="exclusion-save", className="button primary"),
        dcc.Store("exclusion-submission"),
        dcc.Interval("exclusion-timer", POLL_INTERVAL_MS, disabled=True),
    ]
    error = html.P(id="exclusion-error", className="caution", role="alert")
    return html.Div(
        [html.Div(fields, className="form inline-form"), error, html.Div(id="exclusion-status", role="status")]
    )


def _parse_fields(vehicle: str, first_day: str, last_day: str, reason: str) -> DateRange:
    params = SelectionParams.model_validate({"from": first_day, "to": last_day or first_day})
    start_date, end_date = params.start_date, params.end_date
    is_text_valid = all(len(text) <= MAX_TEXT_LENGTH and text.isprintable() for text in (vehicle, reason))
    if not (vehicle and start_date and end_date and is_text_valid):
        raise SelectionError(
            "Give a vehicle and a first day. A text may have up to {limit} characters.", limit=MAX_TEXT_LENGTH
        )
    date_range = DateRange(start_date, end_date)
    if len(date_range) > MAX_DAY_COUNT:
        raise SelectionError("Exclude at most {limit} days at a time.", limit=MAX_DAY_COUNT)
    return date_range


def _queue_request(
    provider: RateRepositoryProvider, vehicle: str, date_range: DateRange, reason: str, *, undo: bool
) -> None:
    user_name = get_current_user().name or INITIAL_ADMIN_NAME
    with provider.engine.begin() as connection:
        exclusion_requests.add_request(connection, vehicle, date_range, reason, undo=undo, requested_by=user_name)
    detail = f"{'undo ' * undo}{vehicle} {date_range}"
    log_access(provider.engine, Request(flask.request.environ["asgi.scope"]), user_name, AccessAction.EXCLUDE, detail)
    request_refresh("data")


def _fill_form(values: dict[str, str]) -> None:
    for name in FIELD_NAMES:
        set_props(f"exclusion-{name}", {"value": values.get(name, "")})
    set_props("exclusion-error", {"children": ""})


def register_callbacks(app: Dash, provider: RateRepositoryProvider) -> None:
    @app.callback(
        Input("exclusion-submission", "data"),
        State("url", "search"),
        *(State(f"exclusion-{name}", "value") for name in FIELD_NAMES),
        prevent_initial_call=True,
    )
    def submit_exclusion(submission: dict[str, str] | None, query_string: str, *values: str | None) -> None:
        require_analyst()
        if not submission:
            raise PreventUpdate
        vehicle, first_day, last_day, reason = ((value or "").strip() for value in values)
        try:
            controls.validate_submission(submission)
            date_range = _parse_fields(vehicle, first_day, last_day, reason)
        except SelectionError as error:
            _, t = parse_query_string(query_string)
            set_props("exclusion-error", {"children": t(error.template, **error.values)})
            return
        _queue_request(provider, vehicle, date_range, reason, undo=False)
        _fill_form({})

    @app.callback(Input(dict.fromkeys(("action", *FIELD_NAMES), ALL), "n_clicks"), prevent_initial_call=True)
    def handle_action_button(_: list[int | None]) -> None:
        require_analyst()
        button: Any = ctx.triggered_id
        if not button or not ctx.triggered[0]["value"]:
            raise PreventUpdate  # the buttons were rendered, not clicked
        if button["action"] == "undo":
            date_range = DateRange(date.fromisoformat(button["from"]), date.fromisoformat(button["to"]))
            _queue_request(provider, button["vehicle"], date_range, "", undo=True)
        else:
            _fill_form(button)

    @app.callback(Input("exclusion-timer", "n_intervals"), prevent_initial_call=True)
    def poll_pending_requests(_: int) -> None:
        request_refresh("data")

    app.clientside_callback(
        ClientsideFunction("forms", "inspectForm"),
        Output("exclusion-submission", "data"),
        Input("exclusion-save", "n_clicks"),
        prevent_initial_call=True,
    )
