"""`tf.device`: running each op on the device that it names.

One XLA program cannot span devices that do different work, so a segment is cut into one for each
device at each depth. Those of one depth, such as towers, run side by side.
"""

from __future__ import annotations

import collections
import functools
import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.backends.xla.device_map import DeviceMap
from jflow.distributed import dry_run
from jflow.distributed.devices import HOST, Devices, Name, full_name, short_name
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.ir.blocks import Node
from jflow.ir.evaluator import Environment
from jflow.ir.op import Op
from jflow.ir.primitives import READ
from jflow.ir.values import Value
from jflow.runtime.execution import Execution
from jflow.runtime.parts import Part
from jflow.runtime.placement import Placement
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    import jax


class PinnedPlacement(Placement):
    """The placement of a session without a mesh."""

    def __init__(self, devices: Devices) -> None:
        super().__init__()
        self._devices = devices
        self._has_warned = False
        self._logged: set[Operation] = set()
        self._sites: weakref.WeakKeyDictionary[Op, Name] = weakref.WeakKeyDictionary()

    @functools.cached_property
    def has_accelerator(self) -> bool:  # type: ignore[override]
        return self._devices.default != HOST

    def prepare(self, plan: Plan) -> None:
        self.uploads_ahead = self.has_accelerator
        ops = [*(node.op.source for node in plan.block.nodes), *(c.op for c in plan.block.reads)]
        pins = {op: name for op in ops if op.device and (name := self._resolve(op))}
        sites = self._assign(plan, pins) if pins or self._devices.logs_placement else {}
        if self._devices.logs_placement:
            self._log(sites)
        real = self._devices.by_name
        if any(real[name] is not real[self._devices.default] for name in pins.values()):
            plan.parts = [new for part in plan.parts for new in _cut(part, sites)]
            self._sites.update({node.op: site for node, site in sites.items()})

    def is_urgent(self, segment: Segment, inputs: Sequence[Array]) -> bool:
        is_spread = segment.nodes[0].op in self._sites
        is_waiting = (is_spread or self.has_accelerator) and not segment.is_input_pipeline
        return is_waiting and dry_run.is_heavy(segment, inputs)

    def device_map(self, segment: Segment, inputs: Sequence[Array]) -> DeviceMap:
        default = HOST if segment.is_input_pipeline else self._devices.default
        name = self._sites.get(segment.nodes[0].op, default)
        if (device := self._devices.by_name[name]) is None:
            return self._default
        import jax

        from jflow.distributed.device_maps import OneDevice

        # A nested plan has no sites of its own, but may be handed values from any device.
        if device is jax.local_devices()[0] and not self._sites:
            return self._default
        return OneDevice(device, short_name(name))

    def device_of(self, op: Operation) -> jax.Device | None:
        return self._devices.by_name[self._resolve(op) or self._devices.default]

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

    def _assign(self, plan: Plan, pins: dict[Operation, Name]) -> dict[Node, Name]:
        """Give each node a device. One that names none follows its first input that has one, but
        leaves an accelerator for the CPU only to measure a value or to take rows of it."""
        default, on_host = self._devices.default, plan.planner.support.host
        sites: dict[Node, Name] = {}
        holders: dict[Value, Name | None] = {}
        for node in plan.block.nodes:
            op = node.op
            site = pins.get(op.source)
            if node in on_host:
                site = None
            elif op.writes or op.counters:
                # State stays where it is, whichever plan changes it.
                homes = {pins.get(cell.op, default) for cell in op.writes or op.counters}
                site = homes.pop() if len(homes) == 1 else default
            elif site is None or op.definition.shape_only:
                held = filter(None, map(holders.get, node.inputs + node.captures))
                is_table = op.definition.gathers and holders.get(node.inputs[0])
                if not (op.definition.shape_only or is_table):
                    held = filter(lambda name: name[0] == default[0], held)
                site = next(held, site)
            holders.update(dict.fromkeys(node.outputs, site))
            sites[node] = HOST if node in on_host else site or default
        return sites

    def _log(self, sites: dict[Node, Name]) -> None:
        if not self._logged:
            print("Device mapping:")
            for name, device in self._devices.by_name.items():
                print(f"{full_name(name)} -> {getattr(device, 'device_kind', 'cpu')}")
        for node, name in sites.items():
            if (op := node.op.source) not in self._logged:
                self._logged.add(op)
                print(f"{op.name}: ({op.type}): {full_name(name)}")


def _cut(part: Part, sites: dict[Node, Name]) -> list[Part]:
    """Divide a segment among its devices, and leave in `sites` where each read takes place."""
    if not isinstance(part, Segment):
        return [part]
    producers = part.block.producers
    for node in part.nodes:
        makers = (producers[value] for value in node.inputs + node.captures if value in producers)
        sites.update((read, sites[node]) for read in makers if read.op.definition is READ)
    working = [node for node in part.nodes if node.op.size or node.op.reads]
    if len({sites[node] for node in working}) == 1:
        sites.update(dict.fromkeys(part.nodes, sites[working[0]]))
        return [part]
    levels: dict[int, dict[Name, list[Node]]] = collections.defaultdict(dict)
    for node, depth in _depths(part, sites).items():
        levels[depth].setdefault(sites[node], []).append(node)
    parts: list[Part] = []
    needed, planner = set(part.live), part.planner
    for _, groups in sorted(levels.items(), reverse=True):
        # None may drop a value that another of its level has yet to take.
        taken = ({v for n in group for v in n.inputs + n.captures} for group in groups.values())
        users = collections.Counter(value for values in taken for value in values)
        live = needed.union(value for value, count in users.items() if count > 1)
        members = [
            m for group in groups.values() for m in planner.chain([(planner.part, group)], live)
        ]
        needed.update(value for member in members for value in member.parameters)
        parts += [SideBySide(members)] if len(members) > 1 else members
    return parts[::-1]


def _depths(part: Part, sites: dict[Node, Name]) -> dict[Node, int]:
    """Count the crossings between devices that lie behind each node."""
    predecessors = part.block.predecessors
    depths: dict[Node, int] = {}
    for node in part.nodes:
        earlier = (depths[each] + (sites[each] != sites[node]) for each in predecessors[node])
        depths[node] = max(earlier, default=0)
    # A read waits for its user, since a value that leaves a segment is a copy of the variable.
    latest: dict[Node, int] = {}
    for node in reversed(part.nodes):
        depths[node] = latest.get(node, depths[node])
        for read in predecessors[node]:
            if read.op.definition is READ:
                depth = depths[node] - (sites[read] != sites[node])
                latest[read] = min(latest.get(read, depth), depth)
    return depths


class SideBySide(Part):
    """Segments for different devices, none of which needs another."""

    def __init__(self, members: list[Part]) -> None:
        import concurrent.futures  # This takes as long as importing the rest of the runtime.

        self.members = members
        self.nodes = tuple(node for member in members for node in member.nodes)
        self._threads = concurrent.futures.ThreadPoolExecutor(len(members) - 1, "jflow-device")

    def run(self, cx: Execution, env: Environment) -> None:
        first, *others = self.members
        running = [self._threads.submit(_run, member, cx, env) for member in others]
        try:
            first.run(cx, env)
        finally:
            failures = [future.exception() for future in running]
        for failure in filter(None, failures):
            raise failure


@np.errstate(all="ignore")
def _run(part: Part, cx: Execution, env: Environment) -> None:
    part.run(cx, env)
