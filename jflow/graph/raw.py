"""Building any op from its signature: `raw.MatMul(a, b, transpose_a=True, name=name)`.

Inputs come first, by position or name, then attributes by name; None means an attribute's default.
The result is a tensor, a list for a list output, a named tuple for several outputs, or the
operation if it has none. An attribute that starts with an underscore is a mark of jflow's own.
Inputs are converted and checked as TensorFlow would.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from jflow.graph import errors, signatures, source
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.signatures import REQUIRED, Argument, Attribute, Signature
from jflow.graph.tensor import Operators, Tensor

if TYPE_CHECKING:
    from typing import Any  # At run time, `raw.Any` is the op.


def __getattr__(op_type: str) -> Callable[..., Any]:
    if not signatures.exists(op_type):
        raise AttributeError(f"There is no op named {op_type}.")
    globals()[op_type] = builder = functools.partial(build, op_type)
    return builder


def build(op_type: str, /, *args: Any, name: str | None = None, **kwargs: Any) -> Any:
    graph = get_default_graph()
    if graph._scopes.is_eager:
        return results(graph._run(op_type, args, name, kwargs))  # type: ignore[attr-defined]
    return results(checked_op(op_type, args, name, kwargs))


def build_op(op_type: str, /, *args: Any, name: str | None = None, **kwargs: Any) -> Operation:
    graph = get_default_graph()
    make = graph._run if graph._scopes.is_eager else checked_op  # type: ignore[attr-defined]
    return make(op_type, args, name, kwargs)


def checked_op(
    op_type: str, args: Sequence[Any], name: str | None, kwargs: dict[str, Any]
) -> Operation:
    signature = signatures.signature(op_type)
    if len(args) > len(signature.inputs):
        raise TypeError(f"{op_type} takes {len(signature.inputs)} inputs; name its attributes.")
    try:
        values = [*args, *(kwargs.pop(a.name) for a in signature.inputs[len(args) :])]
    except KeyError as error:
        raise TypeError(f"{op_type} is missing its input {error}.") from None
    flat: list[Any] = []
    for index, argument in enumerate(signature.inputs):
        if argument.is_list:
            if isinstance(values[index], Tensor | str | bytes):
                raise TypeError(f"Expected a list for '{argument.name}' of {op_type}.")
            values[index] = list(values[index])
        flat += values[index] if argument.is_list else [values[index]]
    with name_scope(name or op_type, values=flat) as scope:
        attrs: dict[str, Any] = {}
        try:
            inputs = _convert_inputs(signature, values, attrs)
            _add_attributes(signature, kwargs, attrs)
        except _Refusal as refusal:
            kind, problem = refusal.args
            if kind is _MISMATCH and get_default_graph()._scopes.is_eager:
                raise errors.invalid(f"{op_type} {problem}") from None
            kind = TypeError if kind is _MISMATCH else kind
            where = source.describe(source.user_line())
            raise kind(f"{op_type} '{scope[:-1]}' {problem}{where}") from None
        return get_default_graph()._add_op(op_type, inputs, attrs, scope[:-1])


def results(op: Operation) -> Any:
    """Group an op's outputs as its signature does."""
    if op._signature.is_single:
        return op.outputs[0]
    if not (declared := op._signature.outputs):
        return op._as_result()
    grouped = [op.outputs[span] for span in signatures.spans(declared, op._attrs)]
    if len(declared) > 1:
        return _result_type(op.type)(*grouped)
    return grouped[0] if op.outputs else op._as_result()


@functools.cache
def _result_type(op_type: str) -> Any:
    names = [argument.name for argument in signatures.signature(op_type).outputs]
    return collections.namedtuple(op_type, names, rename=True)


_MISMATCH = object()
"""Stands for the exception of a tensor of the wrong dtype, which is another when eager."""


class _Refusal(Exception):
    """Carries an exception class and a problem to where the op's name is known."""


