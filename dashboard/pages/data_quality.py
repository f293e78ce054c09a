"""The Data page: cameras, runs, each day's event counts, and the revision log."""

import math
from pathlib import Path
from typing import Any

from dash import html
from sqlalchemy import Connection

from analysis.presentation import formatters
from analysis.presentation.estimates import Row, list_rows
from core.i18n.translator import gettext_noop
from dashboard.components import cards, grids, notices, tables
from dashboard.components.cards import Heading
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext
from dashboard.pages import camera_exclusion_form, camera_tables
from db.aggregates import revisions
from db.aggregates.revisions import RevisionReason
from db.repositories import runs

MAX_LISTED_MISSING_DAYS = 12
MAX_LISTED_REVISIONS = 100
EVENT_COUNT_LABELS = {
    "read": gettext_noop("Read"),
    "duplicate": gettext_noop("Duplicate"),
    "excluded": gettext_noop("Excluded"),
    "unreadable": gettext_noop("Unreadable"),
    "no_face": gettext_noop("No face"),
    "judged": gettext_noop("Judged"),
    "unplaced": gettext_noop("Unplaced"),
}
DAY_FLAG_LABELS = {
    "provisional": gettext_noop("Provisional"),
    "incomplete": formatters.QUALITY_FLAG_LABELS["incomplete"],
    "low_coverage": formatters.QUALITY_FLAG_LABELS["low_coverage"],
}
RUN_STATUS_LABELS = {
    "done": gettext_noop("Done"),
    "running": gettext_noop("Running"),
    "failed": gettext_noop("Failed"),
    "interrupted": gettext_noop("Interrupted"),
    "retracted": gettext_noop("Retracted"),
}
REVISION_REASON_LABELS = {
    RevisionReason.DELIVERY: gettext_noop("Late data"),
    RevisionReason.RECLASSIFICATION: gettext_noop("Judged again"),
    RevisionReason.REPLACEMENT: gettext_noop("Day replaced"),
    RevisionReason.RETRACTION: gettext_noop("Delivery retracted"),
    RevisionReason.RETRACTION_UNDONE: gettext_noop("Retraction undone"),
    RevisionReason.EXCLUSION: gettext_noop("Camera excluded"),
    RevisionReason.EXCLUSION_UNDONE: gettext_noop("Exclusion undone"),
    RevisionReason.ERASURE: gettext_noop("Passenger's data erased"),
    RevisionReason.CITY_UPDATE: gettext_noop("Lines or regions updated"),
}


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    day_columns = [
        grids.build_formatted_column("day", t("Day"), type=None, minWidth=190),
        *(grids.build_formatted_column(name, t(label), minWidth=105) for name, label in EVENT_COUNT_LABELS.items()),
        grids.build_formatted_column("coverage", t("Coverage"), minWidth=100),
        {"field": "note", "headerName": t("Note"), "flex": 2, "minWidth": 180} | grids.WRAPPED_TEXT,
    ]
    return [
        html.Div(id="data-warnings", className="warnings span-12"),
        cards.build_table_card("cameras", column_span=6),
        cards.build_table_card("exclusions", camera_exclusion_form.build_form(context), column_span=6),
        cards.build_table_card("profiles", column_span=6),
        cards.build_table_card("runs", column_span=6),
        cards.build_card("days", grids.build_grid(context, "days", day_columns, 440)),
        cards.build_table_card("revisions"),
    ]


def _build_day_row(context: PageContext, row: Row) -> dict[str, Any]:
    t = context.translator
    grid_row = {"day": str(row.day), "day_text": t.format_date(row.day, "yMMMEd")}
    for column in (*EVENT_COUNT_LABELS, "coverage"):
        value = getattr(row, column)
        format_value = t.format_percent if column == "coverage" else t.format_number
        grid_row[column] = value
        grid_row[f"{column}_text"] = "" if math.isnan(value) else format_value(value)
    notes = (
        [t("Missing")] if row.missing else [t(label) for flag, label in DAY_FLAG_LABELS.items() if getattr(row, flag)]
    )
    return grid_row | {"note": "; ".join(notes)}


