"""A thread holds one database connection at a time, so concurrent requests cannot deadlock the pool."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qs

import pytest
import sqlalchemy

from analysis.rate_repository import RateRepositoryProvider
from core.i18n.translator import get_translator
from dashboard.page_context import create_page_context
from dashboard.pages import PAGES
from db.access.users import User
from db.connection import POOL_SIZE
from db.repositories import policies
from tests.fixtures import factories
from tests.fixtures.factories import DAY

QUERY_STRINGS = {"line": "focus=0116", "map": "focus=Ribeira&show=change"}


@pytest.fixture
def engine(engine):
    """Three weeks with a campaign, and with a line that is missing in the last."""
    counts = []
    for age in range(21):
        for line in ["0116", "=1+1"][: 1 + (age >= 7)]:
            counts += [
                {"verdict": verdict, "n": 200, "day": DAY - timedelta(age), "line": line}
                for verdict in ("mask", "none")
            ]
    factories.store_counts(engine, counts)
    with engine.begin() as connection:
        policies.insert_policy(connection, policies.Policy("Posters", DAY - timedelta(10), None, ("0116",), ()))
    return engine


@pytest.mark.parametrize("role", ["analyst", "viewer"])
def test_no_thread_of_a_page_holds_two_connections(engine, role):
    count_by_thread, checked_out_counts = Counter(), []

    def count_connection(change):
        count_by_thread[threading.get_ident()] += change
        checked_out_counts.append(count_by_thread[threading.get_ident()])

    sqlalchemy.event.listen(engine, "checkout", lambda *_: count_connection(1))
    sqlalchemy.event.listen(engine, "checkin", lambda *_: count_connection(-1))
    for page in PAGES:
        query_params = parse_qs(QUERY_STRINGS.get(page.name, ""))
        provider = RateRepositoryProvider(engine, 10, 0.9)  # with empty caches
        page.render(create_page_context(provider, query_params, get_translator("en"), User("user", role)))
        assert max(checked_out_counts) == 1, page.name


def test_simultaneous_first_requests_share_one_repository(engine):
    thread_count = 4 * POOL_SIZE
    provider, barrier = RateRepositoryProvider(engine, 10), threading.Barrier(thread_count)

    def get_repository(_):
        barrier.wait()
        return provider.get_current()

    with ThreadPoolExecutor(thread_count) as executor:
        assert len(set(executor.map(get_repository, range(thread_count)))) == 1
