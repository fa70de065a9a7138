"""`tf.function`. Called eagerly, it is traced once for each signature, and planned like a step.

While a graph is being built, its ops are built in place, where the passes can see them.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import ClassVar, cast

from jflow.autograph import options as autograph_options
from jflow.autograph.conversion import converted
from jflow.autograph.options import ConversionOptions, Features
from jflow.eager import effects
from jflow.eager.arguments import Carried, joined, split
from jflow.eager.computation import Computation
from jflow.eager.function_graph import FunctionGraph
from jflow.eager.graph import eager_mode, the_graph
from jflow.eager.replay import Replay
from jflow.graph import nest, raw, shapes
from jflow.graph.composite import CompositeTensor
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import (
    executing_eagerly,
    executing_eagerly_outside_functions,
    graph_mode,
    is_symbolic,
)
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Shape
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.ragged.spec import RaggedTensorSpec
from jflow.ops.ragged.tensor import Rows, as_rows

Arguments = tuple[tuple[object, ...], dict[str, object]]

_runs_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Have every `tf.function` just call its Python, which suits a debugger."""
    global _runs_eagerly
    _runs_eagerly = bool(run_eagerly)


def _split(arguments: Arguments, tensors: list[Tensor]) -> Hashable:
    args, kwargs = arguments
    return *[split(arg, tensors) for arg in args], split(kwargs, tensors) if kwargs else None


def _with_tensors(arguments: Arguments, tensors: Sequence[Tensor]) -> Arguments:
    return cast(Arguments, joined(arguments, iter(tensors)))


def _as_result(value: object) -> object:
    if value is None or isinstance(value, Operation):
        return None
    if isinstance(value, TensorArray):
        raise TypeError("A tf.function cannot return a TensorArray. Return its stack().")
    if isinstance(value, CompositeTensor | Carried):
        return value
    tensor = convert(value)
    return tensor if tensor._variable is None else raw.Identity(tensor, name="read")


@contextlib.contextmanager
def _tracing() -> Iterator[Graph]:
    """Start a trace. Without eager execution it is in the graph of the function's variables."""
    with eager_mode() if executing_eagerly_outside_functions() else contextlib.nullcontext():
        graph = get_default_graph()
        fresh = {"recorders": (), "given": {}, "trace_start": graph.version, "control_inputs": ()}
        with graph._scopes.changed(name="" if graph._is_eager else "trace", **fresh), graph_mode():
            yield graph


