"""Render a page's outputs to JSON.

Rendering is CPU-bound Python, so the server runs it in a process pool. A cache could not replace the pool: it serves
only repeated URLs, and each filter change produces a new one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import orjson
from plotly.utils import PlotlyJSONEncoder
from sqlalchemy import URL

from analysis.errors import SelectionError
from analysis.query_params import QueryParams
from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import get_translator
from dashboard.components import cards, navigation, notices, page_layout
from dashboard.page import CallbackOutputs, Page
from dashboard.page_context import PageContext, TileSource, create_page_context
from dashboard.pages import PAGES, PAGES_BY_NAME
from db.access.users import User
from db.connection import CONNECTION_ERRORS, create_database_engine

JSON_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class RenderRequest(NamedTuple):
    page_name: str
    query_params: QueryParams
    language_tag: str
    user: User


RenderFunction = Callable[[RenderRequest], dict[str, bytes]]


@dataclass(frozen=True)
class PageRenderer:
    """A picklable `RenderFunction`. Each process that calls it keeps its own connections and caches."""

    database_url: URL
    min_judged_count: int
    tile_source: TileSource | None
    target_rate: float | None = None

    def __call__(self, request: RenderRequest) -> dict[str, bytes]:
        """Return each output as JSON. Dash's encoder would traverse every figure and grid in Python."""
        encode_component = PlotlyJSONEncoder().default
        outputs = self._render_outputs(request)
        return {key: orjson.dumps(value, encode_component, JSON_OPTIONS) for key, value in outputs.items()}

    def _render_outputs(self, request: RenderRequest) -> CallbackOutputs:
        page = PAGES_BY_NAME[request.page_name]
        t = get_translator(request.language_tag)
        outputs: CallbackOutputs = {}
        try:
            provider = _get_repository_provider(self)
            context = create_page_context(provider, request.query_params, t, request.user, self.tile_source)
            outputs["_tabs"] = navigation.build_navigation(context, PAGES, page)
            page.validate_params(request.query_params)
            outputs["_scope"] = page_layout.build_selection_summary(context, page)
            if has_content(context, page):
                return outputs | _render_body(context, page) | {"_notice": None, "_hidden": False}
            notice = notices.build_empty_selection_notice(t)
        except SelectionError as error:
            notice = notices.build_invalid_link_notice(t, error)
        except CONNECTION_ERRORS:
            notice = notices.build_database_error_notice(t)
        return outputs | {"_notice": notice, "_hidden": True}


def has_content(context: PageContext, page: Page) -> bool:
    """Return whether `page` can be rendered, which requires an event in its selection if it has a selection."""
    if not page.uses_selection:
        return True
    return bool(context.get_rates(selection=page.get_selection(context))["events"].iloc[0])


def _render_body(context: PageContext, page: Page) -> CallbackOutputs:
    outputs = page.render(context)
    for key, value in outputs.items():
        if isinstance(value, cards.Heading):
            outputs[key] = cards.build_heading(context, value, page.name, key.removesuffix("-heading"))
    return outputs


@cache
def _get_repository_provider(renderer: PageRenderer) -> RateRepositoryProvider:
    engine = create_database_engine(renderer.database_url)
    return RateRepositoryProvider(engine, renderer.min_judged_count, renderer.target_rate)
