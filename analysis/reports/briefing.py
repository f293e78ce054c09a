"""What a briefing says, and in what order. This is its only definition."""

from dataclasses import replace

from analysis.presentation import caveats, formatters, summary_text
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import get_change, get_single_row
from analysis.presentation.metrics import build_metrics
from analysis.query_params import parse_selection
from analysis.reports import figure_sections, table_sections
from analysis.reports.columns import build_rate_sheet_columns
from analysis.reports.document import Briefing, Section, SheetColumn
from core.selection import Selection

FIGURE_NAMES = ("map", "trend", "hours")
TABLE_NAMES = ("scorecard", "regions", "lines", "stops", "teams")


def build_briefing(context: PresentationContext) -> Briefing:
    """Return the briefing on `context.selection`. If that has no passengers, the briefing says only so."""
    t = context.translator
    if context.city_metadata.latest_day is None:
        selection = parse_selection(context.query_params, context.city_metadata)
        return _build_frame(context, selection, f"{t('There are no figures yet')}.")
    if not get_single_row(context.get_rates()).events:
        return _build_frame(context, context.selection, f"{t('No passengers in this selection')}.")
    baseline, week = summary_text.get_latest_weeks(context)
    missing_lines = " ".join(caveats.describe_missing_lines(context, week))
    return replace(
        _build_frame(context, context.selection, " ".join(summary_text.build_summary_sentences(context))),
        warnings=[missing_lines] if caveats.has_notable_gap(context, week) else [],
        metrics=build_metrics(context, baseline, week),
        metric_columns=_build_metric_columns(context, baseline, week),
        sections=_build_sections(context),
    )


def _format_subject(context: PresentationContext, selection: Selection) -> str:
    t = context.translator
    lines = selection.named_lines
    if len(lines) == 1:
        lines = (formatters.format_line_name(context, lines[0]),)
    names = [*selection.operators, *selection.groups, *lines, *selection.districts, *selection.named_regions]
    return formatters.format_name_list(names) or t("Whole city")


def _build_frame(context: PresentationContext, selection: Selection, summary: str) -> Briefing:
    """Return a briefing without figures."""
    t = context.translator
    metadata = context.city_metadata
    noise_notice = ""
    if context.rate_repository.is_perturbed:
        noise_notice = t("Counts include a little random noise, so that no passenger can be singled out.")
    has_data = metadata.latest_day is not None
    stem_parts = ["maskmap", "simulated" if metadata.city.simulated else "", "report", str(selection.end_date or "")]
    return Briefing(
        language=t.tag,
        label=t("Briefing"),
        title=t("Mask wearing on buses: {subject}", subject=_format_subject(context, selection)),
        scope=formatters.format_selection(context, selection) if has_data else "",
        simulation_notice=caveats.describe_simulation(context),
        summary=summary,
        footnotes=[caveats.describe_rate_definition(context), caveats.describe_last_update(context)],
        noise_notice=noise_notice,
        file_stem="-".join(filter(None, stem_parts)),
    )


def _build_metric_columns(context: PresentationContext, baseline: Selection, week: Selection) -> list[SheetColumn]:
    t = context.translator
    row = get_single_row(context.rate_repository.get_changes(baseline, week))
    change = get_change(row)
    return [
        SheetColumn(t("Period"), [formatters.format_period(context, week)]),
        *build_rate_sheet_columns(context, [row]),
        SheetColumn(t("Worn wrongly"), [row.incorrect_share], "percent"),
        SheetColumn(t("No mask"), [row.none_share], "percent"),
        SheetColumn(t("Earlier period"), [formatters.format_period(context, baseline)]),
        SheetColumn(t("Earlier rate"), [row.corrected_before], "percent"),
        SheetColumn(t("Change, in points"), [100 * change.value], "points"),
        SheetColumn(t("95% interval: low"), [100 * change.low], "points"),
        SheetColumn(t("95% interval: high"), [100 * change.high], "points"),
    ]


def _build_sections(context: PresentationContext) -> dict[str, Section]:
    """Return the sections that apply, in the order of FIGURE_NAMES and TABLE_NAMES."""
    selection = context.selection
    sections = {
        "map": figure_sections.build_map_section(context),
        "trend": figure_sections.build_trend_section(context),
        "hours": figure_sections.build_hourly_section(context),
    }
    if context.rate_repository.target is not None:
        sections["scorecard"] = table_sections.build_scorecard_section(context)
    if len(selection.regions) != 1:
        sections["regions"] = table_sections.build_ranking_section(context, "region")
    if len(selection.lines) != 1:
        sections["lines"] = table_sections.build_ranking_section(context, "line")
    sections["stops"] = table_sections.build_ranking_section(context, "stop")
    sections["teams"] = table_sections.build_team_section(context)
    return sections
