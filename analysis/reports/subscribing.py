"""Validate and store a subscription to the weekly report."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from urllib.parse import urlencode

from analysis.query_params import QueryParams, get_last_value, parse_selection, to_query_params
from analysis.rate_repository import RateRepository
from analysis.reports.report_service import create_report_context
from core.errors import UsageError
from db.repositories import subscriptions

MAX_ADDRESS_LENGTH = 254  # RFC 5321
ADDRESS_PATTERN = re.compile(r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.ASCII)


def parse_address(text: str) -> str:
    address = text.strip()
    # A header would decode `=?...?=` into another address.
    if len(address) > MAX_ADDRESS_LENGTH or not ADDRESS_PATTERN.fullmatch(address) or "=?" in address:
        raise UsageError(f"ADDRESS {text[:MAX_ADDRESS_LENGTH]!r} must be one email address, such as name@example.org.")
    return address


def add_subscriptions(
    repository: RateRepository,
    address: str,
    weekdays: Sequence[int],
    query_params: QueryParams,
    file_format: str,
    today: date,
) -> list[int]:
    """Subscribe `address` on each of the ISO `weekdays`, starting `today`. Return the subscriptions' ids."""
    address = parse_address(address)
    query = _normalize_query(repository, query_params)
    first_days = [today + timedelta(days=(weekday - today.isoweekday()) % 7) for weekday in weekdays]
    with repository.engine.begin() as connection:
        return [subscriptions.add_subscription(connection, address, query, file_format, day) for day in first_days]


def _normalize_query(repository: RateRepository, query_params: QueryParams) -> str:
    """Return `query_params` without dates, and with the city's spelling of each name."""
    context = create_report_context(repository, query_params)
    selection = parse_selection(query_params, repository.city_metadata)
    normalized_params = to_query_params(replace(selection, start_date=None, end_date=None))
    for name in ("period", "teams"):
        if value := get_last_value(query_params, name):
            normalized_params[name] = [value]
    return urlencode(normalized_params | {"lang": [context.translator.tag]}, doseq=True)
