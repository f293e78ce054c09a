"""From query parameters to a report's file, for the command, REST and subscriptions."""

from typing import Literal

from analysis.errors import SelectionError
from analysis.export import export_service
from analysis.presentation.context import PresentationContext
from analysis.query_params import SELECTION_PARAMS, QueryParams, get_last_value, parse_team_count, reject_unknown_params
from analysis.rate_repository import RateRepository
from analysis.reports.document import Briefing
from core.i18n.translator import TRANSLATORS, get_translator

ReportFormat = Literal["pdf", "xlsx"]
MEDIA_TYPES = {"pdf": "application/pdf", "xlsx": export_service.MEDIA_TYPES["xlsx"]}
REPORT_PARAMS = (*SELECTION_PARAMS, "teams", "lang")


def create_report_context(
    repository: RateRepository, query_params: QueryParams, default_language: str = "en"
) -> PresentationContext:
    """Raise SelectionError for an unknown parameter, and for an invalid `lang` or `teams`."""
    reject_unknown_params(query_params, REPORT_PARAMS)
    parse_team_count(query_params)
    language = get_last_value(query_params, "lang")
    if language and language.lower().replace("_", "-").partition("-")[0] not in TRANSLATORS:
        raise SelectionError("“{text}” is not a language. Choose en or pt-BR.", text=language)
    return PresentationContext(repository, query_params, get_translator(language or default_language))


def write_report(briefing: Briefing, file_format: str) -> bytes:
    """Return `briefing` in `file_format`, which is a key of MEDIA_TYPES. Each writer is slow to import."""
    if file_format == "pdf":
        from analysis.reports.pdf_writer import write_pdf

        return write_pdf(briefing)
    from analysis.reports.workbook_writer import write_workbook

    return write_workbook(briefing)
