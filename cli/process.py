"""Process-wide configuration: logging and signal handling."""

import logging
import signal
import sys

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
TIMESTAMP_FORMAT = "%Y-%m-%dT%H:%M:%S%z"


def configure_logging() -> None:
    """Log to stderr with a timestamp and a level: from INFO for maskmap, and from WARNING for its web server."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(LOG_FORMAT, TIMESTAMP_FORMAT))
    levels = {"maskmap": logging.INFO, "uvicorn": logging.WARNING, "apscheduler": logging.ERROR}
    for name, level in levels.items():
        logger = logging.getLogger(name)
        logger.addHandler(handler)
        logger.setLevel(level)
        logger.propagate = False


def exit_on_sigterm(exit_code: int) -> None:
    """Make SIGTERM raise SystemExit, so that cleanup runs. A service passes 0, since SIGTERM is its normal stop."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(exit_code))
