"""Serve the table behind each chart. The page is rendered again, so the download cannot differ from the chart."""

from fastapi import APIRouter, HTTPException, Request, Response

from analysis.export import writers
from analysis.export.export_service import MEDIA_TYPES, blank_withheld_denominators
from analysis.query_params import get_last_value
from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import get_translator
from dashboard.api.response_models import describe_file
from dashboard.components.cards import Heading
from dashboard.page_context import create_page_context
from dashboard.page_renderer import has_content
from dashboard.pages import PAGES_BY_NAME


def create_chart_data_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()

    @router.get("/charts/{page_name}/{card_name}.csv", name="chart_data", **describe_file(MEDIA_TYPES["csv"]))
    def download_chart_data(request: Request, page_name: str, card_name: str) -> Response:
        """The table that a card of a page draws. It takes the page's own query parameters."""
        page = PAGES_BY_NAME.get(page_name)
        if page is None or not request.user.has_role(page.required_role):
            raise HTTPException(404, f"No page named {page_name!r} is available to this user.")
        query_params = {name: request.query_params.getlist(name) for name in request.query_params}
        t = get_translator(get_last_value(query_params, "lang"))
        context = create_page_context(provider, query_params, t, request.user)
        heading = None
        if context.city_metadata.latest_day and has_content(context, page):
            heading = page.render(context).get(f"{card_name}-heading")
        if not isinstance(heading, Heading) or heading.table is None:
            raise HTTPException(404, f"Page {page_name!r} draws no table {card_name!r} for these parameters.")

        table = blank_withheld_denominators(heading.table, blank_events=context.rate_repository.is_perturbed)
        table = table.assign(**context.rate_repository.simulation_marker)
        prefix = "maskmap-simulated" if context.city_metadata.city.simulated else "maskmap"
        headers = {"Content-Disposition": f'attachment; filename="{prefix}-{card_name}.csv"'}
        content = b"".join(writers.serialize_csv([table], t.tag))
        return Response(content, media_type=MEDIA_TYPES["csv"], headers=headers)

    return router