class ConcreteFunction:
    """One trace. Calling it takes the tensors of its arguments, flat or nested as they were.

    Attributes:
      inputs, outputs: its symbolic tensors.
      structured_outputs: what the Python function returned.
    """

    called: ClassVar[dict[ConcreteFunction, None] | None] = None
    """The traces that have run since `tf.summary.trace_on`."""

    def __init__(
        self,
        function: Function,
        arguments: Arguments,
        tensors: Sequence[Tensor],
        specs: Sequence[Shape],
    ) -> None:
        self._function, self.name = function, function.__name__
        with _tracing() as graph, graph._recording() as ops:
            pairs = zip(tensors, specs)
            self.inputs = [raw.Placeholder(dtype=x.dtype, shape=shape) for x, shape in pairs]
            # A variable's initial value may follow from the arguments of the first call.
            graph._scopes.given = dict(zip(self.inputs, tensors))
            self._home = graph
            args, kwargs = self._arguments = _with_tensors(arguments, self.inputs)
            self.structured_outputs = nest.map_structure(
                _as_result, function._python(*args, **kwargs)
            )
            self.outputs: list[Tensor] = []
            split(self.structured_outputs, self.outputs)
            self._effects = effects.in_order(ops)
        for op in ops:
            vars(op)["_is_in_function"] = True
        self._used = list(dict.fromkeys(x for op in ops for x in op.inputs if not is_symbolic(x)))
        self._used += [tensor for tensor in self.outputs if not is_symbolic(tensor)]
        # Such gradients are Python functions of this trace's symbolic tensors.
        self._can_replay = not any(
            "_gradient_op_type" in op._attrs or op.type == "EagerPyFunc" for op in ops
        )
        self._is_bare = isinstance(self.structured_outputs, Tensor)
        named = function.input_signature and nest.flatten(function.input_signature)
        self._spec_names = [getattr(x, "_spec_name", None) for x in tensors]
        names = [getattr(spec, "name", None) for spec in named or () for _ in _shapes(spec)]
        self._spec_names[: len(names)] = names

    @property
    def _input_names(self) -> list[str]:
        """Name each input after its `TensorSpec`, or else its parameter."""
        args, kwargs = self._arguments
        parameters = [*self._function._parameters, *["args"] * len(args)]
        names: list[str] = []
        for parameter, value in (*zip(parameters, args), *sorted(kwargs.items())):
            tensors: list[Tensor] = []
            split(value, tensors)
            names += [f"{parameter}_{at}" if at else parameter for at in range(len(tensors))]
        return [given or name for given, name in zip(self._spec_names, names)]

    @functools.cached_property
    def graph(self) -> FunctionGraph:
        inputs = {x.op: name for x, name in zip(self.inputs, self._input_names)}
        return FunctionGraph(self._home, inputs, [*(x.op for x in self.outputs), *self._effects])

    @property
    def structured_input_signature(self) -> Arguments:
        specs = map(TensorSpec.from_tensor, self.inputs, self._input_names)
        return cast(Arguments, joined(self._arguments, specs))  # type: ignore[arg-type]

    @property
    def output_shapes(self) -> object:
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> object:
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    @functools.cached_property
    def _computation(self) -> Computation:
        return Computation(self.inputs, self.outputs, self._effects)

    @functools.cached_property
    def _replay(self) -> Replay:
        return Replay(self.inputs, self.outputs, self._effects)

    @property
    def variables(self) -> list[object]:
        return [vars(x._variable)["_object"] for x in self._used if x._variable is not None]

    @property
    def trainable_variables(self) -> list[object]:
        return [variable for variable in self.variables if variable.trainable]  # type: ignore[attr-defined]

    def _run(self, tensors: Sequence[Tensor]) -> object:
        outputs: Sequence[Tensor]
        if (called := ConcreteFunction.called) is not None:
            called[self] = None
        if any(_follows(each, [*tensors, *self._used]) for each in the_graph()._scopes.recorders):
            if not self._can_replay:
                args, kwargs = _with_tensors(self._arguments, tensors)
                return nest.map_structure(
                    _as_result, self._function.python_function(*args, **kwargs)
                )
            outputs = self._replay(tensors)
        else:
            outputs = self._computation([tensor._value for tensor in tensors])
        return outputs[0] if self._is_bare else joined(self.structured_outputs, iter(outputs))

    def __call__(self, *args: object, **kwargs: object) -> object:
        tensors: list[Tensor] = []
        split(args, tensors)
        for name in (
            [*self._input_names[len(tensors) :], *self._function._parameters] if kwargs else ()
        ):
            split(kwargs.pop(name, None), tensors)
        if kwargs or len(tensors) != len(self.inputs):
            raise TypeError(f"This trace of {self.name} takes {len(self.inputs)} tensors.")
        for tensor, wanted in zip(tensors, self.inputs):
            _check(self.name, tensor, wanted.dtype, wanted._shape)
        if executing_eagerly():
            return self._run(tensors)
        return self._function._build(_with_tensors(self._arguments, tensors))


def _follows(recorder: object, tensors: Sequence[Tensor]) -> bool:
    follows = getattr(recorder, "follows", None)
    return follows is None or follows(tensors)


