"""`tf.config`: lists of devices, and tuning settings that XLA decides for itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.distributed import devices, gpus
from jflow.distributed.listing import list_local_devices
from jflow.platform import threads


class Device(NamedTuple):
    name: str
    device_type: str


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    found = [Device(device.name, device.device_type) for device in list_local_devices()]
    return [device for device in found if device_type in (None, device.device_type)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    """A process that has one of its host's GPUs lists those of the others too."""
    if not devices.is_plain_machine():
        gpus.allow_growth()  # Listing starts XLA, before `set_memory_growth` can be called.
    names = devices.Devices().physical
    if _own_gpu() is not None:
        names = [name for name in names if name[0] != "GPU"]
        names += [("GPU", number) for number in range(gpus.place[1] if gpus.place else 0)]
    found = [Device(f"/physical_device:{kind}:{number}", kind) for kind, number in names]
    return [device for device in found if device_type in (None, device.device_type)]


def _own_gpu() -> int | None:
    is_shared = gpus.place is not None and gpus.place[1] > 1
    has_one = sum(kind == "GPU" for kind, _ in devices.Devices().physical) == 1
    return gpus.place[0] if gpus.place and is_shared and has_one else None


def get_visible_devices(device_type: str | None = None) -> list[Device]:
    found = list_physical_devices(device_type)
    if gpus.visible is None:
        return found
    own = _own_gpu()
    numbers = gpus.visible if own is None else [own] * len(gpus.visible)
    return [each for each in found if each.device_type != "GPU" or _number(each) in numbers]


def set_visible_devices(devices: Device | list[Device], device_type: str | None = None) -> None:
    """Leave later sessions only these of the GPUs. The CPU is always there."""
    devices = [devices] if isinstance(devices, Device) else devices
    for device in devices:
        if device not in list_physical_devices(device_type):
            raise ValueError(f"{device!r} is not in list_physical_devices({device_type!r}).")
    if device_type not in (None, "GPU"):
        return
    numbers = [_number(device) for device in devices if device.device_type == "GPU"]
    if numbers and (own := _own_gpu()) is not None:
        if numbers != [own]:
            raise ValueError(
                f"This process of the job has GPU {own}, and cannot take {numbers}. Choose with "
                "JAX_LOCAL_DEVICE_IDS or CUDA_VISIBLE_DEVICES."
            )
        numbers = [0]
    gpus.visible = numbers


def _number(device: Device) -> int:
    return int(device.name.rpartition(":")[2])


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
get_device_policy, _remember_device_policy = _hint("silent")
get_synchronous_execution, _remember_synchronous = _hint(True)
_optimizer_options: dict[str, bool | int] = {}
_memory_growth: dict[Device, bool] = {}


def get_memory_growth(device: Device) -> bool | None:
    return _memory_growth.get(device)


def set_memory_growth(device: Device, enable: bool) -> None:
    _memory_growth[device] = enable


def set_device_policy(device_policy: str | None) -> None:
    """Only remember the policy: jflow copies a value to wherever an op needs it."""
    if device_policy not in (None, "explicit", "silent", "silent_for_int32", "warn"):
        raise ValueError(
            f"device_policy must be explicit, silent, silent_for_int32 or warn: {device_policy!r}"
        )
    _remember_device_policy(device_policy or "silent")


def set_synchronous_execution(enable: bool | None) -> None:
    _remember_synchronous(enable is None or bool(enable))


def get_experimental_options() -> dict[str, bool | int]:
    return {"disable_model_pruning": False, "disable_meta_optimizer": False} | _optimizer_options


def set_experimental_options(options: dict[str, bool | int]) -> None:
    """Remember options for TensorFlow's graph optimizer, whose work jflow's own passes do."""
    if options.get("auto_mixed_precision"):
        raise NotImplementedError(
            "auto_mixed_precision cannot be set here. Use "
            "tf.train.experimental.enable_mixed_precision_graph_rewrite."
        )
    _optimizer_options.update(options)
