"""`Graph`: a growing set of operations, with the scopes in which new ones are made."""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from jflow.graph import defaults, devices, eager, protobuf, regions, signatures, static
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.replication import Replica, Replicas, Replication, replication_of
from jflow.graph.suggestions import MissingName
from jflow.graph.tensor import Tensor

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")
_VALID_INNER_NAME = re.compile(r"[A-Za-z0-9_.\-/]*")


class Recorder(Protocol):
    """Is given each op that its thread builds or runs, as a list or a tape is."""

    def append(self, op: Operation, /) -> None: ...


class Scopes(threading.local):
    """What the enclosing `with` blocks of one thread give to a new op.

    While a `tf.function` is traced, `given` has the arguments of the call, and its ops are numbered
    after `trace_start`. `in_function` holds there and in a dataset's function, where a
    TensorArray is a list.
    """

    name = ""
    container = ""
    devices: tuple[Any, ...] = ()
    colocated: tuple[Operation, ...] = ()
    control_inputs: tuple[Operation, ...] = ()
    region: regions.Region | None = None
    replication: Replication | None = None
    strategy: Replicas | None = None
    replica: Replica | None = None
    gradient_overrides: dict[str, str] = {}
    is_eager = False
    in_function = False
    given: dict[Tensor, Tensor] | None = None
    trace_start = 0
    recorders: tuple[Recorder, ...] = ()

    @contextlib.contextmanager
    def changed(self, **values: Any) -> Iterator[None]:
        saved = {key: getattr(self, key) for key in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(saved)


class Graph:
    """A computation, as operations joined by tensors. It may keep growing after it has run."""

    building_function = _is_eager = False
    _mesh_devices: tuple[str, ...] = ()
    """Those of the last strategy with several, of which a new session makes its mesh."""
    _is_last_loss_a_sum = _is_loss_scaled = False
    """What decides how an Estimator combines the losses of its replicas."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self._finalized = False
        self._ops: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._large_constants: weakref.WeakValueDictionary[Tensor, Any] = (
            weakref.WeakValueDictionary()
        )
        self._folded: dict[Operation, Any] = {}
        self._scopes = Scopes()
        self._lock = threading.RLock()
        # Counts changes to existing ops, each of which outdates the plans that sessions hold.
        self._edits = 0

    # Operations

    def _add_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        name: str,
        dtypes: Sequence[DType] | None = None,
        owner: Any = None,
    ) -> Operation:
        """Add an op under its final `name`. Its inputs and attributes must be valid and whole."""
        self._check_not_finalized()
        scopes, signature = self._scopes, signatures.signature(op_type)
        region = scopes.region
        if owner is None:
            inputs = [t if t.op._region is region else self._reach(t, name) for t in inputs]
        if op_type in scopes.gradient_overrides:
            attrs["_gradient_op_type"] = scopes.gradient_overrides[op_type]
        if scopes.replication:
            attrs.update(scopes.replication.attributes())
        if scopes.container and attrs.get("container") == "":
            attrs["container"] = scopes.container
        if dtypes is None:
            dtypes = signature.output_dtypes(attrs)
        op = Operation(self, name, signature, inputs, attrs, dtypes)
        op._region, op._owner = region, owner
        if scopes.control_inputs:
            producers = {tensor.op for tensor in inputs}
            op.control_inputs = [c for c in scopes.control_inputs if c not in producers]
            for control in op.control_inputs:
                regions.note_use(control._region, region)
        static.infer_shapes(op)
        if scopes.devices or scopes.colocated:
            self._place(op)
        self._enter(op)
        for tensor in inputs:
            tensor._consumers.append(op)
        for recorder in scopes.recorders:
            recorder.append(op)
        return op

    def _enter(self, op: Operation) -> None:
        with self._lock:
            if op.name in self._ops:
                raise ValueError(f"The graph has an operation named '{op.name}' already.")
            self._name_counts.setdefault(op.name.lower(), 1)
            self._ops[op.name] = op
            op._id = len(self._ops)

    @contextlib.contextmanager
    def _recording(self) -> Iterator[list[Operation]]:
        """List the ops that this thread builds in the block, other than in `init_scope`."""
        ops: list[Operation] = []
        with self._scopes.changed(recorders=(*self._scopes.recorders, ops)):
            yield ops

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Any = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Add an op whose attributes are `AttrValue`s. Its signature decides every dtype."""
        with self.as_default():
            return protobuf.codec.create_op(op_type, inputs, attrs or {}, name)

    def _reach(self, tensor: Tensor, consumer: str) -> Tensor:
        """Return the form of `tensor` that the current region can use."""
        here = self._scopes.region
        if isinstance(tensor, eager.EagerTensor):
            return self._constant_for(tensor)
        for region in regions.lineage(here):
            tensor = region.reach(tensor)
        home = regions.enclosing_loop(tensor.op._region)
        if not regions.encloses(home, here):
            assert home is not None
            raise ValueError(
                f"Cannot use '{tensor.name}' as input to '{consumer}' because it is inside "
                f"'{home.name}', where it has a new value each time round. Return it from the "
                "loop or function instead."
            )
        regions.note_use(tensor.op._region, here)
        return tensor

    def _constant_for(self, tensor: eager.EagerTensor) -> Tensor:
        attrs = {"value": tensor._on_host(), "dtype": tensor.dtype}
        return self._add_op("Const", (), attrs, self.unique_name("Const")).outputs[0]

    def _apply_device_functions(self, op: Any) -> None:
        """Give `op` the current device. Keras passes a stand-in, to learn which that is."""
        for scope in reversed(self._scopes.devices):
            if callable(scope):
                device = devices.canonical_name(scope(op))
            else:
                device = devices.merge_names(scope, devices.canonical_name(op.device))
            op._set_device_from_string(device)

    def _place(self, op: Operation) -> None:
        self._apply_device_functions(op)
        groups: set[str] = set()
        for other in reversed(self._scopes.colocated):
            groups.update(group.decode() for group in other.colocation_groups())
            op.device = op.device or other.device
        if groups:
            op._attrs["_class"] = tuple(sorted(groups))

    def get_operations(self) -> list[Operation]:
        """Give a new list of all the ops, in the order in which they were made."""
        with self._lock:
            return list(self._ops.values())

    def get_operation_by_name(self, name: str) -> Operation:
        """Find an op by its full name, which has no `:0`, or raise KeyError."""
        if not isinstance(name, str):
            raise TypeError(f"An operation's name is a string, not a {type(name).__name__}.")
        return self.as_graph_element(name, allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        """Find a tensor by its op's name and output index, as in `dense/BiasAdd:0`."""
        if not isinstance(name, str):
            raise TypeError(f"A tensor's name is a string, not a {type(name).__name__}.")
        return self.as_graph_element(name, allow_operation=False)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """Find the tensor or operation of this graph that `obj` is, names or stands for."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, str | bytes):
            name = obj.decode() if isinstance(obj, bytes) else obj
            return self._find(name, allow_tensor, allow_operation)
        allowed = [Tensor] * allow_tensor + [Operation] * allow_operation
        if not any(kind in type(obj).__mro__ for kind in allowed):
            wanted = " or ".join(kind.__name__ for kind in allowed)
            raise TypeError(f"Can not convert a {type(obj).__name__} into a {wanted}.")
        if obj.graph is not self:
            op = obj.op if isinstance(obj, Tensor) else obj
            raise ValueError(
                op._explain(
                    "is not an element of this graph.\nIt was built in another graph, perhaps "
                    "before tf.reset_default_graph() or outside `with graph.as_default()`."
                )
            )
        return obj

    def _find(self, name: str, allow_tensor: bool, allow_operation: bool) -> Any:
        op_name, colon, index = name.partition(":")
        if colon and not allow_tensor:
            raise ValueError(f"'{name}' names a tensor, not an operation. Write '{op_name}'.")
        if not colon and not allow_operation:
            raise ValueError(f"'{name}' is not the name of a tensor. Write '{name}:0'.")
        if colon and not index.isdigit():
            raise ValueError(f"'{name}' is not of the form '<operation>:<output index>'.")
        if op_name not in self._ops:
            problem = f"The graph has no operation named '{op_name}'."
            raise KeyError(MissingName(problem, op_name, self._ops))
        op = self._ops[op_name]
        if colon and int(index) >= len(op.outputs):
            raise KeyError(f"There is no tensor '{name}': the op has {len(op.outputs)} outputs.")
        return op.outputs[int(index)] if colon else op

    @property
    def _nodes_by_name(self) -> dict[str, Operation]:
        return self._ops

    @property
    def _c_graph(self) -> Graph:
        return self

    @property
    def _functions(self) -> dict[str, object]:
        """There are none, since a function is built wherever it is called."""
        return {}

    @property
    def _names_in_use(self) -> dict[str, int]:
        return self._name_counts

    @property
    def _name_stack(self) -> str:
        return self._scopes.name

    @property
    def version(self) -> int:
        return len(self._ops)

    @property
    def finalized(self) -> bool:
        return self._finalized

    def finalize(self) -> None:
        """Make it an error to add ops or collection entries from now on."""
        self._finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._finalized = False

    def _check_not_finalized(self) -> None:
        if self._finalized:
            raise RuntimeError(
                "Graph is finalized and cannot be modified. Build every op before finalize(), "
                "which Supervisor and MonitoredSession also call."
            )

    def prevent_feeding(self, tensor: Tensor) -> None:
        """Make feeding `tensor` an error, as when its constant value has been relied on."""
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        """Say whether a tensor may be fed, which one inside a while loop may not."""
        return tensor not in self._unfeedable and not regions.enclosing_loop(tensor.op._region)

    def prevent_fetching(self, op: Operation) -> None:
        """Make it an error for a session to fetch `op` or its outputs."""
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        """Say whether a tensor or op may be fetched, which one inside a loop may not."""
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        # TensorFlow builds the gradient of a conditional outside any branch.
        around = regions.lineage(op._region)
        is_outside = all(isinstance(r, regions.Branch) and r.origin is not r for r in around)
        is_hidden = (replication := replication_of(op)) and not replication.shows_first
        return is_outside and op not in self._unfetchable and not is_hidden

    def _spread_over(self, devices: tuple[str, ...]) -> None:
        self._mesh_devices = devices

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """Give the ops as a GraphDef message, without collections or variables' values."""
        return protobuf.codec.graph_def(self, from_version, add_shapes)

    @property
    def graph_def_versions(self) -> Any:
        return self.as_graph_def(from_version=self.version).versions

    # Collections

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        """List the names of the collections, leaving out keys that are not strings."""
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append any object to the list called `name`, even if it is already there."""
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        """Append `value` once to each collection named; a string counts as one name."""
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """Give the collection's own list, so that changing the list changes the graph."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """Copy a collection, keeping the items whose names start with the pattern `scope`."""
        items = list(self._collections.get(name, ()))
        if scope is None:
            return items
        pattern = re.compile(scope)
        return [item for item in items if hasattr(item, "name") and pattern.match(item.name)]

    def clear_collection(self, name: Any) -> None:
        """Remove a collection and its key; one that does not exist is no error."""
        self._check_not_finalized()
        self._collections.pop(name, None)

    # Scopes

    def as_default(self) -> contextlib.AbstractContextManager[Graph]:
        """Make new ops go into this graph during a `with` block, in this thread only."""
        return defaults.pushed(defaults.stacks.graphs, self)

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """Put `name` in the current scope and number it if it is taken, ignoring case."""
        if self._scopes.name:
            name = f"{self._scopes.name}/{name}"
        key, counts = name.lower(), self._name_counts
        with self._lock:
            number = counts.get(key, 0)
            if mark_as_used:
                counts[key] = number + 1
            if not number:
                return name
            while f"{key}_{number}" in counts:
                number += 1
            if mark_as_used:
                counts[f"{key}_{number}"] = 1
        return f"{name}_{number}"

    def _scope_for(self, name: str | None) -> str:
        """Reserve the scope that `name` opens here. A trailing slash makes a name absolute."""
        if not name:
            return ""
        if isinstance(name, bytes):
            name = name.decode()
        if not (_VALID_INNER_NAME if self._scopes.name else _VALID_NAME).fullmatch(name):
            raise ValueError(
                f"'{name}' is not a valid scope name. Use letters, digits, '.', '-', '_' and '/'."
            )
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix op names in a block with `name`, made unique unless it ends with a slash."""
        scope = self._scope_for(name)
        with self._scopes.changed(name=scope):
            yield scope and scope + "/"

    def get_name_scope(self) -> str:
        """Give the prefix that new ops' names will have, without its last slash."""
        return self._scopes.name

    @contextlib.contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Make new ops wait for `control_inputs`. None also leaves any loop, branch or replica."""
        if control_inputs is None:
            with self._scopes.changed(control_inputs=(), region=None, replication=None):
                yield
            return
        ops = dict.fromkeys([*self._scopes.control_inputs, *map(self._as_op, control_inputs)])
        with self._scopes.changed(control_inputs=tuple(ops)):
            yield

    def _as_op(self, item: Any) -> Operation:
        element = self.as_graph_element(getattr(item, "op", item))
        return element.op if isinstance(element, Tensor) else element

    @contextlib.contextmanager
    def device(self, device_name_or_function: Any) -> Iterator[None]:
        """Set the device of a block's ops, by name or by a function of the op; None resets it."""
        scope = device_name_or_function
        if scope is not None and not callable(scope):
            scope = devices.canonical_name(scope)
        with self._scopes.changed(devices=() if scope is None else (*self._scopes.devices, scope)):
            yield

    @contextlib.contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        """Place the ops of a `with` block beside `op`, ignoring the device scopes around it."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True.")
        kept = () if ignore_existing else self._scopes.colocated
        added = () if op is None else (self._as_op(op),)
        with self._scopes.changed(colocated=kept + added, devices=()):
            yield

    @contextlib.contextmanager
    def container(self, container_name: str) -> Iterator[str]:
        """Name the container that holds the state of variables and queues made in a block."""
        with self._scopes.changed(container=container_name):
            yield container_name

    @contextlib.contextmanager
    def gradient_override_map(self, op_type_map: dict[str, str]) -> Iterator[None]:
        """Have ops of the given types, built in this block, use other registered gradients."""
        if not isinstance(op_type_map, Mapping) or not all(
            isinstance(name, str) for pair in op_type_map.items() for name in pair
        ):
            raise TypeError("op_type_map must be a dictionary from strings to strings.")
        overrides = {**self._scopes.gradient_overrides, **op_type_map}
        with self._scopes.changed(gradient_overrides=overrides):
            yield

    def _get_control_flow_context(self) -> regions.Region | None:
        return self._scopes.region

    def _inside(self, region: regions.Region | None) -> contextlib.AbstractContextManager[None]:
        """Build in `region`. Outer control dependencies belong to its owner, not to its ops."""
        return self._scopes.changed(region=region, control_inputs=(), is_eager=False)