def _check(name: str, tensor: Tensor, dtype: object, shape: Shape) -> None:
    if tensor.dtype.base_dtype != dtype or not shapes.compatible(tensor._shape, shape):
        raise ValueError(
            f"Python inputs incompatible with input_signature: {name} takes {dtype!r} of shape "
            f"{shapes.show(shape)}, not {tensor.dtype!r} of shape {tensor.shape}."
        )


class Function:
    """What `tf.function` makes of a Python function."""

    __name__: str

    def __init__(
        self,
        python_function: Callable[..., object],
        input_signature: Sequence[object] | None = None,
        autograph: bool = True,
        relaxes_shapes: bool = False,
        features: Features = None,
    ) -> None:
        if not isinstance(input_signature, list | tuple | None):
            raise TypeError("input_signature must be a list or tuple of tf.TensorSpec.")
        self.__name__ = type(python_function).__name__
        functools.update_wrapper(self, python_function, updated=())
        self.python_function, self.input_signature = python_function, input_signature
        self._autograph, self._relaxes_shapes = autograph, relaxes_shapes
        self._conversion = ConversionOptions(recursive=True, optional_features=features)
        self._traces: dict[Hashable, ConcreteFunction] = {}
        self._widest: dict[Hashable, list[Shape]] = {}
        self._methods: dict[int, Function] = {}
        self._signature = inspect.signature(python_function)
        self._parameters = list(self._signature.parameters)

    def _python(self, /, *args: object, **kwargs: object) -> object:
        function = self.python_function
        scopes = get_default_graph()._scopes
        with autograph_options.enabled(self._autograph), scopes.changed(in_function=True):
            if self._autograph:
                function = converted(function, self._conversion, is_asked=True)
            return function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        """Give each object traces of its own, which do not keep it alive."""
        if instance is None:
            return self
        if (method := self._methods.get(key := id(instance))) is None:
            bound = types.MethodType(self.python_function, instance)
            method = Function(bound, self.input_signature, self._autograph, self._relaxes_shapes)
            reference = weakref.ref(instance, lambda _: self._methods.pop(key, None))
            vars(method).update(
                python_function=lambda *a, **k: self.python_function(reference(), *a, **k),
                _python=lambda *a, **k: self._python(reference(), *a, **k),
                __wrapped__=None,
                __signature__=method._signature,
            )
            self._methods[key] = method
        return _Bound(method, instance)

    def __call__(self, *args: object, **kwargs: object) -> object:
        if _runs_eagerly:
            return self.python_function(*args, **kwargs)
        arguments, tensors = self._bind(args, kwargs), list[Tensor]()
        key = _split(arguments, tensors)
        if not executing_eagerly() or any(map(is_symbolic, tensors)):
            return self._build(_with_tensors(arguments, tensors))
        return self._trace(key, arguments, tensors)._run(tensors)

    def get_concrete_function(self, *args: object, **kwargs: object) -> ConcreteFunction:
        """Trace for these arguments, in which a `tf.TensorSpec` may stand for a tensor."""
        if self.input_signature is not None and not (args or kwargs):
            args = tuple(self.input_signature)
        with _tracing():
            args, kwargs = nest.map_structure(_stand_in, (args, kwargs))
            arguments, tensors = self._bind(args, kwargs), list[Tensor]()
            key = _split(arguments, tensors)
        if not executing_eagerly_outside_functions():
            return ConcreteFunction(self, arguments, tensors, [x._shape for x in tensors])
        return self._trace(key, arguments, tensors)

    def _bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Arguments:
        """Write each call of the same meaning in the same way, and hold it to the signature."""
        if kwargs or len(args) != len(self._parameters):
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if (specs := self.input_signature) is not None:
            count = len(specs)
            leaves = nest.flatten_up_to(list(specs), list(args[:count]), check_types=False)
            given = list(map(self._fitted, nest.flatten(specs), leaves))
            args = (*nest.pack_sequence_as(list(specs), given), *args[count:])
        return args, kwargs

    def _fitted(self, spec: Tensor | RaggedTensorSpec, value: object) -> Rows:
        if isinstance(spec, RaggedTensorSpec):
            if not spec.is_compatible_with(rows := as_rows(value)):
                raise ValueError(f"{self.__name__} takes a {spec}, but was given {value!r}.")
            return rows
        try:
            tensor = convert(value, preferred_dtype=spec.dtype)
        except TypeError as error:
            raise ValueError(f"{self.__name__} has an input_signature, and {error}") from None
        _check(self.__name__, tensor, spec.dtype, shapes.to_shape(spec.shape))
        return tensor

    def _trace(
        self, key: Hashable, arguments: Arguments, tensors: list[Tensor]
    ) -> ConcreteFunction:
        specs = [tensor._shape for tensor in tensors]
        if self.input_signature is not None:
            given = [each for spec in nest.flatten(self.input_signature) for each in _shapes(spec)]
            specs[: len(given)] = given
        elif self._relaxes_shapes and (key, *specs) not in self._traces:
            specs = self._widest[key] = list(map(shapes.relax, self._widest.get(key, specs), specs))
        if (trace := self._traces.get(full := (key, *specs))) is None:
            made = the_graph()._variables_made
            trace = ConcreteFunction(self, arguments, tensors, specs)
            if made != (made := the_graph()._variables_made):
                # Later calls must not repeat what only served to make those variables.
                trace = ConcreteFunction(self, arguments, tensors, specs)
                if made != the_graph()._variables_made:
                    raise ValueError(
                        f"The tf.function {self.__name__} tried to create variables after its "
                        "first call. Make them outside it, or only if they do not exist yet."
                    )
            self._traces[full] = trace
        return trace

    def _build(self, arguments: Arguments) -> object:
        with graph_mode(), name_scope(self.__name__.strip("<>_") or "function"):
            return with_effects(lambda: self._python(*arguments[0], **arguments[1]))


