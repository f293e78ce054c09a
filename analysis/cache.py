"""A bounded cache for the results of an object's methods."""

import threading
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache


class ResultCache:
    """Unlike `functools.lru_cache` on a method, this holds no reference to its owner, which is freed at once."""

    def __init__(self, max_size: int) -> None:
        self._results: LRUCache[Hashable, Any] = LRUCache(max_size)
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result stored for `key`, or else call `compute`, which must not return None.

        If another thread is computing `key`, wait for its result.
        """
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            with self._lock:
                result: Result | None = self._results.get(key)
            if result is None:
                result = compute()
                with self._lock:
                    self._results[key] = result
        return result
