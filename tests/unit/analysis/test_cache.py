"""The result cache under concurrent calls."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from analysis.cache import ResultCache


def test_second_caller_waits_for_the_first_and_other_keys_do_not():
    cache, is_started, is_released = ResultCache(4), threading.Event(), threading.Event()

    def compute_slowly():
        is_started.set()
        assert is_released.wait(20)
        return "first"

    with ThreadPoolExecutor(2) as executor:
        first_future = executor.submit(cache.get_or_compute, "key", compute_slowly)
        assert is_started.wait(20)
        second_future = executor.submit(cache.get_or_compute, "key", lambda: "second")
        assert cache.get_or_compute("other key", lambda: "other") == "other"
        is_released.set()
    assert (first_future.result(), second_future.result()) == ("first", "first")


def test_failure_is_not_cached():
    cache = ResultCache(4)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0)
    assert cache.get_or_compute("key", lambda: 1) == 1
