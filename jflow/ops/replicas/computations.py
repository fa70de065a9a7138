"""`tf.tpu.replicate` and the functions that are built on it, and `xla.compile`."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, ParamSpec, TypeVar

from jflow.graph import nest, raw
from jflow.graph.arguments import unsupported
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.replication import Replication
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.joining import concat, split, stack
from jflow.ops.basic import group, identity, no_op, placeholder_with_default
from jflow.ops.replicas import markers
from jflow.ops.replicas.results import Computation, Results, check_arguments, refuse_infeed
from jflow.ops.variables.scope import get_variable_scope

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SHARDS: contextvars.ContextVar[int | None] = contextvars.ContextVar("shards", default=None)


class TpuContext(NamedTuple):
    number_of_shards: int | None = None


def get_tpu_context() -> TpuContext:
    """Say for how many replicas a computation is being built, which is None outside one."""
    return TpuContext(_SHARDS.get())


def replicate(
    computation: Computation,
    inputs: list[Sequence[object]] | None = None,
    infeed_queue: None = None,
    device_assignment: object = None,
    name: str | None = None,
    maximum_shapes: None = None,
) -> list[object]:
    """Run `computation` on each list in `inputs`, and give a list of results for each.

    It is called once, with one replica's tensors. The session's mesh says where the replicas run.

    >>> results = tf.tpu.replicate(lambda x, y: x * y, [[2, 3], [4, 5]])
    >>> np.array(tf.Session().run(results)).tolist()
    [[6], [20]]
    """
    refuse_infeed(infeed_queue)
    unsupported("tpu.replicate", maximum_shapes=maximum_shapes or None)
    inputs = [[]] if inputs is None else inputs
    if not (isinstance(inputs, list) and all(isinstance(each, list | tuple) for each in inputs)):
        raise TypeError("tpu.replicate needs `inputs` to be a list with a list for each replica.")
    if not inputs:
        return []
    columns = _by_argument(inputs)
    check_arguments(computation, len(inputs[0]), "computation")
    if _SHARDS.get() is not None:
        raise ValueError("TPU computations cannot be nested. Call the inner function directly.")
    entered = [raw.TPUReplicatedInput(each, name=f"input{at}") for at, each in enumerate(columns)]
    replication = Replication(get_default_graph().unique_name("cluster"), len(inputs))
    with _replicated(replication):
        entered = [identity(x, f"replicated_input_{at}") for at, x in enumerate(entered)]
        results = Results.of(computation(*nest.pack_sequence_as(inputs[0], entered)))
        # Even operations leave through a marker, which is how the pass finds a computation.
        leaving = [identity(tensor) for tensor in results.tensors] or [constant(0)]
    outputs: list[list[Tensor]] = [[] for _ in inputs]
    for at, tensor in enumerate(leaving):
        copies = markers.of_each_replica(tensor, len(inputs), f"output{at}")
        with control_dependencies(results.ops):
            for replica, copy in enumerate(copies):
                outputs[replica].append(identity(copy, f"output_{at}_shard_{replica}"))
    if not results.tensors:
        return [group(each, name=f"shard_{replica}") for replica, each in enumerate(outputs)]
    return [results.arranged(each) for each in outputs]


def _by_argument(inputs: list[Sequence[object]]) -> list[list[Tensor]]:
    """Give, for each leaf of a replica's inputs, its tensor in every replica."""
    for each in inputs[1:]:
        nest.assert_same_structure(inputs[0], each)
    rows = [[convert(leaf) for leaf in nest.flatten(each)] for each in inputs]
    types = [[tensor.dtype.base_dtype.name for tensor in row] for row in rows]
    for replica, own in enumerate(types):
        if own != types[0]:
            raise ValueError(
                f"Replicas must have matching input types, but replica 0 has {types[0]} and "
                f"replica {replica} has {own}. Cast them to the same."
            )
    return [list(column) for column in zip(*rows)]


@contextlib.contextmanager
def _resource_variables() -> Iterator[None]:
    scope = get_variable_scope()
    saved = scope.use_resource
    scope.set_use_resource(True)
    try:
        yield
    finally:
        scope.set_use_resource(saved)


@contextlib.contextmanager
def _replicated(replication: Replication) -> Iterator[None]:
    """Build one replica, in which `get_variable` makes whole resource variables, as for a TPU."""
    scope = get_variable_scope()
    outer = scope.custom_getter

    def whole(getter: Computation, name: str, *args: object, **options: object) -> object:
        options["partitioner"] = None
        return outer(getter, name, *args, **options) if outer else getter(name, *args, **options)

    scope.set_custom_getter(whole)
    token = _SHARDS.set(replication.replicas)
    try:
        with markers.inside(replication), _resource_variables():
            yield
    finally:
        _SHARDS.reset(token)
        scope.set_custom_getter(outer)


