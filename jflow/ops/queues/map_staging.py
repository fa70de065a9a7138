"""`MapStagingArea`: a staging area whose elements have keys, and may come and go in parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, kept
from jflow.graph.conversion import convert_to_tensor
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues.components import as_list
from jflow.ops.queues.kernels import stateful_kernel
from jflow.ops.queues.staging import Area, Contents, wait_for_room

Indices = Sequence[int] | Sequence[str] | None
Element = list[Tensor] | dict[str, Tensor]


class MapStagingArea(Area):
    """Holds elements under int64 keys. With `ordered`, a get without a key takes the lowest."""

    def __init__(
        self,
        dtypes: DType | Sequence[DType],
        shapes: Sequence[TensorShape | Sequence[int]] | None = None,
        names: Sequence[str] | None = None,
        shared_name: str | None = None,
        ordered: bool = False,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        super().__init__(dtypes, shapes, names, shared_name, capacity, memory_limit)
        self._kind = "OrderedMap" if ordered else "Map"

    def put(
        self,
        key: TensorLike,
        vals: Sequence[TensorLike] | dict[str, TensorLike],
        indices: Sequence[int] | None = None,
        name: str | None = None,
    ) -> Operation:
        """Store all the components of an element, or those that `indices` or a dictionary names."""
        if isinstance(vals, dict) != bool(self._names):
            raise ValueError(f"'{self.name}' takes a dictionary if, and only if, it has names.")
        if not isinstance(vals, dict) and indices is None:
            raise ValueError(f"'{self.name}' needs the indices of the components in a list.")
        positions = self._positions(list(vals) if isinstance(vals, dict) else indices)
        values = list(vals.values()) if isinstance(vals, dict) else as_list(vals)
        if len(values) != len(positions):
            raise ValueError(f"There are {len(positions)} indices but {len(values)} values.")
        with name_scope(name, f"{self.name}_put", values) as scope:
            tensors = {
                at: convert_to_tensor(value, self._dtypes[at], f"component_{at}")
                for at, value in zip(positions, values)
            }
            for at, tensor in tensors.items():
                tensor.shape.assert_is_compatible_with(self._shapes[at])
            order = sorted(tensors) if self._names else positions
            parts = [tensors[at] for at in order]
            return self._build(f"{self._kind}Stage", key, order, parts, name=scope)

    def peek(self, key: TensorLike, indices: Indices = None, name: str | None = None) -> Element:
        """Wait for the element under `key`, and give its components without removing them."""
        return self._read("Peek", key, indices, name or f"{self.name}_pop")[1]

    def get(
        self, key: TensorLike | None = None, indices: Indices = None, name: str | None = None
    ) -> tuple[TensorLike, Element]:
        """Wait for the element under `key`, or for any, and take its key and components."""
        verb = "UnstageNoKey" if key is None else "Unstage"
        return self._read(verb, key, indices, name or f"{self.name}_get")

    def size(self, name: str | None = None) -> Tensor:
        """Count the complete elements."""
        return self._build(f"{self._kind}Size", name=name or f"{self.name}_size")

    def incomplete_size(self, name: str | None = None) -> Tensor:
        """Count the elements that lack a component."""
        name = name or f"{self.name}_incomplete_size"
        return self._build(f"{self._kind}IncompleteSize", name=name)

    def clear(self, name: str | None = None) -> Operation:
        """Drop every element."""
        return self._build(f"{self._kind}Clear", name=name or f"{self.name}_clear")

    def _positions(self, indices: Indices) -> list[int]:
        known = list(range(len(self._dtypes)))
        positions = dict(zip(self._names or (), known)) | dict(zip(known, known))
        if indices is not None and not (indices and all(index in positions for index in indices)):
            raise ValueError(f"'{self.name}' has the components {list(positions)}, not {indices}.")
        return known if indices is None else [positions[index] for index in indices]

    def _read(
        self, verb: str, key: TensorLike | None, indices: Indices, name: str
    ) -> tuple[TensorLike, Element]:
        positions = self._positions(indices)
        inputs = [positions] if key is None else [key, positions]
        attrs = {"dtypes": [self._dtypes[at] for at in positions], **self._identity()}
        found = raw.build(self._kind + verb, *inputs, name=name, **attrs)
        key, tensors = found if key is None else (key, found)
        for at, tensor in zip(positions, tensors):
            tensor.set_shape(self._shapes[at])
        if self._names:
            return key, {self._names[at]: tensor for at, tensor in zip(positions, tensors)}
        return key, tensors


class _Map(Contents):
    def __init__(self) -> None:
        super().__init__()
        self.elements: dict[int, dict[int, Array]] = {}
        self.incomplete: dict[int, dict[int, Array]] = {}


def _map_kernel(*verbs: str, **traits: object) -> Callable[[Callable[..., object]], object]:
    op_types = [kind + verb for kind in ("Map", "OrderedMap") for verb in verbs]
    return stateful_kernel(*op_types, **traits)


def _increasing(cx: Context, indices: Array) -> list[int]:
    cx.require(np.diff(indices.ravel()) > 0, f"needs increasing indices, not {indices.tolist()}.")
    return indices.ravel().tolist()


@_map_kernel("Stage", may_wait=True, ends_waits=True)
def _stage(
    cx: Context, key: Array, indices: Array, values: list[Array], *, op: Operation
) -> tuple[()]:
    area, width, key = cx.resource(op, _Map), len(op._attrs["dtypes"]), key.item()
    parts = dict(zip(_increasing(cx, indices), map(kept, values)))
    cx.require((indices >= 0) & (indices < width), f"has an index outside [0, {width}).")
    with area.changed:
        wait_for_room(cx, op, area, size := sum(value.nbytes for value in values))
        held = {} if len(parts) == width else area.incomplete.get(key, {})
        if twice := sorted(held.keys() & parts.keys()):
            area.nbytes -= size
            raise errors.invalid(f"already has the components {twice} for the key {key}.")
        parts |= held
        if len(parts) < width:
            area.incomplete[key] = parts
        else:
            if held:
                del area.incomplete[key]
            # As in TensorFlow, a second element under one key is dropped.
            if area.elements.setdefault(key, parts) is not parts:
                area.nbytes -= sum(value.nbytes for value in parts.values())
        area.changed.notify_all()
    return ()


def _read_shapes(*operands: Operand, op: Operation) -> list[Shape]:
    return [None] * len(op.outputs)


@_map_kernel("Peek", "Unstage", "UnstageNoKey", shape=_read_shapes, may_wait=True, ends_waits=True)
def _unstage(cx: Context, *inputs: Array, op: Operation) -> list[Array]:
    area, (*given, indices) = cx.resource(op, _Map), inputs
    positions = _increasing(cx, indices)
    with area.changed:
        cx.wait(area.changed, lambda: given[0].item() in area.elements if given else area.elements)
        key = given[0].item() if given else min(area.elements)
        parts = area.elements[key]
        if gone := [at for at in positions if at not in parts]:
            raise errors.invalid(f"has no components {gone} for the key {key}, or not any more.")
        values = [parts[at] for at in positions]
        for value, dtype in zip(values, op._attrs["dtypes"], strict=True):
            cx.require(
                value.dtype == dtype._numpy, f"is for {dtype.name}, but found {value.dtype}."
            )
        if not op.type.endswith("Peek"):
            area.nbytes -= sum(parts.pop(at).nbytes for at in positions)
            if not parts:
                del area.elements[key]
            area.changed.notify_all()
    return values if given else [np.int64(key), *values]


@_map_kernel("Size", "IncompleteSize", shape=shape_rules.scalar)
def _size(cx: Context, *, op: Operation) -> Array:
    area = cx.resource(op, _Map)
    return np.int32(len(area.incomplete if "Incomplete" in op.type else area.elements))


@_map_kernel("Clear", ends_waits=True)
def _clear(cx: Context, *, op: Operation) -> tuple[()]:
    area = cx.resource(op, _Map)
    with area.changed:
        area.elements, area.incomplete, area.nbytes = {}, {}, 0
        area.changed.notify_all()
    return ()
