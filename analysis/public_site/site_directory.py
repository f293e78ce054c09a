"""Replace an edition in a directory that may also hold other people's files.

A manifest records the SHA-256 of every file that was written. Only a file that still has a recorded hash is ever
replaced or deleted.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from core.errors import UsageError

MANIFEST_NAME = ".maskmap-site.json"
STAGING_NAME = ".maskmap-site.part"

type Manifest = dict[str, list[str]]  # by relative path; a file has two hashes while an update is in progress


@dataclass(frozen=True)
class SiteUpdate:
    written_count: int
    removed_count: int


def update_site(directory: Path, files: Mapping[str, bytes]) -> SiteUpdate:
    """Make `files` the site in `directory`. On any error, the previous edition is left as it was."""
    directory.mkdir(parents=True, exist_ok=True)
    directory = directory.resolve()
    with _lock_directory(directory):
        manifest = _read_manifest(directory)
        new_hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        current_hashes = {name: _hash_file(directory, name) for name in (*manifest, *files)}
        owned_names = {name for name, hashes in manifest.items() if current_hashes[name] in hashes}
        changed_names = [name for name in files if current_hashes[name] != new_hashes[name]]
        if conflicts := [
            name for name in changed_names if name not in owned_names and current_hashes[name] is not None
        ]:
            raise UsageError(
                f"{directory / conflicts[0]} was not written by maskmap, or has been edited since, so nothing was "
                f"published. Move it, or choose another directory. Conflicting files: {len(conflicts):,}."
            )
        stale_names = sorted(owned_names - files.keys())
        new_manifest = {name: [digest] for name, digest in new_hashes.items()}
        if new_manifest == manifest and not changed_names:
            return SiteUpdate(0, 0)

        with _create_staging_directory(directory) as staging:
            for index, name in enumerate(changed_names):
                _write_file(staging / f"new-{index}", files[name])
            for index, name in enumerate(changed_names):
                if name in owned_names:
                    shutil.copy2(directory / name, staging / f"old-{index}")
            # With both editions in the manifest, the next update repairs one that was killed halfway.
            both_editions = {name: [str(current_hashes[name])] for name in owned_names}
            both_editions |= {name: [*both_editions.get(name, []), digest] for name, digest in new_hashes.items()}
            _write_file(staging / "both-editions", json.dumps(both_editions).encode())
            _write_file(staging / "manifest", json.dumps(new_manifest).encode())
            (staging / "both-editions").replace(directory / MANIFEST_NAME)
            _install_files(directory, staging, changed_names)
            for name in stale_names:
                (directory / name).unlink()
            (staging / "manifest").replace(directory / MANIFEST_NAME)
    return SiteUpdate(len(changed_names), len(stale_names))


def _install_files(directory: Path, staging: Path, names: list[str]) -> None:
    """Rename each staged file to its target. If any rename fails, restore the previous files."""
    try:
        for index, name in enumerate(names):
            (directory / name).parent.mkdir(exist_ok=True)
            (staging / f"new-{index}").replace(directory / name)
    except BaseException:
        for index, name in enumerate(names):
            if (staging / f"new-{index}").exists():
                break
            if (previous_path := staging / f"old-{index}").exists():
                previous_path.replace(directory / name)
            else:
                (directory / name).unlink()
        raise


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Serialise the command and the scheduler, without leaving a lock file in the site."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory on the site's file system, where a rename is atomic."""
    staging = directory / STAGING_NAME
    shutil.rmtree(staging, ignore_errors=True)  # left by a killed update
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST_NAME
    if not path.exists():
        return {}
    try:
        return {name: list(hashes) for name, hashes in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged, so nothing was published. Publish to an empty directory.") from error


def _hash_file(directory: Path, name: str) -> str | None:
    """Return None if `name` does not exist, and "" unless it is a plain file that is reached without a link."""
    path = directory / name
    if path.resolve() != path or not path.is_relative_to(directory) or path.parent.is_file():
        return ""
    if not path.exists():
        return None
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def _write_file(path: Path, content: bytes) -> None:
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())  # or a power cut after the rename could leave an empty file
