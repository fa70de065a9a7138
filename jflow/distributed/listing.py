"""TensorFlow's ways of asking which devices there are."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.distributed.devices import Devices, Name, full_name, short_name
from jflow.formats import protos

# TensorFlow reports this for any CPU, and holds it to no limit.
_CPU_MEMORY = 256 << 20


class SessionDevice(NamedTuple):
    name: str
    device_type: str
    memory_limit_bytes: int
    incarnation: int = 0


def memory_limit(device: Any) -> int | None:
    """Give the bytes that XLA may use on an accelerator."""
    return ((device and device.memory_stats()) or {}).get("bytes_limit")


def session_devices(config: Any) -> list[SessionDevice]:
    return [
        SessionDevice(full_name(name), name[0], memory_limit(device) or _CPU_MEMORY)
        for name, device in Devices(config).by_name.items()
    ]


def list_local_devices(session_config: Any = None) -> list[Any]:
    """List this process's devices as DeviceAttributes messages, without needing a session."""
    return [
        protos.DeviceAttributes(
            name=short_name(name),
            device_type=name[0],
            memory_limit=memory_limit(device) or _CPU_MEMORY,
            physical_device_desc=_description(name, device),
        )
        for name, device in Devices(session_config).by_name.items()
    ]


def _description(name: Name, device: Any) -> str:
    if name[0] == "CPU":
        return ""
    text = f"device: {name[1]}, name: {device.device_kind}"
    capability = getattr(device, "compute_capability", None)
    return f"{text}, compute capability: {capability}" if capability else text


def _gpus() -> list[Any]:
    return [device for name, device in Devices().by_name.items() if name[0] == "GPU"]


def _is_cuda(device: Any) -> bool:
    return "cuda" in device.client.platform_version.lower()


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Say whether JAX has a GPU; the least compute capability is a `(major, minor)` pair."""
    least = tuple(min_cuda_compute_capability or ())
    return any(
        tuple(map(int, gpu.compute_capability.split("."))) >= least
        if _is_cuda(gpu)
        else not cuda_only
        for gpu in _gpus()
    )


def gpu_names() -> list[str]:
    return [full_name(name) for name in Devices().by_name if name[0] == "GPU"]


def gpu_device_name() -> str:
    return short_name(("GPU", 0)) if _gpus() else ""


def is_built_with_cuda() -> bool:
    """Say whether JAX can use a CUDA device here."""
    return is_gpu_available(cuda_only=True)


def is_built_with_gpu_support() -> bool:
    return is_gpu_available()


def is_built_with_rocm() -> bool:
    return not all(map(_is_cuda, _gpus()))
