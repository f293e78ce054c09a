"""Find the photo paths that resolve outside their delivery."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from etl.delivery.image_reader import check_link_target

PATH_TRAVERSAL_PATTERN = r"^/|^[A-Za-z]:|(?:^|/)\.\.(?:/|$)"


def is_trusted_link(path: Path) -> bool:
    """Return True if `path`, at the top level of a delivery, is a symlink to a directory of the link's own owner.

    Such a directory is part of the delivery. So photos may be kept on another disk, but an uploader cannot point at
    another user's files.
    """
    return path.is_symlink() and path.is_dir() and path.lstat().st_uid == path.stat().st_uid


class PhotoPathValidator:
    """Validates the photo paths of one delivery, once `add_link` or `scan_links` has given it the symlinks."""

    def __init__(self, delivery_path: Path) -> None:
        self._delivery_path = delivery_path
        top_level_paths = list(delivery_path.iterdir()) if delivery_path.is_dir() else []
        self._broken_links = [path for path in top_level_paths if path.is_symlink() and not path.exists()]
        self._roots = [path.resolve() for path in (delivery_path, *filter(is_trusted_link, top_level_paths))]
        self._escaping_link_names: set[str] = set()

    def add_link(self, link: Path) -> None:
        if self._is_outside(link):
            self._escaping_link_names.add(link.name)

    def scan_links(self) -> None:
        """Walk the delivery, and add every symlink."""
        for root in self._roots:
            for link in _find_symlinks(root):
                self.add_link(link)

    def find_escaping_paths(self, photo_paths: pd.Series) -> pd.Series:
        """Return a mask of the `photo_paths` that are absolute, contain `..` or follow a symlink out of the roots."""
        for link in self._broken_links:
            for photo_path in photo_paths[photo_paths.str.startswith(f"{link.name}/")].head(1):
                check_link_target(self._delivery_path, photo_path)
        is_traversal = photo_paths.str.contains(PATH_TRAVERSAL_PATTERN)
        if not self._escaping_link_names:
            return is_traversal
        # Resolving a path is slow, so only those that contain such a link's name are resolved.
        candidates = (path for path in photo_paths.unique() if self._escaping_link_names.intersection(path.split("/")))
        escaping_paths = [path for path in candidates if self._is_outside(self._delivery_path / path)]
        return is_traversal | photo_paths.isin(escaping_paths)

    def _is_outside(self, path: Path) -> bool:
        real_path = Path(os.path.realpath(path))
        return not any(map(real_path.is_relative_to, self._roots))


def _find_symlinks(root: Path) -> Iterator[Path]:
    pending = [str(root)]  # a stack rather than recursion, since an upload may be nested arbitrarily deep
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:  # lost+found, for one, is unreadable
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry.path)
                elif entry.is_dir():
                    pending.append(entry.path)
