"""`Layer`, which is `tf.keras.layers.Layer`: a function that makes its variables when first called.

`scoped.py` has the subclass that takes part in variable scopes, which is `tf.layers.Layer`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import math
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jflow.autograph.conversion import call_converted
from jflow.graph import behavior, dtypes, nest, raw
from jflow.graph.arguments import unsupported
from jflow.graph.composite import CompositeTensor
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph, get_default_session
from jflow.graph.eager import (
    executing_eagerly,
    executing_eagerly_outside_functions,
    graph_mode,
    is_symbolic,
)
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, init_scope, name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import identifiers, naming
from jflow.layers.autocast import DtypePolicy, casting
from jflow.layers.calls import (
    Call,
    History,
    as_shapes,
    as_tensor,
    has_history,
    is_wirable,
    masks_of,
    shapes_of,
)
from jflow.layers.holder import Holder, following
from jflow.layers.input_spec import assert_input_compatibility
from jflow.layers.keras import state
from jflow.layers.keras.objects import deserialize_layer
from jflow.ops.maths.casts import cast
from jflow.ops.variables import initializers
from jflow.ops.variables.assignment import assign
from jflow.ops.variables.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
)

if TYPE_CHECKING:
    from jflow.layers.keras.metrics.metric import Metric

_OPTIONS = [
    "activity_regularizer",
    "autocast",
    "batch_input_shape",
    "batch_size",
    "input_shape",
    "weights",
]


@dataclasses.dataclass
class _Added:
    """A metric of `add_metric`, with its result in each call. It is no member of its layer."""

    metric: Metric
    results: list[Tensor] = dataclasses.field(default_factory=list)


class _Running(threading.local):
    """What the layers whose `call` is running pass down to those that they call."""

    inputs: Any = None
    training: Any = None


_running = _Running()
_AS_THEY_ARE = contextlib.nullcontext()


@contextlib.contextmanager
def passing_down(training: Any) -> Iterator[None]:
    """Give `training`, unless it is None, to the layers called in a block that set none."""
    outer = _running.training
    _running.training = outer if training is None else training
    try:
        yield
    finally:
        _running.training = outer


class Layer(Holder):
    """Subclasses define `call`, and make their variables with `add_weight` in `build`."""

    # These are class attributes because some subclasses never call `__init__`.
    built = False
    supports_masking = False
    input_spec: Any = None
    _dtype: Any = None
    _dynamic = False
    _autocast = False
    _policy: DtypePolicy | None = None
    _narrow_dtype: str | None = None
    """The dtype in which it computes, where that is not the dtype of its variables."""
    _cast_variables: tuple[Variable, ...] = ()
    _takes_default_policy = _reads_variables_cast = True
    _follows_version_2 = True
    """Whether, under version 2's behaviour, it has floatx for its dtype and casts inputs to it."""

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        dynamic: bool = False,
        **kwargs: Any,
    ) -> None:
        for key in kwargs.keys() - _OPTIONS:
            raise TypeError(f"{type(self).__name__} has no keyword argument named '{key}'.")
        super().__init__(trainable)
        self._dynamic = dynamic
        self.activity_regularizer = kwargs.get("activity_regularizer")
        policy = DtypePolicy.default if dtype is None and self._takes_default_policy else dtype
        if isinstance(policy, DtypePolicy):
            self._policy, dtype = policy, policy.variable_dtype
            self._narrow_dtype = policy.compute_dtype if policy.should_cast_variables else None
        self._dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype.name
        if behavior.enabled.layer_dtypes and self._follows_version_2:
            self._dtype = self._dtype or state.floatx()
            self._autocast = True
        self._autocast = kwargs.get("autocast", self._autocast)
        self._inbound_nodes: list[Call] = []
        self._outbound_nodes: list[Call] = []
        self._initial_weights = kwargs.get("weights")
        if kwargs.get("batch_input_shape") is not None:
            self._batch_input_shape = tuple(kwargs["batch_input_shape"])
        elif kwargs.get("input_shape") is not None:
            self._batch_input_shape = (kwargs.get("batch_size"), *kwargs["input_shape"])
        self._init_set_name(name)

    def _init_set_name(self, name: Any) -> None:
        self._name = name or naming.numbered(naming.snake_case(type(self).__name__))

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> Any:
        """The name of the dtype of the variables. Unless given, it is that of the first input."""
        return self._dtype

    @property
    def _compute_dtype(self) -> str | None:
        return self._narrow_dtype or self.dtype

    @property
    def dynamic(self) -> bool:
        """Whether it, or a layer within it, can be called only on eager tensors."""
        return any(getattr(layer, "_dynamic", False) for layer in self._family())

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}
        if self._dynamic:
            config["dynamic"] = True
        if hasattr(self, "_batch_input_shape"):
            config["batch_input_shape"] = self._batch_input_shape
        if type(self).get_config is Layer.get_config:
            taken = inspect.getfullargspec(type(self).__init__).args[1:]
            if lost := [name for name in taken if name not in (*config, "dynamic")]:
                raise NotImplementedError(
                    f"{type(self).__name__} takes the arguments {lost}, which a configuration "
                    "would lose. Define get_config, and add them to what super() gives."
                )
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    # Calling

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return inputs

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "_inbound_nodes"):
            raise AttributeError(f"{type(self).__name__}.__init__ must call super().__init__().")
        leaves = nest.flatten(inputs)
        if any(map(_is_literal, leaves)):
            leaves = [convert(x) if _is_literal(x) else x for x in leaves]
            inputs = nest.pack_sequence_as(inputs, leaves)
        if is_eager := executing_eagerly():
            if any(map(_is_symbolic, leaves)):
                with graph_mode():
                    return Layer.__call__(self, inputs, *args, **kwargs)
            if _running.inputs is None:
                self._clear_eager_losses()
        mask = masks_of(inputs)
        arguments = self._with_implied_arguments(mask, args, kwargs)
        taken = nest.map_structure(self._in_own_dtype, inputs) if self._autocast else inputs
        assert_input_compatibility(self.input_spec, taken, self.name)
        with name_scope(self._name_scope(), values=leaves):
            self._build_once(taken)
            outputs = self._call_within(taken, args, arguments)
            outputs = outputs if is_eager else _distinct_from(leaves, outputs)
        self._record(Call(inputs, args, kwargs, outputs), arguments.get("mask", mask))
        return outputs

    def _in_own_dtype(self, x: TensorLike) -> TensorLike:
        if not (isinstance(x, Tensor) and x.dtype.is_floating and "float" in (self.dtype or "")):
            return x
        if (result := cast(x, self._compute_dtype)) is not x:
            vars(result)["_keras_mask"] = masks_of(x)
        return result

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Call the layer as `layer(inputs)` does, building it first if need be."""
        return self(inputs, *args, **kwargs)

    def _name_scope(self) -> str:
        return self.name

    @functools.cached_property
    def _call_parameters(self) -> list[str]:
        return list(inspect.signature(self.call).parameters)

    @functools.cached_property
    def _takes_any_keyword(self) -> bool:
        return type(self).call is not Layer.call and bool(inspect.getfullargspec(self.call).varkw)

    def _with_implied_arguments(self, mask: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        """Add the inputs' mask and an enclosing layer's `training`, if `call` takes them."""
        names = self._call_parameters
        takes_any, implied = self._takes_any_keyword, {}
        for name, value in (("mask", mask), ("training", _running.training)):
            if not (takes_any or name in names) or name in names[: 1 + len(args)]:
                continue
            if value is None and name == "training":
                value = state.implied_training()
            if value is not None and kwargs.get(name) is None:
                implied[name] = value
        return kwargs | implied

    def _build_once(self, inputs: Any) -> None:
        if self.built:
            return
        leaves = nest.flatten(inputs)
        if self._dtype is None and leaves and hasattr(leaves[0], "dtype"):
            self._dtype = dtypes.as_dtype(leaves[0].dtype).base_dtype.name
        if self._policy and self._policy.compute_dtype is None and leaves:
            given = dtypes.as_dtype(getattr(leaves[0], "dtype", self._dtype)).base_dtype
            is_other = given.is_floating and given.name != self._dtype
            self._narrow_dtype = given.name if is_other else None
        has_shapes = all(hasattr(x, "shape") for x in leaves)
        self.build(nest.map_structure(lambda x: x.shape, inputs) if has_shapes else None)
        self.built = True
        for variable in self._counted(Variable):
            if not hasattr(variable, "_name_in_layer"):  # `add_weight` has seen to the others.
                state.track_variable(variable)
        state.restore_pending()
        if self._initial_weights is not None:
            if executing_eagerly_outside_functions():
                return self.set_weights(self._initial_weights)
            # TensorFlow's initializers would discard these, so here they assign them too.
            session = get_default_session()
            for weight, value in self._paired_with_weights(self._initial_weights):
                with init_scope():
                    weight.initializer._update_input(1, convert(value, weight.dtype))
                if session is not None and session.graph is weight.graph:
                    session.run(weight.initializer)

    @property
    def _is_in_a_call(self) -> bool:
        return _running.inputs is not None

    def _call_within(self, inputs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        outer, _running.inputs = _running.inputs, inputs
        given = dict(zip(self._call_parameters[1:], args)) | kwargs
        try:
            with passing_down(given.get("training")), self._casting():
                if executing_eagerly():
                    outputs = self.call(inputs, *args, **kwargs)
                elif self._dynamic:
                    return self._stand_ins(inputs)
                else:
                    outputs = call_converted(self.call, inputs, *args, **kwargs)
            if outputs is None:
                raise ValueError(f"The call method of layer {self.name} must return a tensor.")
            if self.activity_regularizer:
                self._regularize_activity(outputs)
            return outputs
        finally:
            _running.inputs = outer

    def _casting(self) -> contextlib.AbstractContextManager[None]:
        if self._narrow_dtype is None:
            return _AS_THEY_ARE
        # A recurrent layer goes straight to the `call` of its cell.
        return casting([layer for layer in self._family() if isinstance(layer, Layer)])

    def _stand_ins(self, inputs: Any) -> Any:
        """Give placeholders for the outputs of a dynamic layer, which follow from its inputs."""
        shapes = self.compute_output_shape(nest.map_structure(lambda x: x.shape, inputs))
        with control_dependencies(list(map(raw.Identity, nest.flatten(inputs)))):
            return nest.map_structure(self._placeholder, as_shapes(shapes))

    def _regularize_activity(self, outputs: Any) -> None:
        with name_scope("ActivityRegularizer"):
            for output in nest.flatten(outputs):
                loss = self.activity_regularizer(output)  # type: ignore[misc]
                self.add_loss(loss / cast(raw.Shape(output)[0], loss.dtype))

    def _record(self, call: Call, mask: Any) -> None:
        outputs: list[Any] = nest.flatten(call.outputs)
        masks = nest.flatten(self._masks_for_outputs(call.inputs, mask))
        if executing_eagerly():
            is_kept = any(map(_is_symbolic, outputs))
        else:  # A function may be traced many times, and its tensors are of no use outside.
            is_kept = not state.runs_updates_at_once() or any(
                map(has_history, nest.flatten(call.inputs))
            )
            is_kept = is_kept or hasattr(self, "is_placeholder")
        for output, computed in zip(outputs, masks):
            if computed is not None and isinstance(output, Tensor):
                vars(output)["_keras_mask"] = computed
        if is_kept:
            self._keep(call)

    def _masks_for_outputs(self, inputs: Any, mask: Any) -> Any:
        has_masks = self.supports_masking or type(self).compute_mask is not Layer.compute_mask
        return self.compute_mask(inputs, mask) if has_masks else None

    def _keep(self, call: Call) -> None:
        call.outbound_layer = self
        for source, *_ in call.iterate_inbound():
            source._outbound_nodes.append(call)
        for index, output in enumerate(nest.flatten(call.outputs)):
            if is_wirable(output):
                vars(output)["_keras_history"] = History(self, len(self._inbound_nodes), index)
        self._inbound_nodes.append(call)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self.supports_masking and any(each is not None for each in nest.flatten(mask)):
            raise TypeError(f"Layer {self.name} was given a mask, but does not support masking.")
        return mask

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Find the shape by calling the layer: in a scratch graph, unless it has variables."""
        if not self._dynamic:
            if executing_eagerly_outside_functions():
                return self._trial(input_shape, self, lambda output: output.shape)
            if not self.weights and type(self).build is Layer.build:
                with Graph().as_default():
                    return self._trial(input_shape, self.call, lambda output: output.shape)
        raise NotImplementedError(f"{type(self).__name__} must define compute_output_shape.")

    def _trial(
        self, input_shape: Any, call: Callable[[Any], Any], observe: Callable[[Tensor], object]
    ) -> Any:
        """Make a call on placeholders, and keep nothing of it but any new variables."""
        with graph_mode(), self._leaving_no_trace():
            inputs = nest.map_structure(self._placeholder, as_shapes(input_shape))
            return nest.map_structure(observe, call(inputs))

    def _placeholder(self, shape: TensorShape) -> Tensor:
        return raw.Placeholder(dtype=self.dtype or state.floatx(), shape=shape)

    @contextlib.contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        layers = self._family(uncounted=True)
        names = "_inbound_nodes", "_outbound_nodes", "_losses", "_updates"
        lists = [getattr(layer, name, []) for layer in layers for name in names]
        lengths = list(map(len, lists))
        try:
            yield
        finally:
            for entries, length in zip(lists, lengths):
                # The loss of a regularizer comes with a new variable, and stays with it.
                entries[length:] = [x for x in entries[length:] if type(x) is tuple and not x[1]]

    def compute_output_signature(self, input_signature: Any) -> Any:
        """Give the outputs' TensorSpecs for those of the inputs, all in the layer's dtype."""
        specs = nest.flatten(input_signature)
        if not all(isinstance(spec, TensorSpec) for spec in specs):
            raise TypeError(f"compute_output_signature takes TensorSpecs, not {input_signature}.")
        shapes = self.compute_output_shape(nest.map_structure(lambda x: x.shape, input_signature))
        dtype = self._compute_dtype or specs[0].dtype
        return nest.map_structure(lambda shape: TensorSpec(shape, dtype), shapes)

    def _call_at(self, node_index: int) -> Call:
        if not self._inbound_nodes:
            raise AttributeError(f"Layer {self.name} has no input or output until it is called.")
        return self._inbound_nodes[node_index]

    def get_input_at(self, node_index: int) -> Any:
        """Give the inputs of one of the layer's calls, which are numbered from 0."""
        return self._call_at(node_index).inputs

    def get_output_at(self, node_index: int) -> Any:
        """Give the outputs of one of the layer's calls, which are numbered from 0."""
        return self._call_at(node_index).outputs

    def get_input_shape_at(self, node_index: int) -> Any:
        """Give the shapes of the inputs of call number `node_index`, as tuples."""
        return shapes_of(self.get_input_at(node_index))

    def get_output_shape_at(self, node_index: int) -> Any:
        """Give the shapes of the outputs of call number `node_index`, as tuples."""
        return shapes_of(self.get_output_at(node_index))

    def get_input_mask_at(self, node_index: int) -> Any:
        """Give the masks of the inputs of call number `node_index`, with None for no mask."""
        return masks_of(self.get_input_at(node_index))

    def get_output_mask_at(self, node_index: int) -> Any:
        """Give the masks of the outputs of call number `node_index`, with None for no mask."""
        return masks_of(self.get_output_at(node_index))

    inbound_nodes = property(lambda self: self._inbound_nodes)
    outbound_nodes = property(lambda self: self._outbound_nodes)
    submodules = property(lambda self: tuple(self._family(uncounted=True)[1:]))
    input_mask = property(lambda self: self.get_input_mask_at(0))
    output_mask = property(lambda self: self.get_output_mask_at(0))
    input = property(lambda self: self.get_input_at(0))
    output = property(lambda self: self.get_output_at(0))
    input_shape = property(lambda self: self.get_input_shape_at(0))
    output_shape = property(lambda self: self.get_output_shape_at(0))

    # Variables

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        partitioner: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        collections: Any = None,
        *,
        experimental_autocast: bool = True,
        getter: Callable[..., Variable] | None = None,
    ) -> Any:
        """Make a variable that this layer owns, by default a trainable scalar of its dtype."""
        dtype = dtypes.as_dtype(dtype or self.dtype or dtypes.float32).base_dtype
        self._dtype = self._dtype or dtype.name
        trainable = is_trainable(trainable, synchronization)
        make = functools.partial(self._variable_from, getter) if getter else self._make_variable
        variable = make(
            name,
            () if shape is None else shape,
            dtype,
            identifiers.get_initializer(initializer),
            regularizer,
            trainable=trainable,
            constraint=constraint,
            partitioner=partitioner,
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
            collections=collections,
        )
        self._track(variable, trainable)
        is_wanted = experimental_autocast and self._reads_variables_cast
        if self._narrow_dtype and is_wanted and dtype.is_floating:
            self._cast_variables += (variable,)
        return variable

    def _variable_from(
        self,
        getter: Callable[..., Variable],
        name: str | None,
        shape: object,
        dtype: dtypes.DType,
        initializer: object,
        regularizer: object,
        **options: object,
    ) -> Variable:
        unsupported("add_weight with a getter", regularizer=regularizer)
        return getter(name=name, shape=shape, dtype=dtype, initializer=initializer, **options)

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        """Call `add_weight`, of which this is the older name."""
        return self.add_weight(*args, **kwargs)

    def _make_variable(
        self, name: Any, shape: Any, dtype: Any, initializer: Any, regularizer: Any, **options: Any
    ) -> Any:
        if options.pop("partitioner") is not None:
            raise NotImplementedError("Only the layers of tf.layers support a partitioner.")
        if initializer is None:
            initializer = (
                initializers.GlorotUniform() if dtype.is_floating else initializers.Zeros()
            )
        if callable(initializer):
            initializer = functools.partial(initializer, TensorShape(shape).as_list(), dtype=dtype)
        options["use_resource"] = options["use_resource"] is not False
        variable = state.track_variable(Variable(initializer, name=name, dtype=dtype, **options))
        vars(variable)["_name_in_layer"] = name
        self._regularize(variable, regularizer)
        return variable

    def _regularize(self, variable: Variable, regularizer: Any) -> None:
        if regularizer is None:
            return
        if executing_eagerly_outside_functions():
            return self.add_loss(functools.partial(regularizer, variable))
        with name_scope(f"{variable.op.name}/Regularizer/"), init_scope():
            loss = regularizer(variable)
        if loss is not None:
            self._keep_loss(convert(loss), False)

    def _paired_with_weights(self, values: Any) -> list[tuple[Any, np.ndarray]]:
        wanted, given = (
            [tuple(w.shape.as_list()) for w in self.weights],
            list(map(np.shape, values)),
        )
        if given != wanted:
            raise ValueError(f"Layer {self.name} has weights of shapes {wanted}, not {given}.")
        return [(w, np.asarray(v, w.dtype.as_numpy_dtype)) for w, v in zip(self.weights, values)]

    def get_weights(self) -> list[np.ndarray]:
        """Give the values of `weights` as NumPy arrays, read in Keras's session."""
        if executing_eagerly_outside_functions():
            return [weight.eval() for weight in self.weights]
        return state.get_session(self.weights).run(self.weights)

    def set_weights(self, weights: Any) -> None:
        """Load arrays into the weights, in the order and shapes that `get_weights` gives."""
        for weight, value in self._paired_with_weights(weights):
            weight.load(value, state.get_session([weight]))

    def count_params(self) -> int:
        """Count the elements of all the weights, trainable or not, once they are built."""
        if not self.built:
            raise ValueError(f"Layer {self.name} has no parameters until it is built or called.")
        return sum(math.prod(weight.shape.as_list()) for weight in self.weights)

    # Losses and updates

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        for loss in nest.flatten(losses):
            if callable(loss) and executing_eagerly_outside_functions():
                self._losses.append((loss, False))
                continue
            value = loss() if callable(loss) else loss
            if value is not None:
                value = convert(value, preferred_dtype=dtypes.as_dtype(state.floatx()))
                self._keep_loss(value, not callable(loss) and self._is_conditional(value, inputs))

    def _keep_loss(self, loss: Tensor, conditional: bool) -> None:
        Holder._has_eager_losses |= executing_eagerly()
        self._losses.append((loss, conditional))

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Note ops, or functions that build them, that should run with each training step."""
        at_once = state.runs_updates_at_once()
        for update in updates if _are_pairs(updates) else nest.flatten(updates):
            if callable(update) and at_once and not (self.trainable or self.stateful):
                continue
            value = update() if callable(update) else update
            if value is not None:
                if isinstance(value, tuple):
                    value = assign(*value)
                if not at_once:
                    op = get_default_graph()._as_op(value)
                    self._updates.append((op, self._is_conditional(op, inputs)))

    def _is_conditional(self, item: Tensor | Operation, inputs: Any) -> bool:
        """Say whether a loss or an update belongs to the inputs of one call."""
        if inputs is not None or executing_eagerly():
            return True
        return _running.inputs is not None and bool(following([item], _running.inputs))  # type: ignore[type-var]

    # Metrics

    def add_metric(
        self, value: Tensor, aggregation: str | None = None, name: str | None = None
    ) -> None:
        """Have `fit` and `evaluate` report a Metric's result, or the "mean" of any other tensor."""
        metric: Any = getattr(value, "_metric_obj", None)
        if aggregation != "mean" and (aggregation is not None or metric is None):
            raise ValueError("add_metric needs aggregation='mean', or else the result of a Metric.")
        if metric is None and name is None:
            raise ValueError("add_metric needs a name, under which to report the value.")
        added, name = vars(self).setdefault("_added", {}), metric.name if metric else name
        if name not in added:
            # A metric is a layer itself, so its module cannot be imported here.
            mean = {"class_name": "Mean", "config": {"name": name}}
            added[name] = _Added(metric if aggregation is None else deserialize_layer(mean))
        result = value if aggregation is None else added[name].metric(value)
        if not executing_eagerly():
            added[name].results.append(result)

    def _added_entries(self) -> list[_Added]:
        first, *others = self._family()
        return [
            each for layer in (*others, first) for each in getattr(layer, "_added", {}).values()
        ]

    def _added_metrics(self) -> list[Metric]:
        return list(dict.fromkeys(each.metric for each in self._added_entries()))

    def _results_of(self, metric: Metric) -> list[Tensor]:
        return [x for each in self._added_entries() if each.metric is metric for x in each.results]

    @property
    def metrics(self) -> list[Metric]:
        return self._added_metrics()


def _are_pairs(updates: Any) -> bool:
    """Say whether a list has `(variable, new_value)` among its updates."""
    pairs = (each for each in updates if isinstance(each, tuple)) if type(updates) is list else ()
    return any(len(pair) == 2 and isinstance(pair[0], Variable) for pair in pairs)


def _is_symbolic(value: object) -> bool:
    if isinstance(value, CompositeTensor):
        return any(map(is_symbolic, value._components()))
    return is_symbolic(as_tensor(value))


def _is_literal(value: Any) -> bool:
    return isinstance(value, np.ndarray | float | int)


def _distinct_from(inputs: list[TensorLike], outputs: Any) -> Any:
    """Copy any output that is an input with a history, which recording the call would replace."""
    given = set(map(id, inputs))
    traced = {id(x) for x in nest.flatten(outputs) if id(x) in given and has_history(x)}
    if not traced:
        return outputs
    return nest.map_structure(lambda x: raw.Identity(x) if id(x) in traced else x, outputs)
