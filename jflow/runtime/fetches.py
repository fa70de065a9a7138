"""Taking nested fetches apart, and putting their values together in the same form."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jflow.backends.cells import as_numpy
from jflow.graph import errors, nest
from jflow.graph.composite import CompositeTensor
from jflow.graph.context import DEAD, Array
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.control.array_values import ArrayValue
from jflow.runtime.conversions import converted_fetch

# Copying so much takes less time than finding whether there is any need.
_SMALL_BYTES = 1 << 11


def _items(structure: Any) -> Any:
    """Return what a container holds, or None for a leaf."""
    if isinstance(structure, list | tuple):
        return structure
    if isinstance(structure, Mapping):
        return structure.values()
    fields = getattr(structure, "__attrs_attrs__", None)
    return fields and [getattr(structure, field.name) for field in fields]


def leaves(structure: Any) -> list[Any]:
    items = _items(structure)
    if items is None:
        return [structure]
    found = []
    for item in items:
        if type(item) is Tensor or type(item) is Operation:
            found.append(item)
        else:
            found += leaves(item)
    return found


def rebuild(structure: Any, values: Iterator[Any]) -> Any:
    if type(structure) is Tensor or (items := _items(structure)) is None:
        return next(values)
    filled = [rebuild(item, values) for item in items]
    kind = type(structure)
    if kind is list:
        return filled
    if isinstance(structure, Mapping):
        factory = [structure.default_factory] if hasattr(structure, "default_factory") else []
        return kind(*factory, zip(structure, filled))
    is_record = nest.is_namedtuple(structure) or not isinstance(structure, list | tuple)
    return kind(*filled) if is_record else kind(filled)


class Fetches:
    """The tensors to compute and the ops to run for a flat list of fetches."""

    def __init__(self, graph: Graph, fetches: Sequence[Any]) -> None:
        self._elements = [_element(graph, fetch) for fetch in fetches]
        self.targets = [element for element in self._elements if isinstance(element, Operation)]
        self.tensors: list[Tensor] = []
        for element in self._elements:
            if not isinstance(element, Operation):
                self.tensors += [element] if isinstance(element, Tensor) else element._components()
        for op in (*(tensor.op for tensor in self.tensors), *self.targets):
            _check_fetchable(graph, op)

    def values(self, arrays: Sequence[Array]) -> list[Any]:
        """Give the user a value of their own for each fetch, from an array for each tensor."""
        owned = map(_own, self.tensors, itertools.repeat(arrays), itertools.count())
        found = []
        for element in self._elements:
            if isinstance(element, Tensor):
                found.append(next(owned))
            elif isinstance(element, Operation):
                found.append(None)
            else:
                found.append(element._as_value([next(owned) for _ in element._components()]))
        return found


def _element(graph: Graph, fetch: Any) -> Any:
    if isinstance(fetch := converted_fetch(fetch), CompositeTensor):
        return fetch
    try:
        return graph.as_graph_element(fetch)
    except TypeError:
        hint = ""
        if isinstance(fetch, np.ndarray | np.generic):
            hint = " An earlier result may have replaced the tensor, as in `loss = sess.run(loss)`."
        raise TypeError(
            f"Fetch argument {fetch!r} has invalid type {type(fetch)}. Fetch a tensor, an "
            f"operation or a name.{hint}"
        ) from None
    except (KeyError, ValueError) as error:
        raise ValueError(f"Fetch argument {fetch!r} cannot be fetched: " + error.args[0]) from None


def _check_fetchable(graph: Graph, op: Operation) -> None:
    if not graph.is_fetchable(graph.as_graph_element(op)):
        raise errors.InaccessibleTensorError(
            op._explain(
                "has been marked as not fetchable.\nA tensor inside tf.cond, tf.while_loop or "
                "tf.tpu.replicate has no single value: return it from there, and fetch the result."
            )
        )


def _is_private(arrays: Sequence[Array], at: int) -> bool:
    """Say whether only `arrays` can reach an array's memory. Each count includes the argument."""
    if sys.getrefcount(arrays[at]) > 2 or not arrays[at].flags.carray:
        return False
    if arrays[at].base is None:
        return arrays[at].flags.owndata
    if type(arrays[at].base) is not np.ndarray or sys.getrefcount(arrays[at].base) > 2:
        return False
    return arrays[at].base.flags.owndata and arrays[at].base.nbytes < 2 * arrays[at].nbytes


def _own(tensor: Tensor, arrays: Sequence[Array], at: int) -> Any:
    if (
        type(arrays[at]) is np.ndarray
        and arrays[at].nbytes > _SMALL_BYTES
        and _is_private(arrays, at)
    ):
        return arrays[at]
    value = arrays[at]
    if type(value) is not np.ndarray:
        if value is DEAD:
            problem = "has no value, since it is on a branch that was not taken."
            raise errors.InvalidArgumentError(None, tensor.op, tensor.op._explain(problem))
        if isinstance(value, ArrayValue):
            return np.float32(0)
        value = as_numpy(value)
    return value.copy() if value.ndim else value[()]
