"""What the runner and the workers share: the broker connection and the message format."""

import re
import ssl
from contextlib import closing
from typing import Any

import redis
from celery import Celery, exceptions
from pydantic import TypeAdapter

from etl.errors import WorkerError
from etl.executors.tasks import ClassificationTask, Task
from inference.cascade.camera_profile import CameraProfile
from inference.predictions import EventPrediction
from inference.runtime.devices import Device

QUEUE_NAME = "maskmap"
TASK_NAME = "maskmap.judge"
TASK_ADAPTER: TypeAdapter[Task] = TypeAdapter(Task)
PREDICTIONS_ADAPTER = TypeAdapter(list[EventPrediction])
CAMERA_PROFILES_ADAPTER = TypeAdapter(list[CameraProfile])
BROKER_ERRORS = (redis.RedisError, exceptions.OperationalError)
INSPECTION_TIMEOUT_SECONDS = 2


def get_result_adapter(task: Task) -> TypeAdapter[list[Any]]:
    """Return the converter between JSON and the results of `task`."""
    return PREDICTIONS_ADAPTER if isinstance(task, ClassificationTask) else CAMERA_PROFILES_ADAPTER


def _normalize_broker_url(broker_url: str) -> str:
    url = re.sub(r"^valkey", "redis", broker_url)  # the protocol is the same, and Celery knows it by this name
    if not re.match(r"rediss?://|redis\+socket://", url):
        raise WorkerError("MASKMAP_BROKER_URL must have the form valkey://:password@host:6379/0.")
    return url


def create_celery_app(broker_url: str) -> Celery:
    url = _normalize_broker_url(broker_url)
    # Celery reads the part before a `+` as the backend's name, and passes it the rest as the URL.
    app = Celery("maskmap", broker=url, backend=url, set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE_NAME,
        result_expires=3600,
        worker_prefetch_multiplier=1,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if url.startswith("rediss"):  # by default, Celery does not verify the server's certificate
        app.conf.broker_use_ssl = app.conf.redis_backend_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


def list_workers(broker_url: str) -> dict[str, Device]:
    """Return the device of each worker that replies within INSPECTION_TIMEOUT_SECONDS, by its name, `id@host`."""
    with create_celery_app(broker_url) as app:
        try:
            app.connection_for_write().ensure_connection(max_retries=1).release()
            statistics = app.control.inspect(timeout=INSPECTION_TIMEOUT_SECONDS).stats() or {}
        except BROKER_ERRORS as error:
            raise WorkerError(f"Cannot reach the broker in MASKMAP_BROKER_URL: {error}") from error
    return {
        name: Device("cuda" if name.startswith("maskmap-cuda") else "cpu", values["pool"]["max-concurrency"])
        for name, values in statistics.items()
    }


def get_queue_length(broker_url: str) -> int | None:
    """Return the number of batches that wait for a worker, or None if the broker is unreachable."""
    url = _normalize_broker_url(broker_url).replace("redis+socket://", "unix://").replace("virtual_host=", "db=")
    timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), INSPECTION_TIMEOUT_SECONDS)
    try:
        with closing(redis.from_url(url, **timeouts)) as client:
            return int(client.llen(QUEUE_NAME))
    except redis.RedisError:
        return None
