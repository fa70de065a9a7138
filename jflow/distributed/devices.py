"""The devices that a session may use, under TensorFlow's names.

A machine with one CPU device and no accelerator is recognised without importing JAX.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from typing import Any

from jflow.distributed import gpus
from jflow.graph import errors
from jflow.graph.devices import DeviceSpec
from jflow.platform import peers

COUNT_SWITCH = "JAX_NUM_CPU_DEVICES"

Name = tuple[str, int]
"""A device's type and index, such as `("GPU", 1)`."""

HOST = ("CPU", 0)

_logs_by_default = False


def set_log_device_placement(enabled: bool) -> None:
    """Say whether later sessions that are given no config print each op's device."""
    global _logs_by_default
    _logs_by_default = enabled


def get_log_device_placement() -> bool:
    return _logs_by_default


@functools.cache
def _has_plugin() -> bool:
    return any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


def is_plain_machine() -> bool:
    """Say whether JAX is sure to find one CPU device and nothing else."""
    if peers.job is not None:
        return False
    if _has_plugin() and os.environ.get("JAX_PLATFORMS") != "cpu":
        return False
    if os.environ.get(COUNT_SWITCH) or "device_count" in os.environ.get("XLA_FLAGS", ""):
        return False
    config = getattr(sys.modules.get("jax"), "config", None)
    return getattr(config, "jax_num_cpu_devices", 1) <= 1


class Devices:
    """What a ConfigProto leaves of this process's devices."""

    def __init__(self, config: Any = None) -> None:
        self.logs_placement = _logs_by_default if config is None else config.log_device_placement
        self._limits = {} if config is None else dict(config.device_count)
        self._visible = "" if config is None else config.gpu_options.visible_device_list
        if gpus.visible is not None and not self._visible:
            self._visible = ",".join(map(str, gpus.visible))
            self._limits.update({} if gpus.visible else {"GPU": 0})
        if config is not None and not is_plain_machine():
            gpus.set_options(config.gpu_options)

    @functools.cached_property
    def by_name(self) -> dict[Name, Any]:
        """JAX's device for each name, CPUs first. On a plain machine None stands for the one."""
        cpus, accelerators = self._find()
        count = self._limits.get("CPU") or len(cpus)
        found = {("CPU", index): cpus[index % len(cpus)] for index in range(count)}
        if accelerators:
            kind = _kind(accelerators[0])
            if kind == "GPU" and self._visible and not gpus.is_chosen:
                accelerators = _chosen(accelerators, self._visible)
            for index, device in enumerate(accelerators[: self._limits.get(kind)]):
                found[kind, index] = device
        return found

    @property
    def physical(self) -> list[Name]:
        """Every device that JAX has found, whatever the options leave of them."""
        cpus, accelerators = self._find()
        names = [("CPU", index) for index in range(len(cpus))]
        return names + [(_kind(device), index) for index, device in enumerate(accelerators)]

    def _find(self) -> tuple[list[Any], list[Any]]:
        if is_plain_machine():
            return [None], []
        gpus.follow_environment()
        import jax

        accelerators = [] if jax.default_backend() == "cpu" else jax.local_devices()
        try:
            return jax.local_devices(backend="cpu"), accelerators
        except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
            return accelerators[:1], accelerators

    @functools.cached_property
    def default(self) -> Name:
        """The first accelerator, or else the first CPU."""
        return next(reversed(self.by_name))[0], 0

    def for_mesh(self) -> list[Any]:
        """List the devices of the default kind, with those of every other process of the job."""
        import jax

        kind = self.default[0]
        is_own = gpus.place is not None and peers.job is None  # Horovod's ranks share no mesh.
        if kind == "CPU":
            return jax.local_devices(backend="cpu") if is_own else jax.devices("cpu")
        if jax.process_count() > 1 and not is_own:
            return jax.devices()
        return [device for name, device in self.by_name.items() if name[0] == kind]

    def resolve(self, text: str) -> tuple[Name | None, bool]:
        """Find the device that stands for a `tf.device` string, and say if it is the one named."""
        spec = _parsed(text)
        if spec.device_type in (None, "TPU_REPLICATED_CORE"):
            return None, True
        kind, index = spec.device_type.upper(), spec.device_index or 0
        if (kind, index) in self.by_name:
            return (kind, index), True
        kind = kind if (kind, 0) in self.by_name else self.default[0]
        return (kind, index % sum(name[0] == kind for name in self.by_name)), False


_parsed = functools.lru_cache(maxsize=1024)(DeviceSpec.from_string)


def _kind(accelerator: Any) -> str:
    return "TPU" if accelerator.platform == "tpu" else "GPU"


def short_name(name: Name) -> str:
    return "/device:{}:{}".format(*name)


def full_name(name: Name) -> str:
    return "/job:localhost/replica:0/task:0" + short_name(name)


def _chosen(found: list[Any], listed: str) -> list[Any]:
    numbers = gpus.numbers("visible_device_list", listed)
    if max(numbers) >= len(found):
        raise errors.invalid(
            f"visible_device_list is '{listed}', but there are {len(found)} GPUs. List numbers "
            f"from 0 to {len(found) - 1}, with commas between."
        )
    return [found[number] for number in numbers]
