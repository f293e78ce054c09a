"""Install and update PostgreSQL and PostGIS from conda-forge, in the user's cache directory."""

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from db.errors import DatabaseError

DEFAULT_MAJOR_VERSION = "18"  # for a new cluster

log = logging.getLogger("maskmap")


def install_postgres(cluster_directory: Path, *, update: bool = False) -> Path:
    """Return the directory of the programs that can open `cluster_directory`: those of its own major version."""
    version_path = cluster_directory / "PG_VERSION"
    major_version = version_path.read_text().strip() if version_path.exists() else DEFAULT_MAJOR_VERSION
    if not major_version.isdecimal():
        raise DatabaseError(f"{version_path} is corrupt: it must contain PostgreSQL's major version, such as 18.")
    packages = (f"postgresql {major_version}.*", "postgis 3.*")
    return ensure_installed(f"postgresql-{major_version}", packages, update=update)


def _get_cache_directory() -> Path:
    # For root, the server runs as another user, who cannot read root's home directory.
    return Path("/var/cache/maskmap") if os.geteuid() == 0 else platformdirs.user_cache_path("maskmap")


def ensure_installed(name: str, packages: Sequence[str], *, update: bool = False) -> Path:
    """Return the `bin` directory of the environment `name`, installing `packages` in it if they are missing.

    With `update`, replace the installed packages with the newest that match.
    """
    cache_directory = _get_cache_directory()
    prefix = cache_directory / name
    completion_marker = prefix / ".complete"
    if update or not completion_marker.exists():
        previous_umask = os.umask(0o022)
        try:
            with FileLock(cache_directory / "install.lock"):
                if update or not completion_marker.exists():
                    _install_packages(packages, prefix, cache_directory / "downloads", completion_marker)
        finally:
            os.umask(previous_umask)
    return prefix / "bin"


def _install_packages(packages: Sequence[str], prefix: Path, download_directory: Path, completion_marker: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=download_directory / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # Removed only after solving, so that an update without a network leaves the installation usable.
        completion_marker.unlink(missing_ok=True)
        await rattler.install(records, prefix, cache_dir=download_directory, show_progress=False)
        completion_marker.touch()

    log.info("Installing %s in %s.", " and ".join(packages), prefix)
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's exceptions have no common base class
        raise DatabaseError(
            f"Cannot install {prefix.name} from conda-forge: {error}\n"
            "Check the network, or set MASKMAP_DATABASE_URL to a PostGIS server."
        ) from error
