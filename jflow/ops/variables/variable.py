"""`Variable`: what reference and resource variables have in common."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from jflow.formats import protos
from jflow.graph import defaults, raw
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert, register_tensor_conversion_function
from jflow.graph.dtypes import DType
from jflow.graph.eager import is_symbolic
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collections, device, init_scope, name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays.subscripts import Slicing, subscript
from jflow.ops.control.conditionals import cond
from jflow.ops.variables import assignment, scatter
from jflow.ops.variables.slice_info import SaveSliceInfo, in_scope, out_of_scope


class VariableSynchronization(enum.Enum):
    """When replicas' copies of a variable are combined; ON_READ is for those not trained."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the updates that replicas make to one variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3
    ONLY_FIRST_TOWER = 3


def is_trainable(trainable: bool | None, synchronization: Any) -> bool:
    return synchronization != VariableSynchronization.ON_READ if trainable is None else trainable


@dataclasses.dataclass
class Arguments:
    """The arguments of `tf.Variable`, in order."""

    initial_value: Any = None
    trainable: bool | None = None
    collections: Any = None
    validate_shape: bool = True
    caching_device: Any = None
    name: str | None = None
    variable_def: Any = None
    dtype: Any = None
    expected_shape: Any = None
    import_scope: str | None = None
    constraint: Callable[[Tensor], Tensor] | None = None
    use_resource: bool | None = None
    synchronization: Any = VariableSynchronization.AUTO
    aggregation: Any = VariableAggregation.NONE
    shape: Any = None


def _takes_arguments(method: Any) -> Any:
    """Have `help` and `inspect` show the fields of `Arguments` as a method's parameters."""
    method.__signature__ = inspect.signature(Arguments.__init__)
    return method


class _Dispatch(type):
    """Sends `tf.Variable(...)` through the variable creators, which choose the subclass."""

    _factory: ClassVar[Callable[..., Any]]

    @staticmethod
    def register_factory(factory: Callable[..., Any]) -> None:
        """Say what `tf.Variable` calls, with each of its `Arguments` by name."""
        _Dispatch._factory = factory

    @_takes_arguments
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        return _Dispatch._factory(**vars(Arguments(*args, **kwargs)))


