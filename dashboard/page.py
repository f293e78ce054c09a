"""The declaration of a dashboard page.

Dash Pages is not used. It rebuilds a page's layout whenever the query string changes, which would reset each map's
zoom and each grid's order, and its registry is global to the process rather than to an application.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from dash import Dash

from analysis.query_params import QueryParams, reject_unknown_params
from analysis.rate_repository import RateRepositoryProvider
from core.selection import Selection
from dashboard.page_context import PERSISTENT_PARAMS, PageContext

type CallbackOutputs = dict[str, Any]

SIGN_IN_PARAM = "token"  # read by AuthMiddleware
CARD_PROPERTIES = {"table_card": "children", "grid_card": "rowData", "figure_card": "figure", "map_card": "map_state"}


@dataclass(frozen=True)
class Page:
    """A page, whose layout is built once for each visit and whose outputs are rendered for each URL.

    `callback_outputs` maps each key that `render` returns to a component property. A key is a component id, or
    `id.suffix` for a second property of that component. The property `map_state` denotes the state of a map.
    """

    name: str
    path: str
    title: str
    build_layout: Callable[[PageContext], list[Any]]
    render: Callable[[PageContext], CallbackOutputs] = lambda _: {}
    callback_outputs: Mapping[str, str] = field(default_factory=dict)
    option_params: tuple[str, ...] = ()  # the query parameters that it reads, besides the filters and the language
    parent_tab: str = ""  # the page whose tab is highlighted, if this page has no tab
    required_role: str = "viewer"
    uses_selection: bool = True
    get_selection: Callable[[PageContext], Selection] = attrgetter("selection")
    hidden_filters: tuple[str, ...] = ()  # query parameters that `get_selection` overrides
    expands_filters: bool = False  # whether the filter bar is expanded even if no filter is set
    is_printable: bool = False
    register_callbacks: Callable[[Dash, RateRepositoryProvider], object] = lambda *_: None

    def matches_path(self, path: str) -> bool:
        return self.path == (path.rstrip("/") or "/")

    def validate_params(self, query_params: QueryParams) -> None:
        """Raise SelectionError for a parameter that this page does not read, such as a misspelt filter."""
        reject_unknown_params(query_params, {SIGN_IN_PARAM, *PERSISTENT_PARAMS, *self.option_params})


def declare_outputs(**keys_by_property: Sequence[str]) -> dict[str, str]:
    """Build `Page.callback_outputs` from lists of output keys, by property.

    A name in `CARD_PROPERTIES` in place of a property declares two outputs for each card: its body and its heading.
    """
    outputs: dict[str, str] = {}
    for property_name, keys in keys_by_property.items():
        outputs |= dict.fromkeys(keys, CARD_PROPERTIES.get(property_name, property_name))
        if property_name in CARD_PROPERTIES:
            outputs |= {f"{key}-heading": "children" for key in keys}
    return outputs
