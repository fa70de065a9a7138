"""Questions about graphs, names and shapes."""

from __future__ import annotations

import abc
import contextlib
import itertools
import re
from typing import Any

from jflow.graph import defaults, dtypes, regions
from jflow.graph.composite import TENSOR_LIKE_TYPES, IndexedSlices, SparseTensor, SparseTensorValue
from jflow.graph.conversion import convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import graph_of
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Operators as Dense
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import broadcast_static_shape
from jflow.ops.graph_editor import get_forward_walk_ops
from jflow.ops.summaries import builders
from jflow.ops.variables.scope import variable_scope

_ids = itertools.count(1)
_NAME = re.compile(r"(\^|loc:@|)(.*)")


def uid() -> int:
    return next(_ids)


def raise_exception_on_not_ok_status() -> contextlib.AbstractContextManager[None]:
    """Give None for a status: jflow's functions raise their errors, and leave none to check."""
    return contextlib.nullcontext()


def graph_from_inputs(op_input_list: Any, graph: Graph | None = None) -> Graph:
    inputs = list(op_input_list)
    found = graph_of(inputs)
    if graph not in (None, found) and any(hasattr(value, "graph") for value in inputs):
        raise ValueError("The inputs are not from the given graph.")
    return graph or found


def internal_convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    as_ref: bool = False,
    preferred_dtype: Any = None,
    ctx: Any = None,
) -> Tensor:
    return convert(value, dtype, name, preferred_dtype, as_ref)


def jit_scope(
    compile_ops: Any = True, separate_compiled_gradients: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Change nothing: the runtime chooses what to compile."""
    return contextlib.nullcontext()


def pure_variable_scope(name_or_scope: Any, reuse: Any = None, **settings: Any) -> variable_scope:
    return variable_scope(name_or_scope, reuse=reuse, auxiliary_name_scope=False, **settings)


def as_graph_element(obj: Any) -> Any:
    """Give the tensor or op that stands for an object such as a variable, or else None."""
    return obj._as_graph_element() if hasattr(obj, "_as_graph_element") else None


def reachable_from(inputs: Any, targets: Any = None) -> set[Any]:
    """Give `inputs` and every op and tensor after them. `targets` is only a hint."""
    ops = get_forward_walk_ops([x if as_graph_element(x) is None else x.op for x in inputs])
    return {*inputs, *ops, *(tensor for op in ops for tensor in op.outputs)}


def summary_scope(
    name: Any, family: Any = None, default_name: Any = None, values: Any = None
) -> contextlib.AbstractContextManager[tuple[str, str]]:
    return builders.summary_scope(name, family, default_name, values[0] if values else None)


def collect(val: Tensor, collections: Any, default_collections: Any) -> None:
    val.graph.add_to_collections(default_collections if collections is None else collections, val)


def inside_function() -> bool:
    scopes = defaults.get_default_graph()._scopes
    is_traced = scopes.given is not None and not scopes.is_eager
    return is_traced or any(type(each) is regions.Region for each in regions.lineage(scopes.region))


def has_default_graph() -> bool:
    return bool(defaults.stacks.graphs)


def default_session(session: Any) -> Any:
    return defaults.pushed(defaults.stacks.sessions, session)


class Operators(abc.ABC):  # noqa: B024
    """What Keras takes for a tensor, be it dense or sparse. Pickles know it by this name."""


for _kind in Dense, SparseTensor, IndexedSlices:
    Operators.register(_kind)


def is_dense_tensor_like(t: Any) -> bool:
    return isinstance(t, (Dense, *TENSOR_LIKE_TYPES))


def register_dense_tensor_like_type(tensor_type: type) -> None:
    for name in ("name", "dtype"):
        if not isinstance(getattr(tensor_type, name, None), property):
            raise TypeError(f"{tensor_type.__name__} needs a property `{name}`.")
    TENSOR_LIKE_TYPES.append(tensor_type)


def is_sparse(x: Any) -> bool:
    return isinstance(x, SparseTensor | SparseTensorValue)


def is_constant(tensor_or_op: Any) -> bool:
    return getattr(tensor_or_op, "op", tensor_or_op).type == "Const"


def name_from_scope_name(name: str) -> str:
    return name and name.removesuffix("/")


def prepend_name_scope(name: str, import_scope: str | None) -> str:
    if not import_scope:
        return name
    return _NAME.sub(rf"\g<1>{import_scope.removesuffix('/')}/\2", name, count=1)


def strip_name_scope(name: str, export_scope: str | None) -> str:
    if not export_scope:
        return name
    return re.sub(rf"^(\^|loc:@|){export_scope.removesuffix('/')}/+", r"\1", name)


def containing_loop(ctxt: regions.Region | None, stop_ctxt: Any = None) -> regions.Region | None:
    around = regions.lineage(ctxt)
    return next((r for r in around if isinstance(r, regions.Loop) or r is stop_ctxt), None)


def containing_branch(ctxt: regions.Region | None) -> regions.Region | None:
    return next((r for r in regions.lineage(ctxt) if isinstance(r, regions.Branch)), None)


def is_in_loop(op: Operation) -> bool:
    return containing_loop(op._region) is not None


def is_in_branch(op: Operation) -> bool:
    return containing_branch(op._region) is not None


def is_broadcast_compatible(shape_x: TensorShape, shape_y: TensorShape) -> bool:
    try:
        return broadcast_static_shape(shape_x, shape_y).ndims is not None
    except ValueError:
        return False


def static_rank(tensor: Tensor) -> int | None:
    return tensor.shape.ndims


def has_fully_defined_shape(tensor: Tensor) -> bool:
    return tensor.shape.is_fully_defined()


def shape_proto_to_list(shape: Any) -> list[int]:
    return [dim.size for dim in shape.dim]


def reference_dtypes() -> dict[str, dtypes.DType]:
    plain = [value for value in vars(dtypes).values() if isinstance(value, dtypes.DType)]
    return {dtype._as_ref.name: dtype._as_ref for dtype in plain}
