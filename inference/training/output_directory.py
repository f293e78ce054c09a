"""Build a new model directory in a staging area, so that it appears complete or not at all."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from inference.errors import InferenceError
from inference.profiles import QUALITY_FILTER_NAMES
from inference.runtime.manifest import MANIFEST_FILE_NAME, NetworkMetadata, read_manifest, write_manifest
from inference.runtime.model_directory import ModelDirectory

NETWORKS_OUTSIDE_CASCADE = ("hand", "verifier", "masknet", *QUALITY_FILTER_NAMES)
REQUIRED_FILE_NAMES = ("classifier.onnx", "detector.onnx")


@contextmanager
def stage_model_directory(base_directory: Path, output_directory: Path) -> Iterator[Path]:
    """Yield a staged copy of `base_directory`, and publish it as `output_directory` only if the block succeeds."""
    manifest = ModelDirectory(base_directory).manifest
    output_directory = output_directory.resolve()
    # An existing directory may be a mount point, so files can only be renamed within it.
    staging_parent = output_directory if output_directory.exists() else output_directory.parent
    staging_directory = staging_parent / f".{output_directory.name}.partial"
    staging_directory.mkdir(parents=True, exist_ok=True)
    with _lock_directory(staging_directory, output_directory):
        try:
            for path in staging_directory.iterdir():  # left by a process that was killed
                path.unlink()
            for path in base_directory.glob("*.onnx"):
                shutil.copyfile(path, staging_directory / path.name)
            write_manifest(staging_directory, manifest)
            yield staging_directory
            _publish_directory(staging_directory, output_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def record_network(model_directory: Path, name: str, metadata: NetworkMetadata) -> None:
    """Enter the newly trained network `name` in the manifest, and remove a calibration that it invalidates."""
    manifest = read_manifest(model_directory).add_networks({name: metadata})
    if name not in NETWORKS_OUTSIDE_CASCADE:
        manifest = manifest.remove_calibration()
    write_manifest(model_directory, manifest)


@contextmanager
def _lock_directory(staging_directory: Path, output_directory: Path) -> Iterator[None]:
    descriptor = os.open(staging_directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InferenceError(f"Another process is training into {output_directory}. Change --out.") from error
        except OSError:
            pass  # NFS cannot lock a directory
        yield
    finally:
        os.close(descriptor)


def _publish_directory(staging_directory: Path, output_directory: Path) -> None:
    paths = list(staging_directory.iterdir())
    for path in paths:
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    if staging_directory.parent != output_directory:
        staging_directory.rename(output_directory)
        return
    # The manifest goes first and the files that every profile needs go last, so that a partial move cannot be loaded.
    for path in sorted(paths, key=lambda path: (path.name != MANIFEST_FILE_NAME, path.name in REQUIRED_FILE_NAMES)):
        path.rename(output_directory / path.name)
