"""The groupings that the stored counts can answer, and who may request them."""

from collections.abc import Sequence

from analysis.city_metadata import CityMetadata
from analysis.errors import ForbiddenSelectionError, SelectionError
from core.i18n.translator import gettext_noop
from core.selection import Selection

DATE_GROUPINGS = ("day", "week", "month")
LINE_SET_GROUPINGS = ("operator", "group")
VEHICLE_GROUPINGS = {"vehicle", *DATE_GROUPINGS, "weekday", "line", *LINE_SET_GROUPINGS}


def check_grouping(selection: Selection, by: Sequence[str], metadata: CityMetadata, *, is_perturbed: bool) -> None:
    """Raise SelectionError unless `selection` can be grouped by `by`. `is_perturbed` is true for viewers."""
    for grouping in LINE_SET_GROUPINGS:
        if grouping in by:
            metadata.get_members(grouping)  # raises if the city has none
    if "vehicle" not in by:
        return
    if is_perturbed:
        raise ForbiddenSelectionError(gettext_noop("Only analysts can group by vehicle."))
    if selection.regions or len(selection.selected_hours) < 24 or not VEHICLE_GROUPINGS.issuperset(by):
        raise SelectionError("Vehicles are counted by day and line only. Remove the hours and the places.")


def check_change_grouping(by: Sequence[str]) -> None:
    if len(by) > 2 or not {*DATE_GROUPINGS, "stop"}.isdisjoint(by):
        raise SelectionError("A comparison takes at most two groupings, and neither a date nor a stop.")
    if "vehicle" in by:
        raise SelectionError("Vehicles have no counts by hour, so they cannot be compared like for like.")