def rewrite(
    computation: Computation,
    inputs: Sequence[object] | None = None,
    infeed_queue: None = None,
    device_assignment: object = None,
    name: str | None = None,
) -> object:
    """Run `computation` as the only replica."""
    return replicate(computation, None if inputs is None else [inputs], infeed_queue)[0]


def shard(
    computation: Computation,
    inputs: list[TensorLike] | None = None,
    num_shards: int = 1,
    input_shard_axes: Sequence[int] | None = None,
    outputs_from_all_shards: bool | Sequence[bool] = True,
    output_shard_axes: Sequence[int] | None = None,
    infeed_queue: None = None,
    device_assignment: object = None,
    name: str | None = None,
) -> list[Tensor] | list[Operation]:
    """Split each input among the replicas, and join each output. Scalars are stacked.

    >>> [sums] = tf.tpu.shard(tf.reduce_sum, [tf.range(6)], num_shards=2)
    >>> tf.Session().run(sums).tolist()
    [3, 12]
    """
    if num_shards <= 0:
        raise ValueError(f"num_shards must be a positive integer, not {num_shards}.")
    if not isinstance(inputs, list | None):
        raise TypeError(f"tpu.shard needs `inputs` to be a list, not a {type(inputs).__name__}.")
    tensors = [convert(x) for x in inputs or ()]
    axes = _one_for_each("input_shard_axes", input_shard_axes, 0, len(tensors))
    parts = [split(x, num_shards, axis) for x, axis in zip(tensors, axes)]
    shards: list[Sequence[object]] = [[each[at] for each in parts] for at in range(num_shards)]
    outputs = replicate(computation, shards, infeed_queue)
    if isinstance(outputs[0], Operation):
        return [outputs[0]]
    columns = list(zip(*outputs))  # type: ignore[call-overload]
    if not all(isinstance(column[0], Tensor) for column in columns):
        raise TypeError("tpu.shard cannot join a nested structure. Return a flat list of tensors.")
    axes = _one_for_each("output_shard_axes", output_shard_axes, 0, len(columns))
    if isinstance(outputs_from_all_shards, bool):
        outputs_from_all_shards = [outputs_from_all_shards] * len(columns)
    joins = _one_for_each("outputs_from_all_shards", outputs_from_all_shards, True, len(columns))
    return [
        _joined(list(column), axis) if is_joined else column[0]
        for column, axis, is_joined in zip(columns, axes, joins)
    ]


def _one_for_each(name: str, given: Sequence[int] | None, default: int, count: int) -> list[int]:
    if given is not None and len(given) != count:
        raise ValueError(f"{name} needs an entry for each of {count} tensors, not {len(given)}.")
    return [default] * count if given is None else list(given)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return stack(parts) if parts[0].shape.ndims == 0 else concat(parts, axis)


def batch_parallel(
    computation: Computation,
    inputs: list[TensorLike] | None = None,
    num_shards: int = 1,
    infeed_queue: None = None,
    device_assignment: object = None,
    name: str | None = None,
) -> list[Tensor] | list[Operation]:
    """`shard`, along the first axis of every input and output."""
    return shard(computation, inputs, num_shards, infeed_queue=infeed_queue)


def outside_compilation(
    computation: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `computation`. Any op that XLA lacks runs on the host anyway, once for each replica."""
    return computation(*args, **kwargs)


def core(num: int) -> str:
    return f"device:TPU_REPLICATED_CORE:{num}"


def initialize_system(embedding_config: None = None, job: str | None = None) -> Tensor:
    """Give an empty topology. JAX starts its devices by itself, and the mesh arranges them."""
    unsupported("tpu.initialize_system", embedding_config=embedding_config)
    return placeholder_with_default(b"", None, "ConfigureDistributedTPU")


def shutdown_system(job: str | None = None) -> Operation:
    return no_op("ShutdownDistributedTPU")


def xla_compile(computation: Computation, inputs: Sequence[object] | None = None) -> object:
    """Call `computation`, and give its results as `rewrite` does. It is compiled once it is hot."""
    inputs = [] if inputs is None else inputs
    if not isinstance(inputs, Sequence):
        raise TypeError(f"xla.compile needs `inputs` to be a list, not a {type(inputs).__name__}.")
    leaves = [identity(convert(x), f"input_{at}") for at, x in enumerate(nest.flatten(inputs))]
    with _resource_variables():
        results = Results.of(computation(*nest.pack_sequence_as(inputs, leaves)))
    if not results.tensors:
        return group(results.ops, name="output_0")
    with control_dependencies(results.ops):
        outputs = [identity(x, f"output_{at}") for at, x in enumerate(results.tensors)]
    return results.arranged(outputs)
