"""Resolve the names that a user gives to the city's lines and regions, directly or through their groupings."""

import difflib
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace

from analysis.city_metadata import CityMetadata
from analysis.errors import SelectionError
from core.selection import Selection

MAX_NAME_COUNT = 2000


def narrow_selection(
    selection: Selection,
    metadata: CityMetadata,
    *,
    districts: Sequence[str] = (),
    operators: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> Selection:
    """Return `selection` within `districts`, `operators` and `groups`. An empty one keeps that of `selection`.

    Names of one kind are alternatives, and a line or region must match every kind.
    """
    districts, district_regions = _expand_names("district", districts or selection.districts, metadata)
    operators, operator_lines = _expand_names("operator", operators or selection.operators, metadata)
    groups, group_lines = _expand_names("group", groups or selection.groups, metadata)
    implied_lines = _intersect_filters(operator_lines, group_lines)
    return replace(
        selection,
        lines=_intersect_filters(selection.named_lines, implied_lines),
        regions=_intersect_filters(selection.named_regions, district_regions),
        districts=districts,
        operators=operators,
        groups=groups,
        implied_lines=implied_lines,
        implied_regions=district_regions,
    )


def _expand_names(kind: str, texts: Sequence[str], metadata: CityMetadata) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of `kind` that `texts` match, and the lines or regions of those names."""
    if not any(texts):
        return (), ()
    members_by_name = metadata.get_members(kind)
    names = resolve_names(texts, members_by_name)
    return names, tuple(sorted({member for name in names for member in members_by_name[name]}))


def _intersect_filters(names: tuple[str, ...], other_names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names in both filters. An empty filter matches every name, so an empty intersection is an error."""
    if not names or not other_names:
        return names or other_names
    if common_names := set(names).intersection(other_names):
        return tuple(sorted(common_names))
    raise SelectionError("These filters have no line or region in common. Remove one of them.")


def resolve_names(texts: Sequence[str], known_names: Collection[str]) -> tuple[str, ...]:
    """Match `texts` to `known_names`. Case, accents and leading zeros may differ, if only one name fits."""
    if len(texts) > MAX_NAME_COUNT:
        raise SelectionError("Choose at most {limit} lines or regions.", limit=MAX_NAME_COUNT)
    return tuple(sorted({_resolve_name(text, known_names) for text in texts if text}))


def _resolve_name(text: str, known_names: Collection[str]) -> str:
    if text in known_names:
        return text
    normalized_text = _normalize_name(text)
    matches = [name for name in known_names if _normalize_name(name) == normalized_text]
    if len(matches) == 1:
        return matches[0]
    if suggestions := matches or difflib.get_close_matches(text[:100], known_names, 3):
        raise SelectionError("This city has no “{text}”. Did you mean {near}?", text=text, near=" / ".join(suggestions))
    raise SelectionError("This city has no “{text}”.", text=text)


def _normalize_name(name: str) -> str:
    characters = unicodedata.normalize("NFKD", name.strip().casefold())
    return "".join(character for character in characters if not unicodedata.combining(character)).lstrip("0")
