"""Device maps that say where every array lies, and move there whatever lies elsewhere."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from jflow.backends.cells import Cell
from jflow.backends.xla import x64
from jflow.backends.xla.device_map import DeviceMap, Owner
from jflow.graph.context import Array

# Collectives deadlock unless every device is given the programs of all sessions in one order.
_launching = threading.Lock()

# With 32 programs queued, XLA's CPU client blocks the threads that their collectives need. So
# every so many launches on a CPU mesh wait, which empties the queue.
_MOST_IN_FLIGHT = 8
_launches = itertools.count(1)


class Explicit(DeviceMap):
    """A subclass gives `sharding`.

    Attributes:
      size: how many devices a program runs on.
    """

    size = 1

    def __init__(self, platform: str) -> None:
        super().__init__()
        self.platform = platform

    def sharding(self, owner: Owner, shape: tuple[int, ...]) -> Sharding:
        raise NotImplementedError

    def put(self, owner: Owner, value: Array) -> Array:
        with x64.enabled():
            return _from_host(np.array(value), self.sharding(owner, value.shape))

    def describe(self, owner: Owner, value: Array | Cell) -> Any:
        def typed(leaf: Any) -> Any:
            sharding = self.sharding(owner, leaf.shape)
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map(typed, value)

    def caller(
        self, jitted: Callable[..., Any], executable: Any, owners: list[Owner]
    ) -> Callable[..., Any]:
        movers = [_Mover(functools.partial(self.sharding, owner)) for owner in owners]
        is_throttled = self.platform == "cpu" and self.size > 1

        def call(donated: list[Array], others: list[Array]) -> Any:
            given = [*donated, *others]
            moved = [mover(value) for mover, value in zip(movers, given)]
            if self.size > 1:  # One device can take its copy from a mesh at little cost.
                for owner, old, new in zip(owners, given, moved):
                    if new is not old and isinstance(owner, Cell):
                        owner.device = new
            with _launching:
                outcome = executable(moved[: len(donated)], moved[len(donated) :])
                if is_throttled and next(_launches) % _MOST_IN_FLIGHT == 0:
                    jax.block_until_ready(outcome)
            return outcome

        return call


class _Mover:
    """Brings one argument of a program to its devices, at little cost if it is there already."""

    def __init__(self, wanted: Callable[[tuple[int, ...]], Sharding]) -> None:
        self._wanted = functools.cache(wanted)
        self._accepted: Any = None

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return _from_host(np.asarray(value), self._wanted(value.shape))
        if not isinstance(value, jax.Array):
            return jax.tree.map(self._part_of_a_tensor_array, value)
        if value.sharding is not self._accepted:
            wanted = self._wanted(value.shape)
            if not value.sharding.is_equivalent_to(wanted, value.ndim):
                with _launching:
                    return jax.device_put(value, wanted)
            self._accepted = value.sharding
        return value

    def _part_of_a_tensor_array(self, leaf: Any) -> Array:
        return _Mover(self._wanted)(leaf if hasattr(leaf, "shape") else np.asarray(leaf))


def _from_host(value: np.ndarray, sharding: Sharding) -> Array:
    """Send each of this process's devices its own part. `device_put` would involve the others."""
    return jax.make_array_from_callback(value.shape, sharding, value.__getitem__, value.dtype)


class OneDevice(Explicit):
    def __init__(self, device: Any, name: str) -> None:
        super().__init__(device.platform)
        # JAX 0.12 deprecates the class in favour of this function.
        make = getattr(jax.sharding, "make_single_device_sharding", None)
        self._sharding = (make or jax.sharding.SingleDeviceSharding)(device)
        self._name = name

    def sharding(self, owner: Owner, shape: tuple[int, ...]) -> Sharding:
        return self._sharding

    def leave(self, owner: Owner | None, value: Array) -> Array:
        # A program with no arguments would otherwise run on the default device.
        return jax.lax.with_sharding_constraint(value, self._sharding)

    def notes(self, program: Any) -> list[str]:
        return [f"on {self._name}"]
