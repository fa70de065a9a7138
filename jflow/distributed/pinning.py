"""`tf.device`: running each op on the device that it names.

One XLA program cannot span devices that do different work, so a segment is cut into one for each
device at each depth. Those of one depth, such as towers, run side by side.
"""

from __future__ import annotations

import collections
import concurrent.futures
import warnings
import weakref
from typing import Any

import numpy as np

from jflow.distributed import urgency
from jflow.distributed.devices import Devices, Name, full_name, short_name
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.runtime.placement import Layout, Placement
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Frame, Part, Segment
from jflow.runtime.steps import Read, Step

_HOST = ("CPU", 0)


class PinnedPlacement(Placement):
    """The placement of a session without a mesh."""

    def __init__(self, devices: Devices) -> None:
        super().__init__()
        self._devices = devices
        self._has_warned = False
        self._logged: set[Operation] = set()
        self._sites: weakref.WeakKeyDictionary[Step, Name] = weakref.WeakKeyDictionary()

    def prepare(self, plan: Plan) -> None:
        ops = [step.op for step in plan.steps]
        ops += [cell.op for step in plan.steps for cell in step.reads]
        pins = {op: name for op in ops if op.device and (name := self._resolve(op))}
        sites = self._assign(plan.steps, pins) if pins or self._devices.logs_placement else {}
        if self._devices.logs_placement:
            self._log(sites)
        real = self._devices.by_name
        if any(real[name] is not real[self._devices.default] for name in pins.values()):
            plan.parts = [new for part in plan.parts for new in _cut(part, sites)]
            self._sites.update(sites)

    def is_urgent(self, segment: Segment, values: list[Array]) -> bool:
        is_spread = segment.steps[0] in self._sites
        is_waiting = is_spread or self._devices.default != _HOST
        return is_waiting and urgency.is_heavy(segment, values)

    def layout(self, segment: Segment, values: list[Array]) -> Layout:
        name = self._sites.get(segment.steps[0], self._devices.default)
        if (device := self._devices.by_name[name]) is None:
            return self._default
        import jax

        from jflow.distributed.layouts import OneDevice

        # A nested plan has no sites of its own, but may be handed values from any device.
        if device is jax.local_devices()[0] and not self._sites:
            return self._default
        return OneDevice(device, short_name(name))

    def _resolve(self, op: Operation) -> Name | None:
        name, exists = self._devices.resolve(op.device)
        if name and not exists and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"There is no device {op.device}, so jflow runs '{op.name}' on {short_name(name)}. "
                "Other ops that name an absent device move too.",
                RuntimeWarning,
                stacklevel=1,
            )
        return name

    def _assign(self, steps: list[Step], pins: dict[Operation, Name]) -> dict[Step, Name]:
        """Give each step a device. One that names none follows its first input that has one."""
        default = self._devices.default
        sites: dict[Step, Name] = {}
        holders: dict[int, Name | None] = {}
        for step in steps:
            site = pins.get(step.op)
            if step.host:
                site = None
            elif step.writes or step.counters:
                # State stays where it is, whichever plan changes it.
                homes = {pins.get(cell.op, default) for cell in step.writes or step.counters}
                site = homes.pop() if len(homes) == 1 else default
            elif site is None or step.shape_only:
                site = next(filter(None, map(holders.get, step.inputs)), site)
            holders.update(dict.fromkeys(step.outputs, site))
            sites[step] = _HOST if step.host else site or default
        return sites

    def _log(self, sites: dict[Step, Name]) -> None:
        if not self._logged:
            print("Device mapping:")
            for name, device in self._devices.by_name.items():
                print(f"{full_name(name)} -> {getattr(device, 'device_kind', 'cpu')}")
        for step, name in sites.items():
            if step.op not in self._logged:
                self._logged.add(step.op)
                print(f"{step.op.name}: ({step.op.type}): {full_name(name)}")


def _cut(part: Part, sites: dict[Step, Name]) -> list[Part]:
    """Divide a segment among its devices, and leave in `sites` where each read takes place."""
    if not isinstance(part, Segment):
        return [part]
    steps = part.with_markers
    for step in steps:
        if not isinstance(step, Read):
            sites.update((read, sites[step]) for read in step.after if _is_read_by(read, step))
    if len({sites[step] for step in part.steps}) == 1:
        return [part]
    levels: dict[int, dict[Name, list[Step]]] = collections.defaultdict(dict)
    for step, depth in _depths(steps, sites).items():
        levels[depth].setdefault(sites[step], []).append(step)
    parts: list[Part] = []
    needed = set(part.live)
    for _, groups in sorted(levels.items(), reverse=True):
        # None may drop a slot that another of its level has yet to take.
        shared = collections.Counter(
            slot for group in groups.values() for slot in {s for x in group for s in x.inputs}
        )
        live = needed.union(slot for slot, users in shared.items() if users > 1)
        members = [_part(part.frame, group, live) for group in groups.values()]
        members = [member for member in members if member.steps]
        needed.update(slot for member in members for slot in (*member.inputs, *member.constants))
        parts += [SideBySide(members)] if len(members) > 1 else members
    return parts[::-1]


def _part(frame: Frame, steps: list[Step], live: set[int]) -> Part:
    return (Segment if any(step.size for step in steps) else Part)(frame, steps, live)


def _is_read_by(read: Step, step: Step) -> bool:
    return isinstance(read, Read) and read.outputs[0] in step.inputs


def _depths(steps: list[Step], sites: dict[Step, Name]) -> dict[Step, int]:
    """Count the crossings between devices that lie behind each step."""
    depths: dict[Step, int] = {}
    for step in steps:
        earlier = (depths[s] + (sites[s] != sites[step]) for s in step.after if s in depths)
        depths[step] = max(earlier, default=0)
    # A read waits for its user, since a value that leaves a segment is a copy of the variable.
    latest: dict[Step, int] = {}
    for step in reversed(steps):
        depths[step] = latest.get(step, depths[step])
        for read in step.after:
            if isinstance(read, Read):
                depth = depths[step] - (sites[read] != sites[step])
                latest[read] = min(latest.get(read, depth), depth)
    return depths


class SideBySide(Part):
    """Segments for different devices, none of which needs another."""

    def __init__(self, members: list[Part]) -> None:
        self.members = members
        self.steps = [step for member in members for step in member.steps]
        self._threads = concurrent.futures.ThreadPoolExecutor(len(members) - 1, "jflow-device")

    def run(self, cx: Any, values: list[Array]) -> None:
        first, *others = self.members
        running = [self._threads.submit(_run, member, cx, values) for member in others]
        try:
            first.run(cx, values)
        finally:
            concurrent.futures.wait(running)
        for future in running:
            future.result()


@np.errstate(all="ignore")
def _run(part: Part, cx: Any, values: list[Array]) -> None:
    part.run(cx, values)