def _describe_missing_days(context: PageContext, days: list[Row]) -> list[Any]:
    t = context.translator
    missing_days = [t.format_date(row.day, "MMMd") for row in days if row.missing]
    if not missing_days:
        return []
    # A month's abbreviation may end in a full stop of its own.
    day_list = formatters.format_name_list(missing_days, MAX_LISTED_MISSING_DAYS).removesuffix(".")
    advice = t("Ask the operator for each day's delivery. Put it in the inbox, or run:")
    return [html.P([t("Missing days: {days}.", days=day_list), " ", advice, " ", html.Code("maskmap run DELIVERY")])]


def _render_days(context: PageContext) -> CallbackOutputs:
    t = context.translator
    days = list_rows(context.city_metadata.daily_event_counts[::-1].reset_index(names="day"))
    warnings = _describe_missing_days(context, days)
    notes = [
        t("Late uploads and corrections can still change a provisional day."),
        t("Unplaced events lie in no region, and still count for the city."),
    ]
    if not days:
        notes = [t("Nothing has been counted yet.")]
    elif not warnings:
        notes.insert(0, t("No day is missing from {period}.", period=t.format_date_range(days[-1].day, days[0].day)))
    if context.city_metadata.latest_day:
        warnings += notices.build_missing_lines_notice(context, context.city_selection)
    return {
        "data-warnings": warnings,
        "days-heading": Heading(t("Where each day's events went"), " ".join(notes), data_url="/api/days"),
        "days": [_build_day_row(context, row) for row in days],
    }


def _render_runs(context: PageContext, connection: Connection) -> CallbackOutputs:
    t = context.translator
    rows = []
    for run in list_rows(runs.fetch_recent_runs(connection)):
        outcome = ""
        if run.status == "failed":
            outcome = run.error
        elif run.status == "done":
            outcome = t.format_number(run.events)
        start_time = t.format_datetime(run.started_at, context.city_metadata.city.timezone)
        rows.append([start_time, Path(run.folder).name, t(RUN_STATUS_LABELS[run.status]), outcome])
    headers = [t("Started"), t("Delivery"), t("Status"), t("Events")]
    return {
        "runs-heading": Heading(t("Runs"), t("The latest first."), data_url="/api/runs"),
        "runs": tables.build_table(headers, rows, t("Nothing has been run yet.")),
    }


def _render_revisions(context: PageContext, connection: Connection) -> CallbackOutputs:
    t = context.translator

    def format_rate(rate: float) -> str:
        return formatters.MISSING_VALUE if math.isnan(rate) else t.format_percent(rate, 2)

    rows = [
        [
            f"{row.revision} · {t.format_datetime(row.created_at, context.city_metadata.city.timezone)}",
            t.format_date(row.day),
            [t(REVISION_REASON_LABELS[row.reason]), html.Div(row.detail, className="muted")],
            row.actor,
            f"{t.format_number(row.judged_before)} → {t.format_number(row.judged_after)}",
            f"{format_rate(row.rate_before)} → {format_rate(row.rate_after)}",
        ]
        for row in list_rows(revisions.fetch_revisions(connection, MAX_LISTED_REVISIONS, first_loads=False))
    ]
    headers = [t("Revision"), t("Day"), t("Reason"), t("By"), t("Judged"), t("Rate before correction")]
    note = t("Changes to days that had already been published, for the whole city. The latest first.")
    return {
        "revisions-heading": Heading(t("Revisions"), note, data_url="/api/revisions"),
        "revisions": tables.build_table(headers, rows, t("No revision has been recorded.")),
    }


def render_page(context: PageContext) -> CallbackOutputs:
    outputs = camera_tables.render_failing_cameras(context) | _render_days(context)
    with context.rate_repository.engine.connect() as connection:
        outputs |= camera_tables.render_exclusions(context, connection)
        outputs |= camera_tables.render_unusual_profiles(context, connection)
        outputs |= _render_runs(context, connection)
        outputs |= _render_revisions(context, connection)
    return outputs


PAGE = Page(
    name="data",
    path="/data",
    title=gettext_noop("Data"),
    build_layout=build_layout,
    render=render_page,
    callback_outputs=declare_outputs(
        children=["data-warnings", "exclusion-status"],
        table_card=["cameras", "exclusions", "profiles", "runs", "revisions"],
        grid_card=["days"],
        disabled=["exclusion-timer"],
    ),
    required_role="analyst",
    uses_selection=False,
    register_callbacks=camera_exclusion_form.register_callbacks,
)
