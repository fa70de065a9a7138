"""XLA's collectives among processes that each have one device in them, and arrays of their own."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jflow.backends.xla import x64
from jflow.backends.xla.coalescing import Coalescer
from jflow.distributed import gpus
from jflow.graph.context import Array

_RANKS = "ranks"

# In elements. Copying a smaller array into a shared buffer costs less than a collective of its own.
_MOST_FUSED = 1 << 18
_MOST_FUSIONS = 64


class Programs:
    def __init__(self) -> None:
        gpus.follow_environment()
        firsts = {device.process_index: device for device in reversed(jax.devices())}
        self._device, self._size = firsts[jax.process_index()], len(firsts)
        mesh = Mesh([firsts[index] for index in range(self._size)], (_RANKS,))
        self._split = NamedSharding(mesh, PartitionSpec(_RANKS))
        across = functools.partial(
            jax.shard_map, mesh=mesh, in_specs=self._split.spec, out_specs=PartitionSpec()
        )
        self._sum = jax.jit(across(lambda buffers: lax.psum(buffers, _RANKS)))
        self._gather = jax.jit(
            across(lambda buffers: lax.all_gather(buffers, _RANKS), check_vma=False)
        )
        self._fusion = functools.lru_cache(_MOST_FUSIONS)(_Fusion)

    def _run(
        self, program: Callable[..., list[jax.Array]], buffers: list[Array]
    ) -> list[jax.Array]:
        """Each buffer is this process's rows of an array that spans them all."""
        spanning = [
            jax.make_array_from_single_device_arrays(
                (self._size * len(own), *own.shape[1:]), self._split, [own]
            )
            for own in jax.device_put(buffers, self._device)
        ]
        return [whole.addressable_data(0) for whole in jax.block_until_ready(program(spanning))]

    def add(self, values: Sequence[Array]) -> list[Array]:
        """Sum each value over the processes. The sums stay on the device if any value is there."""
        small = [value for value in values if value.size <= _MOST_FUSED]
        large = [value for value in values if value.size > _MOST_FUSED]
        fusion = self._fusion(tuple((value.shape, value.dtype) for value in small))
        with x64.enabled():
            if is_on_device := any(isinstance(value, jax.Array) for value in values):
                buffers = fusion.join(jax.device_put(small, self._device))
            else:
                buffers = fusion.on_host.join(np, small)
            sums = self._run(self._sum, large + buffers)
            sums = sums if is_on_device else list(map(np.asarray, sums))
            pieces = iter((fusion if is_on_device else fusion.on_host).split(sums[len(large) :]))
        whole = iter(sums)
        return [next(pieces if value.size <= _MOST_FUSED else whole) for value in values]

    def spread(self, values: Sequence[Array], is_root: Sequence[bool]) -> list[Array]:
        """Give each value as its root has it. Adding zeros to bytes keeps every bit."""
        given = [
            _bytes(value) if is_own else np.zeros(value.nbytes, np.uint8)
            for value, is_own in zip(values, is_root)
        ]
        pairs = zip(values, self.add(given))
        return [found.view(value.dtype).reshape(value.shape).copy() for value, found in pairs]

    def join(self, values: Sequence[Array], rows: Sequence[Sequence[int]]) -> list[Array]:
        """Give each value with the rows of all processes, which have `rows` of it in turn."""
        widths = [math.prod(value.shape[1:]) * value.dtype.itemsize for value in values]
        ends = np.cumsum(np.array(rows) * np.array(widths)[:, None], axis=0)
        buffer = np.zeros(_rounded_up(int(ends.max())), np.uint8)
        own = np.concatenate(list(map(_bytes, values)))
        buffer[: len(own)] = own
        (gathered,) = self._run(self._gather, [buffer])
        pieces = zip(*(np.split(each, cuts) for each, cuts in zip(np.asarray(gathered), ends.T)))
        return [
            np.concatenate(parts).view(value.dtype).reshape(sum(counts), *value.shape[1:])
            for value, counts, parts in zip(values, rows, pieces)
        ]


class _Fusion:
    """Joins small arrays of these shapes and dtypes into one buffer for each dtype, and back."""

    def __init__(self, types: Sequence[tuple[tuple[int, ...], np.dtype]]) -> None:
        examples = [jax.ShapeDtypeStruct(*each) for each in types]
        self.on_host = Coalescer(examples, jax.ShapeDtypeStruct, _MOST_FUSED, fewest=1)
        self.join = jax.jit(functools.partial(self.on_host.join, jnp))
        self.split = jax.jit(self.on_host.split)


def _bytes(value: Array) -> np.ndarray:
    return np.asarray(value).ravel().view(np.uint8)


def _rounded_up(size: int) -> int:
    """Keep three binary digits, so that sizes which change share a few programs."""
    step = 1 << max(size.bit_length() - 3, 10)
    return size // step * step + step