def _sparse_update(function: Callable[..., Any], *, doc: str) -> Callable[..., Any]:
    def update(
        self: Variable, sparse_delta: IndexedSlices, use_locking: bool = False, name: Any = None
    ) -> Any:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"{function.__name__} takes an IndexedSlices, not {sparse_delta!r}.")
        return function(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    update.__doc__ = doc
    return update


class Variable(Operators, metaclass=_Dispatch):
    """A tensor whose value lasts from one run of a session to the next.

    `Arguments` lists what it takes. It is always built outside any loop or branch, so there its
    initial value must be a function.
    """

    SaveSliceInfo = SaveSliceInfo

    _is_resource = False
    _in_graph_mode = True
    _save_slice_info: Any = None
    _strategy: object = None
    """The strategy in whose scope it was made."""
    _variable: Tensor
    """The output of the variable's op: a mutable tensor, or a handle."""
    _snapshot: Tensor
    _initializer_op: Operation
    _initial_value: Any

    @_takes_arguments
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = Arguments(*args, **kwargs)
        self._constraint = given.constraint
        if given.variable_def is None:
            self._create(given)
        elif given.initial_value is None:
            self._restore(given.variable_def, given.import_scope)
        else:
            raise ValueError("tf.Variable takes variable_def or initial_value, not both.")

    def _create(self, given: Arguments) -> None:
        collections = given.collections
        if collections is None:
            collections = [GraphKeys.GLOBAL_VARIABLES]
        if given.initial_value is None:
            raise ValueError("tf.Variable needs an initial_value.")
        if not isinstance(collections, list | tuple | set):
            raise ValueError(f"tf.Variable needs a list of collections, not {collections!r}.")
        if given.constraint is not None and not callable(given.constraint):
            raise ValueError("tf.Variable needs its constraint to be a function.")
        self._synchronization = VariableSynchronization(given.synchronization or 0)
        self._aggregation = VariableAggregation(given.aggregation or 0)
        self._trainable = is_trainable(given.trainable, self._synchronization)
        with name_scope(given.name, "Variable", [given.initial_value]) as scope, init_scope():
            self._initial_value = self._convert_initial_value(given)
            region = self._initial_value.op._region if is_symbolic(self._initial_value) else None
            if region is not None and region.lift is not None:
                self._initial_value = region.lift(self._initial_value)
            if is_symbolic(self._initial_value) and self._initial_value.op._region is not None:
                raise ValueError(
                    f"The initial value of variable '{scope[:-1]}' is from inside a loop, a "
                    "conditional or a function. Pass a lambda that builds it, or an initializer."
                )
            self._build(given, scope)
            self._collect([*collections, *[GraphKeys.TRAINABLE_VARIABLES] * bool(self._trainable)])

    def _collect(self, collections: list[str]) -> None:
        add_to_collections(collections, self)

    def _convert_initial_value(self, given: Arguments) -> Tensor:
        value = given.initial_value
        if not callable(value) and not self._is_resource:
            return convert(value, given.dtype, "initial_value")
        with name_scope("Initializer"), device(None):
            return convert(value() if callable(value) else value, given.dtype, "initial_value")

    def _build(self, given: Arguments, scope: str) -> None:
        """Make `_variable`, `_initializer_op` and `_snapshot`."""
        raise NotImplementedError("Subclass RefVariable or ResourceVariable, not tf.Variable.")

    def _restore(self, proto: Any, import_scope: str | None) -> None:
        def find(name: str) -> Any:
            return defaults.get_default_graph().as_graph_element(in_scope(name, import_scope))

        self._variable, self._snapshot = find(proto.variable_name), find(proto.snapshot_name)
        self._initializer_op = find(proto.initializer_name)
        self._initial_value = find(proto.initial_value_name) if proto.initial_value_name else None
        self._trainable = proto.trainable
        self._synchronization = VariableSynchronization(proto.synchronization)
        self._aggregation = VariableAggregation(proto.aggregation)
        if proto.HasField("save_slice_info_def"):
            self._save_slice_info = SaveSliceInfo(
                save_slice_info_def=proto.save_slice_info_def, import_scope=import_scope
            )

    def to_proto(self, export_scope: str | None = None) -> Any:
        """Describe the variable as a VariableDef, or return None if it is outside the scope."""
        if export_scope and not self._variable.name.startswith(export_scope):
            return None
        parts = {
            "variable_name": self._variable,
            "initial_value_name": self._initial_value,
            "initializer_name": self._initializer_op,
            "snapshot_name": self._snapshot,
        }
        return protos.VariableDef(
            **{k: out_of_scope(v.name, export_scope) for k, v in parts.items() if v is not None},
            is_resource=self._is_resource,
            trainable=bool(self._trainable),
            synchronization=self._synchronization.value,
            aggregation=self._aggregation.value,
            save_slice_info_def=self._save_slice_info
            and self._save_slice_info.to_proto(export_scope),
        )

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """Wrap the existing ops that a VariableDef names in the default graph as a Variable."""
        return Variable(variable_def=variable_def, import_scope=import_scope)

    # Description

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def _shared_name(self) -> str:
        return self._variable.op.name

    @property
    def graph(self) -> Graph:
        return self._variable.graph

    @property
    def device(self) -> str:
        return self._variable.device

    @property
    def dtype(self) -> DType:
        return self._as_graph_element().dtype

    @property
    def shape(self) -> TensorShape:
        return self._as_graph_element().shape

    def get_shape(self) -> TensorShape:
        """Give the static TensorShape, as the `shape` property does."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Refine the static shape with a compatible one, leaving the value as it is."""
        self._as_graph_element().set_shape(shape)
        self._snapshot.set_shape(shape)

    @property
    def initializer(self) -> Operation:
        return self._initializer_op

    @property
    def initial_value(self) -> Tensor:
        return self._initial_value

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def constraint(self) -> Any:
        """The function that an optimizer applies to the value after each update."""
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        return self._aggregation

    def _get_save_slice_info(self) -> Any:
        return self._save_slice_info

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    # Reading

    def _as_graph_element(self) -> Tensor:
        """Give the tensor that fetching or feeding the variable means."""
        return self._variable

    def _as_gradient_target(self) -> Tensor:
        return self._variable

    def _ref(self) -> Tensor:
        return self._variable

    def value(self) -> Tensor:
        """Give the tensor that ops read when they are passed this variable."""
        return self._snapshot

    def read_value(self) -> Tensor:
        """Take a snapshot, after any control dependencies that are in force."""
        return raw.Identity(self._variable, name="read")

    def initialized_value(self) -> Tensor:
        """Give the value, or the initial value if the variable has none yet."""
        with self.graph.as_default(), init_scope():
            ready = assignment.is_variable_initialized(self)
            # Unlike `initial_value`, this does not race with the initializers of other variables.
            return cond(ready, self.read_value, lambda: self.initializer.inputs[1])

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """Read only the rows at `indices`, as `tf.gather` does on axis 0."""
        return raw.GatherV2(self, indices, 0, name=name)

    def gather_nd(self, indices: TensorLike, name: str | None = None) -> Tensor:
        """Read the elements or slices whose coordinates are on the last axis of `indices`."""
        return raw.GatherNd(self, indices, name=name)

    def eval(self, session: Any = None) -> Any:
        """Read the value as a NumPy array, from `session` or the default one."""
        return self._as_graph_element().eval(session=session)

    def __getitem__(self, key: Any) -> Tensor:
        """Read a slice, whose `assign` method changes that part of the variable."""
        return subscript(self.value(), key, self)

    def __iter__(self) -> Iterator[Tensor]:
        raise TypeError(f"Variable '{self.name}' is not iterable. Use tf.unstack.")

    # Writing

    def load(self, value: Any, session: Any = None) -> None:
        """Set the value now, without adding to the graph."""
        session = defaults.session_for(self.graph, session, "load a variable")
        session.run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(
        self, value: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> Any:
        """Give a tensor that sets the variable when it is run, or the op if not `read_value`."""
        return self._change("Assign", value, use_locking, name, read_value)

    def assign_add(
        self, delta: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> Any:
        """Give a tensor that adds `delta`, of the same shape, each time it is run."""
        return self._change("AssignAdd", delta, use_locking, name, read_value)

    def assign_sub(
        self, delta: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> Any:
        """Give a tensor that subtracts `delta`, of the same shape, each time it is run."""
        return self._change("AssignSub", delta, use_locking, name, read_value)

    def _change(
        self, op_type: str, value: TensorLike, use_locking: bool, name: str | None, read: bool
    ) -> Any:
        if (replica := self._variable.op.graph._scopes.replica) is None:
            return self._update(op_type, value, use_locking, name, read)
        return replica._update(
            self, op_type, value, lambda x: self._update(op_type, x, use_locking, name, read)
        )

    def _update(self, op_type: str, value: Any, use_locking: Any, name: Any, read: bool) -> Any:
        result = raw.build(op_type, self._variable, value, use_locking=use_locking, name=name)
        return result if read else result.op

    def _assign_slice(self, slicing: Slicing, value: TensorLike, name: str | None) -> Any:
        op_type = "ResourceStridedSliceAssign" if self._is_resource else "StridedSliceAssign"
        with name_scope(name or f"{slicing.name}/_assign", values=[self]) as scope:
            value = convert(value, self.dtype, "value")
            _, bounds, masks = slicing
            return raw.build(op_type, self._variable, *bounds, value, name=scope, **masks)

    def count_up_to(self, limit: int) -> Tensor:
        """Give the old value and add 1 in each run, raising OutOfRangeError at `limit`."""
        return assignment.count_up_to(self, limit)

    scatter_update = _sparse_update(
        scatter.scatter_update,
        doc="Overwrite the rows that an IndexedSlices names with its values, when run.",
    )
    scatter_add = _sparse_update(
        scatter.scatter_add, doc="Add an IndexedSlices to the rows that it names, when run."
    )
    scatter_sub = _sparse_update(
        scatter.scatter_sub, doc="Subtract an IndexedSlices from the rows that it names, when run."
    )
    scatter_mul = _sparse_update(
        scatter.scatter_mul,
        doc="Multiply the rows that an IndexedSlices names by its values, when run.",
    )
    scatter_div = _sparse_update(
        scatter.scatter_div,
        doc="Divide the rows that an IndexedSlices names by its values, when run.",
    )
    scatter_min = _sparse_update(
        scatter.scatter_min,
        doc="Lower the rows that an IndexedSlices names to at most its values, when run.",
    )
    scatter_max = _sparse_update(
        scatter.scatter_max,
        doc="Raise the rows that an IndexedSlices names to at least its values, when run.",
    )
    batch_scatter_update = _sparse_update(
        scatter.batch_scatter_update,
        doc="Overwrite from an IndexedSlices whose indices have leading batch axes, when run.",
    )

    def scatter_nd_update(self, indices: TensorLike, updates: TensorLike, name: Any = None) -> Any:
        """Overwrite the elements or slices at the coordinates in `indices` when run."""
        return scatter.scatter_nd_update(self, indices, updates, name=name)

    def scatter_nd_add(self, indices: TensorLike, updates: TensorLike, name: Any = None) -> Any:
        """Add `updates` at the coordinates in `indices` when run, summing any repeats."""
        return scatter.scatter_nd_add(self, indices, updates, name=name)

    def scatter_nd_sub(self, indices: TensorLike, updates: TensorLike, name: Any = None) -> Any:
        """Subtract `updates` at the coordinates in `indices` when run, repeats included."""
        return scatter.scatter_nd_sub(self, indices, updates, name=name)


def _as_tensor(variable: Variable, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    return variable._variable if as_ref and not variable._is_resource else variable.value()


register_tensor_conversion_function(Variable, _as_tensor)
