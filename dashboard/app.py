"""The Dash application: routing, and the callbacks that render a page for each URL."""

from typing import Any

import dash_mantine_components as dmc
import flask
import orjson
from dash import ALL, MATCH, ClientsideFunction, Dash, Input, Output, State, _dash_renderer, dcc, html, no_update
from dash.exceptions import PreventUpdate

from analysis.errors import NoCityError
from analysis.rate_repository import RateRepositoryProvider
from dashboard.components import notices, page_layout
from dashboard.components.markup import wrap_static_markup
from dashboard.document import DeferredLibraryDash, find_page
from dashboard.page import CallbackOutputs, Page
from dashboard.page_context import TileSource, create_page_context
from dashboard.page_renderer import RenderFunction, RenderRequest
from dashboard.pages import PAGES, data_quality
from dashboard.render_prefetcher import RenderPrefetcher
from dashboard.request_context import get_current_user, parse_query_string
from db.connection import CONNECTION_ERRORS

REACT_VERSION = "19.2.4"  # dash-mantine-components 3 requires React 19.2; Dash defaults to 18


def create_app(
    provider: RateRepositoryProvider, render_page: RenderFunction, tile_source: TileSource | None
) -> DeferredLibraryDash:
    _dash_renderer._set_react_version(REACT_VERSION)
    app = DeferredLibraryDash(
        __name__,
        title="maskmap",
        update_title="",
        suppress_callback_exceptions=True,  # a page's components are absent from the initial layout
        add_log_handler=False,
    )
    app.layout = [dcc.Location("url", refresh=False), dmc.MantineProvider(html.Div(id="page"), theme=page_layout.THEME)]

    @app.callback(Output("page", "children"), Input("url", "pathname"), State("url", "search"))
    def route_page(path: str, query_string: str) -> list[Any]:
        query_params, t = parse_query_string(query_string)
        user = get_current_user()
        page = find_page(path)
        if page is None:
            return page_layout.build_message_page(t, notices.build_not_found_notice(t))
        try:
            context = create_page_context(provider, query_params, t, user, tile_source)
        except NoCityError:
            return page_layout.build_message_page(t, notices.build_setup_notice(t, is_city_loaded=False))
        except CONNECTION_ERRORS:
            return page_layout.build_message_page(t, notices.build_database_error_notice(t))
        if not user.has_role(page.required_role):
            return page_layout.build_message_page(t, notices.build_forbidden_notice(t))
        # The Data page is available without counts, because it shows why the first run failed.
        if context.city_metadata.latest_day is None and page is not data_quality.PAGE:
            return page_layout.build_message_page(t, notices.build_setup_notice(t, is_city_loaded=True))
        return page_layout.build_page(context, page)

    prefetcher = RenderPrefetcher(render_page)

    @app.server.before_request
    def prefetch_page() -> None:
        page = find_page(flask.request.path)
        is_navigation = "text/html" in flask.request.headers.get("accept", "")
        if page and is_navigation and get_current_user().has_role(page.required_role):
            prefetcher.prefetch_page(_build_render_request(page, flask.request.query_string.decode(errors="replace")))

    for page in PAGES:
        _register_render_callback(app, page, prefetcher.render_page)
        page.register_callbacks(app, provider)
    _register_clientside_callbacks(app)
    return app


def _build_render_request(page: Page, query_string: str) -> RenderRequest:
    query_params, t = parse_query_string(query_string)
    return RenderRequest(page.name, query_params, t.tag, get_current_user())


def _build_output(key: str, property_name: str) -> Output:
    if property_name == "map_state":
        return Output({"map": key}, "data")
    return Output(key.partition(".")[0], property_name)


def _register_render_callback(app: Dash, page: Page, render_page: RenderFunction) -> None:
    outputs = {key: _build_output(key, property_name) for key, property_name in page.callback_outputs.items()}
    outputs |= {f"_{part}": Output(f"{page.name}-{part}", "children") for part in ("tabs", "scope", "notice")}
    outputs["_hidden"] = Output(f"{page.name}-body", "hidden")
    inputs = {"query_string": Input("url", "search"), "_refresh": Input(f"{page.name}-refresh", "data")}

    @app.callback(output=outputs, inputs=inputs, state={"path": State("url", "pathname")})
    def update_page(query_string: str, _refresh: object, path: str) -> CallbackOutputs:
        if not page.matches_path(path) or not get_current_user().has_role(page.required_role):
            raise PreventUpdate  # the user is navigating away, or is not authorised for this page
        serialized = render_page(_build_render_request(page, query_string))
        return dict.fromkeys(outputs, no_update) | {
            key: wrap_static_markup(value) if outputs[key].component_property == "children" else orjson.Fragment(value)
            for key, value in serialized.items()
        }


def _register_clientside_callbacks(app: Dash) -> None:
    """Register the callbacks that assets/ implements.

    Some declare an output that they never set, because Dash makes the initial call only to a callback with an output.
    """
    url_controls = {"param": ALL, "default": ALL}
    app.clientside_callback(
        ClientsideFunction("urlState", "readControlValues"),
        Output(url_controls, "value"),
        Input("url", "search"),
        Input("page-info", "data", allow_optional=True),
        State(url_controls, "value"),
    )
    app.clientside_callback(
        ClientsideFunction("urlState", "writeControlValue"), Input(url_controls, "value"), prevent_initial_call=True
    )
    app.clientside_callback(
        ClientsideFunction("page", "applyPageInfo"), Output("page-info", "clear_data"), Input("page-info", "data")
    )
    app.clientside_callback(
        ClientsideFunction("maps", "setMapState"), Output({"map": MATCH}, "clear_data"), Input({"map": MATCH}, "data")
    )
