"""The briefing's tables: the scorecard, the lowest rates, and where to send campaign teams."""

from analysis.presentation import colours, formatters, scorecard_text, team_text
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import list_rows, rank_lowest_first
from analysis.query_params import parse_team_count
from analysis.reports.columns import build_name_column, build_rate_columns, build_rate_sheet_columns, to_sheet_column
from analysis.reports.document import Column, Section, SheetColumn
from analysis.scorecard import choose_default_grouping
from analysis.team_allocation import allocate_teams
from core.i18n.translator import gettext_noop

RANKING_ROW_COUNT = 5
MAX_SCORECARD_ROW_COUNT = 20  # of operators or groups; a scorecard of lines has RANKING_ROW_COUNT
STANDING_COLOURS = {"below": colours.VERDICT_COLOURS["none"], "above": colours.VERDICT_COLOURS["mask"]}
# For each grouping: the section's title and its worksheet's name.
RANKING_TITLES = {
    "region": (gettext_noop("Regions that most need attention"), gettext_noop("Regions")),
    "line": (gettext_noop("Lines that most need attention"), gettext_noop("Lines")),
    "stop": (gettext_noop("Stops that most need attention"), gettext_noop("Stops")),
}


def build_ranking_section(context: PresentationContext, grouping: str) -> Section:
    t = context.translator
    ranking = rank_lowest_first(context.get_rates(grouping), grouping).dropna(subset="corrected")[:RANKING_ROW_COUNT]
    rows = list_rows(ranking)
    names = build_name_column(context, rows, grouping)
    ranking_values = SheetColumn(t("Rate + margin"), [row.ranking_value for row in rows], "percent")
    ranking_texts = Column(ranking_values.header, [t.format_percent(row.ranking_value) for row in rows])
    title, sheet_name = RANKING_TITLES[grouping]
    return Section(
        title=t(title),
        note=formatters.describe_ranking(context),
        sheet_name=t(sheet_name),
        sheet_columns=[to_sheet_column(names), *build_rate_sheet_columns(context, rows), ranking_values],
        rows=ranking,
        columns=[names, *build_rate_columns(context, rows), ranking_texts],
        grouping=grouping,
        empty_message=t("None has enough passengers in this selection."),
    )


def build_scorecard_section(context: PresentationContext) -> Section:
    t = context.translator
    grouping = choose_default_grouping(context.city_metadata)
    scorecard = context.rate_repository.get_scorecard(context.selection, grouping)
    sentences = [
        f"{formatters.format_period(context)}.",
        scorecard_text.describe_scorecard(context, scorecard, grouping),
    ]
    row_count = RANKING_ROW_COUNT if grouping == "line" else MAX_SCORECARD_ROW_COUNT
    if len(scorecard) > row_count:
        sentences.append(t("The lowest {count} are shown.", count=row_count))
    scorecard = scorecard[:row_count]
    rows = list_rows(scorecard)
    names = build_name_column(context, rows, grouping)
    results = Column(
        t("Result"),
        [t(scorecard_text.STANDING_LABELS[row.standing]) for row in rows],
        is_numeric=False,
        colours=[STANDING_COLOURS.get(row.standing, colours.NO_DATA_COLOUR) for row in rows],
    )
    days_below = Column(t("Days significantly below"), [scorecard_text.format_days_below(context, row) for row in rows])
    return Section(
        title=t("Scorecard"),
        note=" ".join(sentences),
        sheet_name=t("Scorecard"),
        sheet_columns=[
            to_sheet_column(names),
            to_sheet_column(results),
            SheetColumn(days_below.header, [row.days_below for row in rows], "count"),
            SheetColumn(t("Days with a rate"), [row.days for row in rows], "count"),
            *build_rate_sheet_columns(context, rows),
        ],
        rows=scorecard,
        columns=[names, results, *build_rate_columns(context, rows), days_below],
        grouping=grouping,
        empty_message=t("None has enough passengers in this selection."),
    )


def build_team_section(context: PresentationContext) -> Section:
    t = context.translator
    requested_count = parse_team_count(context.query_params)
    plan = allocate_teams(context.rate_repository, context.selection, requested_count)
    rows = list_rows(plan)
    text_columns = [
        build_name_column(context, rows, "stop"),
        Column(t("Hour"), [t.format_hour_range(row.hour, row.hour) for row in rows], is_numeric=False),
        Column(t("Message"), [t(team_text.CAMPAIGN_MESSAGES[row.message]) for row in rows], is_numeric=False),
    ]
    reach = {t("No mask, a day"): plan["reach_none"], t("Worn wrongly, a day"): plan["reach_incorrect"]}
    headline, method = team_text.describe_plan(context, plan, requested_count)
    return Section(
        title=t("Where to go"),
        note=f"{headline}. {method}".rstrip(),
        sheet_name=t("Where to go"),
        sheet_columns=[
            SheetColumn(t("Team"), plan["team"].tolist(), "count"),
            *map(to_sheet_column, text_columns),
            *(SheetColumn(header, values.tolist(), "decimal") for header, values in reach.items()),
            *build_rate_sheet_columns(context, rows),
        ],
        rows=plan,
        columns=[
            *text_columns,
            *(Column(header, [t.format_number(value, 1) for value in values]) for header, values in reach.items()),
        ],
        grouping="stop",
        empty_message=t("No stop has enough passengers in this selection."),
    )
