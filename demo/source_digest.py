"""Detect whether the demo must be simulated again."""

import hashlib
from pathlib import Path


def compute_source_digest(*sources: Path | str | None) -> str:
    """Return a digest of the demo's options `sources`, and of the modification times of the files that they name."""
    paths = [source for source in sources if isinstance(source, Path)]
    modification_times = [file.stat().st_mtime_ns for path in paths for file in (path, *sorted(path.rglob("*")))]
    return hashlib.sha256(repr((sources, modification_times)).encode()).hexdigest()
