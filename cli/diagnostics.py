"""The checks of `maskmap doctor`. Each returns a description of its result, or raises a user error.

Each imports its own dependencies, so that a container's health check stays fast.
"""

import shutil
import socket
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cli import dependencies
from core.errors import UsageError, describe_error
from core.settings import Settings
from inference.errors import InferenceError
from inference.runtime.devices import Device, choose_device, supports_gpu_decoding

MIN_FREE_BYTES = 5 * 10**9

type Check = Callable[[Settings], str]


def check_disk(settings: Settings) -> str:
    directory = settings.data_directory
    existing_ancestor = next(path for path in (directory, *directory.resolve().parents) if path.exists())
    free_bytes = shutil.disk_usage(existing_ancestor).free
    if free_bytes < MIN_FREE_BYTES:
        raise UsageError(f"only {free_bytes / 1e9:.1f} GB is free for {directory}.")
    return f"{free_bytes / 1e9:.0f} GB is free for {directory}."


def check_database(settings: Settings) -> str:
    from etl.city.city_loader import describe_city

    server_kind = "configured" if settings.database_url else "embedded"
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        return f"the {server_kind} server responds, with {describe_city(connection)}"


def check_retention(settings: Settings) -> str:
    from db.retention.wal import can_clear_wal
    from etl.maintenance.retention import find_overdue_data

    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        overdue_entries = find_overdue_data(connection, settings)
        is_wal_cleared = can_clear_wal(connection)
    if overdue_entries:
        counts_by_kind = Counter(entry.kind for entry in overdue_entries)
        summary = ", ".join(f"{kind} ({count})" for kind, count in counts_by_kind.items())
        raise UsageError(f"personal data is overdue for deletion: {summary}. Run `maskmap purge`.")
    wal_notice = "" if is_wal_cleared else " A purge cannot clear this server's WAL; see docs/retention.md."
    return f"no personal data is overdue for deletion.{wal_notice}"


def check_cpu_models(settings: Settings) -> str:
    from demo.photos import check_models
    from inference.runtime.model_registry import ModelRegistry

    check_models(ModelRegistry(settings.model_directory))
    model_id = dependencies.build_profile(None).compute_model_id(settings.model_directory)
    return f"{model_id} classifies the masked and the unmasked test portrait correctly."


def check_gpu(settings: Settings) -> str:
    try:
        process_count = choose_device("cuda").process_count
    except InferenceError as error:
        if settings.device == "cuda":
            raise
        return f"none, so inference runs on the CPU. {error}"
    from demo.photos import check_models
    from inference.runtime.cuda_session import create_gpu_registry

    decode_on_gpu = supports_gpu_decoding()
    try:
        check_models(create_gpu_registry(settings.model_directory, decode_on_gpu=decode_on_gpu))
    except Exception as error:  # the CUDA libraries have no common exception class
        raise InferenceError(describe_error(error)) from error
    decoder = "GPU" if decode_on_gpu else "CPU"
    return f"it classifies the test portraits correctly, with {process_count} processes. The {decoder} decodes photos."


def _describe_workers(devices_by_name: dict[str, Device]) -> str:
    descriptions = [f"{name} ({device.process_count})" for name, device in sorted(devices_by_name.items())]
    process_count = sum(device.process_count for device in devices_by_name.values())
    return f"{process_count} processes respond through the broker: {', '.join(descriptions)}."


def check_workers(settings: Settings) -> str:
    if settings.broker_url is None:
        return f"no broker is set, so inference uses {choose_device(settings.device).process_count} local processes."
    from etl.executors.broker import list_workers

    if workers := list_workers(settings.broker_url.get_secret_value()):
        return _describe_workers(workers)
    raise UsageError("the broker responds, but no worker does. Start one with `maskmap worker`.")


def check_local_worker(settings: Settings) -> str:
    from etl.executors.broker import list_workers

    if settings.broker_url is None:
        raise UsageError("MASKMAP_BROKER_URL is not set.")
    hostname = socket.gethostname()
    workers = list_workers(settings.broker_url.get_secret_value())
    if local_workers := {name: device for name, device in workers.items() if name.endswith(f"@{hostname}")}:
        return _describe_workers(local_workers)
    raise UsageError(f"no worker on {hostname} responds. Start one with `maskmap worker`.")


def check_delivery(delivery_path: Path, settings: Settings) -> str:
    from etl.delivery.dry_run import inspect_delivery

    with (
        dependencies.open_configured_database(settings) as engine,
        dependencies.create_executor(settings, None, dependencies.build_profile(None)) as executor,
    ):
        return inspect_delivery(engine, delivery_path, executor, dependencies.build_input_options(settings))


DEFAULT_CHECKS: dict[str, Check] = {
    "disk": check_disk,
    "database": check_database,
    "retention": check_retention,
    "models": check_cpu_models,
    "gpu": check_gpu,
    "workers": check_workers,
}
OPTIONAL_CHECKS: dict[str, Check] = {"local-worker": check_local_worker}  # run only with --only