def with_effects(build: Callable[[], object]) -> object:
    """Call a function that builds ops, and make its results wait for its effects, in order."""
    graph = get_default_graph()
    with graph._recording() as ops:
        result = nest.map_structure(_as_result, build())
    if graph._scopes.recorders and graph._scopes.given is not None:
        return result  # The function around this one orders the effects of both.
    outputs: list[Tensor] = []
    split(result, outputs)
    if not (awaited := effects.in_order(ops)):
        return result if outputs or result is not None else basic.no_op()
    if not outputs:
        return basic.group(awaited)
    with control_dependencies(awaited):
        return joined(result, map(raw.Identity, outputs))


class _Bound:
    """A method's function, and the object that has to outlive the call."""

    def __init__(self, method: Function, instance: object) -> None:
        self._method, self.__self__ = method, instance

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._method(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self._method, name)


def _shapes(spec: TensorSpec | RaggedTensorSpec) -> list[shapes.Shape]:
    is_ragged = isinstance(spec, RaggedTensorSpec)
    return spec._component_shapes() if is_ragged else [shapes.to_shape(spec.shape)]  # type: ignore[union-attr]


def _stand_in(value: object) -> object:
    if isinstance(value, RaggedTensorSpec):
        return value._placeholder()
    if not isinstance(value, TensorSpec):
        return value
    tensor = raw.Placeholder(dtype=value.dtype, shape=value.shape)
    vars(tensor)["_spec_name"] = value.name
    return tensor


def function(
    func: Callable[..., object] | None = None,
    input_signature: Sequence[object] | None = None,
    autograph: bool = True,
    experimental_autograph_options: Features = None,
    experimental_relax_shapes: bool = False,
    experimental_compile: bool | None = None,
) -> Callable[..., object]:
    """Decorate a function of tensors, to run as one step that XLA compiles once it is hot.

    Its effects, such as assignments, all happen, and in the order of its lines.
    """
    options = input_signature, autograph, experimental_relax_shapes, experimental_autograph_options
    return (lambda func: Function(func, *options)) if func is None else Function(func, *options)
