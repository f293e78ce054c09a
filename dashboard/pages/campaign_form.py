"""The Campaigns page's form, which creates, edits and deletes policies."""

from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update, set_props
from dash.exceptions import PreventUpdate

from analysis.errors import SelectionError
from analysis.presentation import formatters
from analysis.query_params import parse_policy
from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import Translator
from dashboard.components import controls
from dashboard.page_context import PageContext, build_url
from dashboard.request_context import parse_query_string, request_refresh, require_analyst
from db.repositories import policies
from db.repositories.policies import Policy

FIELD_NAMES = ("name", "from", "to", "line", "region")


def get_policy_key(policy: Policy) -> str:
    return f"{policy.first_day} {policy.name}"


def build_form(context: PageContext) -> html.Section:
    t = context.translator
    lines = {line: formatters.format_line_name(context, line) for line in context.city_metadata.line_names}
    regions = {region: region for region in context.city_metadata.region_districts}
    buttons = [
        html.Button(t("Save"), id="policy-save", className="button"),
        html.Button(t("Cancel"), id="policy-cancel", className="button", hidden=True),
    ]
    fields = [
        dmc.TextInput(id="policy-name", label=t("Name")),
        controls.build_date_input("policy-from", t("First day")),
        controls.build_date_input("policy-to", t("Last day, if it ends")),
        dmc.MultiSelect(
            id="policy-line",
            label=t("Lines"),
            placeholder=t("All lines"),
            **controls.build_search_props(context, lines),
        ),
        dmc.MultiSelect(
            id="policy-region",
            label=t("Regions"),
            placeholder=t("All regions"),
            **controls.build_search_props(context, regions),
        ),
        html.P(id="policy-error", className="caution", role="alert"),
        html.Div(buttons, className="buttons"),
        dcc.Store("policy-submission"),
        dcc.Store("policy-edited-key"),
        dcc.Store("policy-next-url"),
    ]
    return html.Section(
        [html.H2(t("Record one"), id="policy-form-title"), html.Div(fields, className="form")], className="card"
    )


def _fill_form(t: Translator, policy: Policy | None) -> None:
    """Load `policy` into the form for editing, or reset the form if it is None."""
    values: list[Any] = ["", "", "", [], []]
    if policy:
        values = [policy.name, str(policy.first_day), str(policy.last_day or ""), policy.lines, policy.regions]
    for name, value in zip(FIELD_NAMES, values, strict=True):
        set_props(f"policy-{name}", {"value": value})
    title = t("Edit “{name}”", name=policy.name) if policy else t("Record one")
    set_props("policy-form-title", {"children": title})
    set_props("policy-edited-key", {"data": get_policy_key(policy) if policy else None})
    set_props("policy-cancel", {"hidden": policy is None})
    set_props("policy-error", {"children": ""})


def _find_policy(provider: RateRepositoryProvider, key: str | None) -> Policy | None:
    return next(
        (policy for policy in provider.get_current().city_metadata.policies if get_policy_key(policy) == key), None
    )


def _store_policy(provider: RateRepositoryProvider, policy: Policy, edited_key: str | None) -> None:
    """Insert `policy`, in place of the one with `edited_key` if there is one."""
    edited_policy = _find_policy(provider, edited_key)
    with provider.engine.begin() as connection:
        if edited_policy:
            policies.delete_policy(connection, edited_policy)
        if not policies.insert_policy(connection, policy):
            raise SelectionError(
                "“{name}” is already recorded for that first day. Edit that one, or choose another name.",
                name=policy.name,
            )


def register_callbacks(app: Dash, provider: RateRepositoryProvider) -> None:
    @app.callback(
        Output("policy-next-url", "data"),
        Input("policy-submission", "data"),
        State("url", "search"),
        State("policy-edited-key", "data"),
        *(State(f"policy-{name}", "value") for name in FIELD_NAMES),
        prevent_initial_call=True,
    )
    def submit_policy(
        submission: dict[str, str] | None, query_string: str, edited_key: str | None, *values: Any
    ) -> Any:
        require_analyst()
        if not submission:
            raise PreventUpdate
        query_params, t = parse_query_string(query_string)
        value_lists = [[value] if isinstance(value, str) else value or [] for value in values]
        try:
            controls.validate_submission(submission)
            policy = parse_policy(
                dict(zip(FIELD_NAMES, value_lists, strict=True)), provider.get_current().city_metadata
            )
            _store_policy(provider, policy, edited_key)
        except SelectionError as error:
            set_props("policy-error", {"children": t(error.template, **error.values)})
            return no_update
        _fill_form(t, None)
        request_refresh("campaigns")
        return build_url("/campaigns", {**query_params, "focus": get_policy_key(policy)})

    @app.callback(
        Input("policy-edit", "n_clicks"), State("policy-key", "data"), State("url", "search"), prevent_initial_call=True
    )
    def edit_policy(_: int, key: str, query_string: str) -> None:
        require_analyst()
        _fill_form(parse_query_string(query_string)[1], _find_policy(provider, key))

    @app.callback(Input("policy-cancel", "n_clicks"), State("url", "search"), prevent_initial_call=True)
    def cancel_editing(_: int, query_string: str) -> None:
        _fill_form(parse_query_string(query_string)[1], None)

    @app.callback(
        Input("policy-remove", "n_clicks"),
        State("policy-key", "data"),
        State("url", "search"),
        prevent_initial_call=True,
    )
    def remove_policy(click_count: int | None, key: str, query_string: str) -> None:
        require_analyst()
        if click_count and (policy := _find_policy(provider, key)):
            with provider.engine.begin() as connection:
                policies.delete_policy(connection, policy)
        query_params, _ = parse_query_string(query_string)
        request_refresh("campaigns")
        set_props("policy-next-url", {"data": build_url("/campaigns", {**query_params, "focus": None})})

    app.clientside_callback(
        ClientsideFunction("forms", "inspectForm"),
        Output("policy-submission", "data"),
        Input("policy-save", "n_clicks"),
        prevent_initial_call=True,
    )
    app.clientside_callback(
        ClientsideFunction("urlState", "navigate"), Input("policy-next-url", "data"), prevent_initial_call=True
    )