def _convert_inputs(signature: Signature, values: list[Any], attrs: dict[str, Any]) -> list[Tensor]:
    # Tensors settle each type attribute first, so that Python values on either side follow them.
    for argument, value in zip(signature.inputs, values):
        if argument.type_attr and argument.type_attr not in attrs:
            for item in value if argument.is_list else [value]:
                if isinstance(item, Operators):
                    attrs[argument.type_attr] = item.dtype.base_dtype  # type: ignore[attr-defined]
                    break
    inputs: list[Tensor] = []
    for argument, value in zip(signature.inputs, values):
        if not argument.is_list:
            inputs.append(_convert_input(signature, argument, value, argument.name, attrs))
            continue
        tensors = [
            _convert_input(signature, argument, item, f"{argument.name}_{index}", attrs)
            for index, item in enumerate(value)
        ]
        found = len(tensors) if argument.count_attr else tuple(t.dtype.base_dtype for t in tensors)
        if attrs.setdefault(argument.count_attr or argument.types_attr or "", found) != found:
            raise _Refusal(ValueError, f"needs '{argument.name}' to match its other lists.")
        inputs += tensors
    return inputs


def _convert_input(
    signature: Signature, argument: Argument, value: Any, name: str, attrs: dict[str, Any]
) -> Tensor:
    wanted: DType | None = attrs.get(argument.type_attr) if argument.type_attr else argument.dtype
    if isinstance(value, Tensor):
        tensor = value
    elif isinstance(value, Operators):
        tensor = convert(value, None, name, as_ref=argument.is_ref)
    else:
        default = signature.attributes[argument.type_attr].default if argument.type_attr else None
        try:
            tensor = convert(value, wanted, name, None if default is REQUIRED else default)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) or hasattr(value, "op") else ValueError
            raise _Refusal(kind, f"cannot take this value for '{argument.name}'. {error}") from None
    found = tensor.dtype.base_dtype
    if wanted is not None and found is not wanted:
        raise _Refusal(
            _MISMATCH,
            f"needs '{argument.name}' to be {wanted.name}, but '{tensor.name}' is {found.name}. "
            "Tensors are never promoted: use tf.cast.",
        )
    if argument.is_ref and not tensor.dtype._is_ref_dtype:
        raise _Refusal(TypeError, f"needs '{argument.name}' to be a variable, not '{tensor.name}'.")
    if argument.type_attr:
        attrs[argument.type_attr] = found
    return tensor


def _add_attributes(signature: Signature, given: dict[str, Any], attrs: dict[str, Any]) -> None:
    for name, attribute in signature.attributes.items():
        value = given.pop(name, None)
        if name in attrs:
            pass
        elif value is None and attribute.default is not REQUIRED:
            attrs[name] = attribute.default
            continue
        elif value is None and attribute.kind != "shape":
            raise _Refusal(TypeError, f"needs a value for '{name}'.")
        else:
            try:
                attrs[name] = signatures.coerce(attribute.kind, value)
            except TypeError:
                problem = f"needs '{name}' to be of type {attribute.kind}, not {value!r}."
                raise _Refusal(TypeError, problem) from None
        _check_attribute(attribute, attrs[name])
    attrs.update((name, given.pop(name)) for name in list(given) if name.startswith("_"))
    if given:
        raise _Refusal(TypeError, f"has no argument named {', '.join(given)}.")


def _check_attribute(attribute: Attribute, value: Any) -> None:
    is_list = attribute.kind.startswith("list(")
    if attribute.allowed is not None:
        for item in value if is_list else [value]:
            if item in attribute.allowed:
                continue
            if isinstance(item, DType):
                listed = ", ".join(dtype.name for dtype in attribute.allowed)
                raise _Refusal(
                    TypeError, f"does not take {item.name}. Use tf.cast to get {listed}."
                )
            listed = ", ".join(attribute.allowed)
            raise _Refusal(ValueError, f"needs '{attribute.name}' in {listed}, not '{item}'.")
    if attribute.minimum is not None and (len(value) if is_list else value) < attribute.minimum:
        amount = f"{attribute.minimum} items" if is_list else attribute.minimum
        raise _Refusal(ValueError, f"needs '{attribute.name}' of at least {amount}, not {value}.")
