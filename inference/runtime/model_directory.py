"""A model directory: ONNX files and their manifest. A network that it does not list comes from the bundled one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.errors import InferenceError
from inference.runtime.manifest import (
    MANIFEST_FILE_NAME,
    Manifest,
    NetworkMetadata,
    Quantisation,
    read_manifest,
    write_manifest,
)
from inference.runtime.manifest_migration import LEGACY_MANIFEST, inspect_network

FIRST_STAGE_NETWORKS = {"scout": "detector", "glimpse": "classifier"}  # each with the network to which it defers
INT8_SUFFIX = ".bytes.onnx"


def get_int8_path(path: Path) -> Path:
    """Return the path of the int8 copy of the network at `path`. A CPU runs such a copy twice as fast."""
    return path.with_suffix(INT8_SUFFIX)


@dataclass(frozen=True)
class Network:
    path: Path
    metadata: NetworkMetadata

    @property
    def inference_path(self) -> Path:
        return get_int8_path(self.path) if self.metadata.quantisation is Quantisation.STATIC else self.path


class ModelDirectory:
    def __init__(self, path: Path) -> None:
        """Load the manifest of `path`. A directory without one is migrated: on disk if writable, else in memory."""
        if not any(path.glob("*.onnx")):
            raise InferenceError(f"{path} holds no models. Name a directory that `maskmap train` wrote.")
        self.path = path
        self.manifest = _load_manifest(path)

    @cached_property
    def _bundled_directory(self) -> ModelDirectory:
        return ModelDirectory(BUNDLED_MODEL_DIRECTORY)

    def _find_owner(self, name: str) -> ModelDirectory:
        return self if name in self.manifest.networks else self._bundled_directory

    def find_network(self, name: str) -> Network:
        """Return the network `name` of this directory, or else the bundled one."""
        owner = self._find_owner(name)
        if name not in owner.manifest.networks:
            raise InferenceError(
                f"{self.path} has no network {name}. Train it with `maskmap train --network {name}`, and pass --models."
            )
        path = owner.path / f"{name}.onnx"
        if not path.exists():
            raise InferenceError(f"{path} is listed in {MANIFEST_FILE_NAME}, but is missing. Restore the file.")
        return Network(path, owner.manifest.networks[name])

    def list_first_stage_names(self) -> list[str]:
        """Return the usable first-stage networks. A bundled one never runs ahead of this directory's own network."""
        return [
            name
            for name, second_stage_name in FIRST_STAGE_NETWORKS.items()
            if name in self._find_owner(second_stage_name).manifest.networks
        ]


def _load_manifest(directory: Path) -> Manifest:
    """Return the manifest of `directory`, updated for added ONNX files and for removed optional ones."""
    has_manifest = (directory / MANIFEST_FILE_NAME).exists()
    manifest = read_manifest(directory) if has_manifest else LEGACY_MANIFEST
    manifest = _remove_missing_optional_files(directory, manifest)
    inspected = {
        path.stem: inspect_network(path, has_int8_copy=get_int8_path(path).exists())
        for path in directory.glob("*.onnx")
        if path.stem not in manifest.networks and not path.name.endswith(INT8_SUFFIX)
    }
    if not inspected:
        return manifest
    # An invalid file stays listed, so that it fails when it is used instead of being replaced by a bundled one.
    networks = {name: metadata or _describe_invalid_file(directory, name) for name, metadata in inspected.items()}
    manifest = manifest.add_networks(networks).remove_calibration()  # it was fitted to other weights
    if not has_manifest and None not in inspected.values():
        with suppress(OSError):
            write_manifest(directory, manifest)
    return manifest


def _describe_invalid_file(directory: Path, name: str) -> NetworkMetadata:
    has_int8_copy = (directory / f"{name}{INT8_SUFFIX}").exists()
    return NetworkMetadata(quantisation=Quantisation.STATIC if has_int8_copy else Quantisation.NONE)


def _remove_missing_optional_files(directory: Path, manifest: Manifest) -> Manifest:
    """Return `manifest` without the first-stage networks and int8 copies that `directory` lacks."""
    networks = {}
    for name, metadata in manifest.networks.items():
        path = directory / f"{name}.onnx"
        if name in FIRST_STAGE_NETWORKS and not path.exists():
            continue
        lacks_int8_copy = metadata.quantisation is Quantisation.STATIC and not get_int8_path(path).exists()
        networks[name] = replace(metadata, quantisation=Quantisation.NONE) if lacks_int8_copy else metadata
    return replace(manifest, networks=networks)
