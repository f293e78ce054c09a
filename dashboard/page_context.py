"""The inputs of a page: the query parameters, the user, the language and the current estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlencode

from analysis.errors import SelectionError
from analysis.presentation.context import PresentationContext
from analysis.query_params import SELECTION_PARAMS, QueryParams, get_last_value
from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import Translator
from db.access.users import User

SCOPE_PARAMS = ("line", "operator", "group", "region", "district")
PERSISTENT_PARAMS = (*SELECTION_PARAMS, "lang")  # preserved by links between pages

type ParamValue = str | Sequence[str] | None


def build_url(path: str, params: Mapping[str, ParamValue]) -> str:
    """Append `params` to `path`, omitting those that are empty."""
    encoded_params = []
    for name, values in params.items():
        if values:
            encoded_params += [
                _encode_param(name, value) for value in ([values] if isinstance(values, str) else values)
            ]
    return f"{path}?{'&'.join(encoded_params)}" if encoded_params else path


@lru_cache(4096)  # a grid has a link in each row
def _encode_param(name: str, value: str) -> str:
    return urlencode({name: value})


@dataclass(frozen=True)
class TileSource:
    """A street tile server."""

    url: str
    attribution: str
    licence_url: str | None = None


@dataclass(frozen=True)
class PageContext(PresentationContext):
    user: User
    tile_source: TileSource | None = None

    @property
    def has_filters(self) -> bool:
        return any(self.query_params.get(name) for name in SELECTION_PARAMS)

    def list_groupings(self, candidates: Sequence[str]) -> list[str]:
        """Return those of `candidates` that the city has and the user may request."""
        metadata = self.city_metadata
        availability = {
            "district": metadata.district_regions,
            "operator": metadata.operator_lines,
            "group": metadata.group_lines,
            "vehicle": self.user.has_role("analyst"),
        }
        return [name for name in candidates if availability.get(name, True)]

    def get_option(self, name: str, *choices: str) -> str:
        """Return the query parameter `name`, which must be one of `choices` and defaults to the first."""
        value = get_last_value(self.query_params, name) or choices[0]
        if value not in choices:
            raise SelectionError("“{text}” is not a choice for {name}.", text=value, name=name)
        return value

    def build_page_url(self, path: str, **params: ParamValue) -> str:
        """Return a URL with the current filters and language, overridden by `params`."""
        persistent_params = {name: self.query_params.get(name) for name in PERSISTENT_PARAMS}
        return build_url(path, {**persistent_params, **params})

    def build_current_url(self, path: str, **params: ParamValue) -> str:
        """Return a URL with all current query parameters, overridden by `params`."""
        return build_url(path, {**self.query_params, **params})


def create_page_context(
    provider: RateRepositoryProvider,
    query_params: QueryParams,
    translator: Translator,
    user: User,
    tile_source: TileSource | None = None,
) -> PageContext:
    """Create a context on the current estimates. Users below the analyst role get perturbed counts."""
    rate_repository = provider.get_current(perturbed=not user.has_role("analyst"))
    return PageContext(rate_repository, query_params, translator, user, tile_source)
