"""The Data page's tables of cameras: failing, excluded, and with an unusual profile."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd
from dash import html
from sqlalchemy import Connection

from analysis.presentation import formatters
from analysis.presentation.estimates import Row, list_rows
from core.date_range import DateRange
from core.i18n.translator import gettext_noop
from core.identifiers import normalize_identifiers
from dashboard.components import tables
from dashboard.components.cards import Heading
from dashboard.page import CallbackOutputs
from dashboard.page_context import PageContext
from dashboard.pages.camera_exclusion_form import build_action_button
from db.repositories import cameras, exclusion_requests

PROFILE_WINDOW_DAYS = 7
FAULT_LABELS = {
    "dark": gettext_noop("Dark"),
    "bright": gettext_noop("Too bright"),
    "blurred": gettext_noop("Blurred"),
    "blind": gettext_noop("Finds few faces"),
    "silent": gettext_noop("Silent"),
}


def render_failing_cameras(context: PageContext) -> CallbackOutputs:
    t = context.translator
    latest_day = context.city_metadata.latest_day
    rows = []
    for row in list_rows(context.rate_repository.get_failing_cameras(latest_day)) if latest_day else []:
        fault = t(FAULT_LABELS[row.fault])
        extent, button = "", None
        if latest_day and row.events:
            extent = t(
                "{share} of {count} events", share=t.format_percent(row.share, 0), count=t.format_number(row.events)
            )
            button = build_action_button(t("Exclude…"), "fill", row.vehicle, DateRange(latest_day, latest_day), fault)
        rows.append([row.vehicle, row.line, fault, extent, button])
    headers = [t("Vehicle"), t("Line"), t("Fault"), t("Extent"), t("Action")]
    empty_message = t("No camera stands out as failing.") if latest_day else t("Nothing has been counted yet.")
    note = t("On the latest day, against the rest of the fleet.")
    return {
        "cameras-heading": Heading(t("Cameras that need a visit"), note, data_url="/api/cameras"),
        "cameras": tables.build_table(headers, rows, empty_message),
    }


def _format_days(context: PageContext, days: Sequence[date]) -> str:
    day_names = [context.translator.format_date(day, "MMMd") for day in days]
    return formatters.format_name_list(day_names).removesuffix(".")  # a month's abbreviation may end in a full stop


def _describe_unchanged_days(context: PageContext, request: Row, exclusions: Sequence[Row]) -> list[str]:
    """Name the days on which the vehicle of `request` is not in the requested state, given its `exclusions`."""
    t = context.translator
    requested_days = DateRange(request.first_day, request.last_day)
    exclusions_by_day = {day: row for row in exclusions for day in DateRange(row.first, row.last)}
    is_provisional = context.city_metadata.daily_event_counts["provisional"]
    final_days = set(is_provisional.index[is_provisional.eq(False)])
    unchanged_days = [day for day in requested_days if day in final_days and (day in exclusions_by_day) == request.undo]
    automatic_days = [
        day for day in requested_days if (row := exclusions_by_day.get(day)) and row.automatic and not row.sealed
    ]
    sentences = []
    if unchanged_days:
        sentences.append(t("Final, so unchanged: {days}.", days=_format_days(context, unchanged_days)))
    if request.undo and automatic_days:
        template = gettext_noop("Still excluded automatically: {days}. Undo again to count it anyway.")
        sentences.append(t(template, days=_format_days(context, automatic_days)))
    return sentences


def _describe_request(context: PageContext, connection: Connection, request: Row, exclusions: Sequence[Row]) -> str:
    """Describe the outcome of `request` from the stored state, because `request.result` is in English."""
    t = context.translator
    values = {"vehicle": request.vehicle, "days": t.format_date_range(request.first_day, request.last_day)}
    if pd.isna(request.applied_at):
        return t("Waiting to recount {vehicle}, {days}. If this stays, the next daily job will do it.", **values)
    vehicle = normalize_identifiers(pd.Series([request.vehicle], dtype=str))[0]
    if request.is_failed:
        is_known = vehicle in cameras.fetch_vehicles(connection)
        reason = request.result if is_known else t("no provisional day has events of this vehicle.")
        return t("The last request ({vehicle}, {days}) failed: {result}", result=reason, **values)
    if request.undo:
        outcome = t("The last request, to count {vehicle} again ({days}), was applied.", **values)
    else:
        outcome = t("The last request, to exclude {vehicle} ({days}), was applied.", **values)
    own_exclusions = [row for row in exclusions if row.vehicle == vehicle]
    return " ".join([outcome, *_describe_unchanged_days(context, request, own_exclusions)])


def render_exclusions(context: PageContext, connection: Connection) -> CallbackOutputs:
    t = context.translator
    requests = exclusion_requests.fetch_recent_requests(connection)
    is_pending = bool(requests["applied_at"].isna().any())
    exclusions = list_rows(cameras.fetch_exclusions(connection))
    status = _describe_request(context, connection, list_rows(requests)[0], exclusions) if len(requests) else ""
    rows = []
    for row in exclusions:
        reason = t("Automatic: the model cannot judge its photos") if row.automatic else row.reason
        action: Any = t("Final")
        if not row.sealed:
            action = build_action_button(t("Undo"), "undo", row.vehicle, DateRange(row.first, row.last), row.reason)
        rows.append([row.vehicle, t.format_date_range(row.first, row.last), reason, action])
    headers = [t("Vehicle"), t("Dates"), t("Reason"), t("Action")]
    note = t("Their passengers are left out of every rate. Only provisional days can be changed.")
    return {
        "exclusions-heading": Heading(t("Excluded cameras"), note),
        "exclusions": tables.build_table(headers, rows, t("No camera is excluded.")),
        "exclusion-status": status,
        "exclusion-timer": not is_pending,
    }


def _describe_profile(context: PageContext, profile: Row) -> list[html.Div]:
    t = context.translator
    findings = []
    if profile.rotation_degrees:
        findings.append(t("Turned by {degrees}°", degrees=profile.rotation_degrees))
    if profile.aspect_correction != 1:
        findings.append(t("Stretched picture"))
    if profile.has_region:
        findings.append(t("Small, distant faces"))
    if profile.static_face_count:
        findings.append(t("A face that never moves, such as a poster or a conductor"))
    if not profile.is_classifiable:
        findings.append(t("The model cannot judge its photos"))
    return [html.Div(finding) for finding in findings]


def render_unusual_profiles(context: PageContext, connection: Connection) -> CallbackOutputs:
    """Render each vehicle's latest unusual profile of the last `PROFILE_WINDOW_DAYS` days."""
    t = context.translator
    rows = []
    if latest_day := context.city_metadata.latest_day:
        profiles = cameras.fetch_unusual_profiles(connection, DateRange.ending_on(latest_day, PROFILE_WINDOW_DAYS))
        for profile in list_rows(profiles.drop_duplicates("vehicle")):
            outcome = t("Excluded") if profile.is_excluded else t("Counted")
            day = t.format_date(profile.day, "MMMd")
            rows.append([profile.vehicle, day, _describe_profile(context, profile), outcome])
    headers = [t("Vehicle"), t("Day"), t("What is unusual"), t("Status")]
    note = t("In the last {count} days. Their photos are adjusted before they are judged.", count=PROFILE_WINDOW_DAYS)
    return {
        "profiles-heading": Heading(t("Unusual cameras"), note),
        "profiles": tables.build_table(headers, rows, t("None was found.")),
    }
