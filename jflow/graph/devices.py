"""Device names such as `/job:worker/task:1/device:GPU:0`."""

from __future__ import annotations

import functools
from typing import Any

_FIELDS = ("job", "replica", "task", "device_type", "device_index")


class DeviceSpec:
    """A device name in parts, any of which may be left open."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        self.job = None if job is None else str(job)
        self.replica = None if replica is None else int(replica)
        self.task = None if task is None else int(task)
        self.device_type = device_type.upper() if device_type in ("cpu", "gpu") else device_type
        self.device_index = None if device_index is None else int(device_index)

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            key, *rest = part.split(":")
            if key in ("job", "replica", "task") and len(rest) == 1:
                fields[key] = rest[0]
                continue
            if key.upper() in ("CPU", "GPU") and len(rest) <= 1:
                rest = [key.upper(), *rest]
            elif key != "device" or len(rest) not in (1, 2):
                raise ValueError(f"Unknown attribute: '{key}' in the device name '{spec}'.")
            if "device_type" in fields:
                raise ValueError(f"The device name '{spec}' has more than one device type.")
            fields["device_type"] = rest[0]
            fields["device_index"] = None if rest[1:] in ([], ["*"]) else rest[1]
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(vars(self.from_string(spec)))
        return self

    def to_string(self) -> str:
        parts = [f"/{k}:{getattr(self, k)}" for k in _FIELDS[:3] if getattr(self, k) is not None]
        if self.device_type is not None:
            index = "*" if self.device_index is None else self.device_index
            parts.append(f"/device:{self.device_type}:{index}")
        return "".join(parts)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return DeviceSpec(**(vars(self) | kwargs))

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """Return this name with every part that `dev` sets replaced."""
        return self.replace(**{k: v for k, v in vars(dev).items() if v is not None})

    def merge_from(self, dev: DeviceSpec) -> None:
        vars(self).update(vars(self.make_merged_spec(dev)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())


def canonical_name(device: DeviceSpec | str | None) -> str:
    if isinstance(device, DeviceSpec):
        return device.to_string()
    return merge_names(device or "", "")


@functools.lru_cache(maxsize=1024)
def merge_names(outer: str, inner: str) -> str:
    """Fill the open parts of `inner` from `outer`."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()
