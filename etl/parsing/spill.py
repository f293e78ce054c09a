"""Keep intermediate values out of memory, in temporary files.

The values are personal data. Each file is readable only by its owner and has no name, so the kernel frees it when the
process exits, even after SIGKILL.
"""

import heapq
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import batched, chain
from typing import Any

from core.errors import MaskmapError

MAX_BUFFERED_BYTES = 4_000_000  # a smaller file stays in memory
SORT_RUN_LENGTH = 200_000  # strings that are sorted in memory
SORT_BLOCK_LENGTH = 1_000  # strings of each run that are in memory during the merge


class SpillError(MaskmapError):
    """A temporary file cannot be written."""


class SpillFile:
    """An append-only file of pickled values. It is closed when the last reference to it is dropped."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BUFFERED_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write_value(self, value: object) -> int:
        """Append `value`, and return its offset."""
        try:
            offset = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file)
            self._file.flush()
        except OSError as error:
            raise SpillError(
                f"Cannot write a temporary file in {tempfile.tempdir}: {error.strerror}. "
                "Free some space there, or set TMPDIR to another directory."
            ) from error
        return offset

    def read_value(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)


class SpillList[Item]:
    """An append-only list that holds a single item in memory, and several in a SpillFile. Do not modify its items."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = SpillFile()
        self._offsets: list[int] = []
        self._unwritten_items: list[Item] = []  # the first item, until there is a second
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        self._unwritten_items.append(item)
        if len(self) > 1:
            self._offsets += map(self._file.write_value, self._unwritten_items)
            self._unwritten_items.clear()

    def __len__(self) -> int:
        return len(self._offsets) + len(self._unwritten_items)

    def __getitem__(self, index: int) -> Item:
        item: Item = self._file.read_value(self._offsets[index]) if self._offsets else self._unwritten_items[index]
        return item

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))


def sort_externally(strings: Iterable[str]) -> Iterator[str]:
    """Sort `strings` with an external merge sort."""
    file = SpillFile()
    runs = []
    for batch in batched(strings, SORT_RUN_LENGTH, strict=False):
        blocks = batched(sorted(batch), SORT_BLOCK_LENGTH, strict=False)
        runs.append(list(map(file.write_value, blocks)))
    return heapq.merge(*(chain.from_iterable(map(file.read_value, offsets)) for offsets in runs))
