"""The page registry. dashboard/components/navigation.py lists the pages that have a link."""

from dashboard.pages import (
    audit,
    briefing,
    campaigns,
    city_context,
    city_map,
    data_quality,
    line_detail,
    lines,
    methods,
    overview,
    reports,
    scorecard,
    teams,
)

PAGES = tuple(
    module.PAGE
    for module in (
        overview,
        city_map,
        lines,
        line_detail,
        scorecard,
        teams,
        campaigns,
        reports,
        briefing,
        city_context,
        audit,
        data_quality,
        methods,
    )
)
PAGES_BY_NAME = {page.name: page for page in PAGES}
