from itertools import count

from dashboard.page_renderer import RenderRequest
from dashboard.render_prefetcher import RenderPrefetcher
from db.access.users import User

REQUEST = RenderRequest("overview", {"period": ["7"]}, "en", User("a", "analyst"))


def test_prefetched_result_is_returned_once():
    call_numbers = count(1)
    prefetcher = RenderPrefetcher(lambda _: next(call_numbers))
    prefetcher.prefetch_page(REQUEST)
    assert [prefetcher.render_page(REQUEST), prefetcher.render_page(REQUEST)] == [1, 2]


def test_prefetched_result_is_not_returned_for_another_request():
    prefetcher = RenderPrefetcher(lambda request: request)
    prefetcher.prefetch_page(REQUEST)
    for change in ({"user": User("a", "viewer")}, {"query_params": {}}, {"language_tag": "pt-BR"}):
        assert prefetcher.render_page(REQUEST._replace(**change)) == REQUEST._replace(**change)
