from analysis.rate_repository import RateRepositoryProvider
from dashboard.cache_warmer import CacheWarmer
from db.repositories import city
from tests.fixtures import factories


def test_caches_are_warmed_once_for_each_publish(engine):
    factories.store_counts(engine, [{"verdict": "mask"}])
    requests = []
    warmer = CacheWarmer(RateRepositoryProvider(engine, 1), requests.append, process_count=2)
    warmer.warm_up_after_publish()
    warmer.warm_up_after_publish()
    assert sorted(request.user.role for request in requests) == ["analyst", "analyst", "viewer", "viewer"]

    with engine.begin() as connection:
        city.invalidate_cache(connection)
    warmer.warm_up_after_publish()
    assert len(requests) == 8
