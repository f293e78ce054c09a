"""Record which alerts are pending and which were sent, in files, so that this works without the database."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock


@dataclass(frozen=True)
class Alert:
    key: str  # an alert with this key is sent once
    subject: str
    text: str


class Outbox:
    """A JSON file for each pending alert, and an empty file for each sent key, which fits even on a full disk.

    What cannot be written is kept in memory: a broken disk must not stop the alert about it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._pending: dict[str, Alert] = {}
        self._sent_keys: set[str] = set()

    def create_directory(self) -> None:
        with suppress(OSError):
            self.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.directory.mkdir(exist_ok=True)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Exclude other processes, so that each alert is sent by only one."""
        with ExitStack() as stack:
            self.create_directory()
            with suppress(OSError):
                stack.enter_context(FileLock(self.directory / "lock"))
            yield

    def add_alert(self, alert: Alert) -> None:
        path = self._get_path(alert.key, ".json")
        try:
            if not path.exists():
                path.with_suffix(".part").write_text(json.dumps(asdict(alert)))
                path.with_suffix(".part").replace(path)
        except OSError:
            self._pending[alert.key] = alert

    def get_pending(self) -> list[Alert]:
        """Return the pending alerts, oldest first."""
        stored = {}
        with suppress(OSError):
            for path in sorted(self.directory.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
                with suppress(ValueError):  # left empty by a power cut
                    alert = Alert(**json.loads(path.read_text()))
                    stored[alert.key] = alert
        return list((stored | self._pending).values())

    def remove_alert(self, alert: Alert) -> None:
        self._pending.pop(alert.key, None)
        with suppress(OSError):
            self._get_path(alert.key, ".json").unlink()

    def is_sent(self, key: str) -> bool:
        return key in self._sent_keys or self._get_path(key, ".sent").exists()

    def mark_sent(self, key: str) -> None:
        self._sent_keys.add(key)
        with suppress(OSError):
            self._get_path(key, ".sent").touch()

    def _get_path(self, key: str, suffix: str) -> Path:
        digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
        return self.directory / f"{digest}{suffix}"
