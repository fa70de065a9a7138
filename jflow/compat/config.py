"""`tf.config`: lists of devices, and tuning settings that XLA decides for itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.distributed import devices
from jflow.distributed.listing import list_local_devices
from jflow.platform import threads


class Device(NamedTuple):
    name: str
    device_type: str


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    found = [Device(device.name, device.device_type) for device in list_local_devices()]
    return [device for device in found if device_type in (None, device.device_type)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    if not devices.is_plain_machine():
        devices.allow_growth()  # Listing starts XLA, before `set_memory_growth` can be called.
    return [
        device._replace(name=device.name.replace("/device:", "/physical_device:"))
        for device in list_logical_devices(device_type)
    ]


def list_device_names() -> list[str]:
    return [f"/job:localhost/replica:0/task:0{device.name}" for device in list_local_devices()]


def _hint(value: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """Make the getter and setter of a setting that changes no result, and is only remembered."""

    def remember(enabled: Any) -> None:
        nonlocal value
        value = enabled

    return lambda: value, remember


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    _remember_inter_op_threads(num_threads)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    _remember_intra_op_threads(num_threads)
    if num_threads > 0:
        threads.limit(num_threads)


get_jit, set_jit = _hint(False)
get_soft_device_placement, set_soft_device_placement = _hint(False)
get_inter_op_parallelism_threads, _remember_inter_op_threads = _hint(0)
get_intra_op_parallelism_threads, _remember_intra_op_threads = _hint(0)
_memory_growth: dict[Device, bool] = {}


def get_memory_growth(device: Device) -> bool | None:
    return _memory_growth.get(device)


def set_memory_growth(device: Device, enable: bool) -> None:
    _memory_growth[device] = enable
