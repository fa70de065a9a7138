"""The nesting of an element. Unlike in `tf.nest`, a list is a leaf here: it becomes a tensor."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jflow.graph import nest
from jflow.graph.composite import (
    SparseTensor,
    SparseTensorValue,
    convert_to_tensor_or_sparse_tensor,
)
from jflow.graph.specs import SparseTensorSpec, TensorSpec, TypeSpec
from jflow.graph.tensor import Tensor
from jflow.ops.ragged.tensor import as_rows, is_ragged


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | Mapping) and not isinstance(value, SparseTensorValue)


def _children(node: Any) -> list[Any]:
    return [node[key] for key in sorted(node)] if isinstance(node, Mapping) else list(node)


def flatten(structure: Any) -> list[Any]:
    return flatten_up_to(structure, structure)


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """List the parts of `input_tree` that lie where `shallow_tree` has leaves."""
    if not is_sequence(shallow_tree):
        return [input_tree]

    def problem() -> str:
        return f"The two structures don't match: {input_tree!r} is not nested as {shallow_tree!r}."

    is_mapping = isinstance(shallow_tree, Mapping)
    if not is_sequence(input_tree) or is_mapping != isinstance(input_tree, Mapping):
        raise TypeError(f"{problem()} Elements nest in tuples and dictionaries, not in lists.")
    if len(shallow_tree) != len(input_tree) or (is_mapping and {*shallow_tree} != {*input_tree}):
        raise ValueError(problem())
    pairs = zip(_children(shallow_tree), _children(input_tree))
    return [leaf for pair in pairs for leaf in flatten_up_to(*pair)]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    if len(flat_sequence) != (wanted := len(flatten(structure))):
        raise ValueError(f"Could not pack {len(flat_sequence)} items as {wanted} leaves.")
    leaves = iter(flat_sequence)

    def fill(node: Any) -> Any:
        if not is_sequence(node):
            return next(leaves)
        return nest._sequence_like(node, [fill(child) for child in _children(node)])

    return fill(structure)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Apply `func` to each leaf of the first structure, and to what the others have there."""
    flat = [flatten_up_to(structure[0], other) for other in structure]
    return pack_sequence_as(structure[0], list(map(func, *flat)))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    first, second = (map_structure(lambda _: None, structure) for structure in (nest1, nest2))
    nest.assert_same_structure(first, second, check_types)


def normalize(element: Any) -> Any:
    """Convert each leaf to a tensor, unless it is sparse, ragged, a dataset or an optional."""

    def convert(index: int, leaf: Any) -> Any:
        if hasattr(leaf, "_type_spec"):
            return leaf
        if is_ragged(leaf):
            return as_rows(leaf)
        return convert_to_tensor_or_sparse_tensor(leaf, name=f"component_{index}")

    return pack_sequence_as(element, [convert(*pair) for pair in enumerate(flatten(element))])


def spec_of(element: Any) -> Any:
    """Describe an element that has been normalized."""

    def describe(leaf: Any) -> TypeSpec:
        if hasattr(leaf, "_type_spec"):
            return leaf._type_spec
        kind = SparseTensorSpec if isinstance(leaf, SparseTensor) else TensorSpec
        return kind(leaf.shape, leaf.dtype.base_dtype)

    return map_structure(describe, element)


def encode(element: Any) -> list[Tensor]:
    return [spec_of(leaf)._encode(leaf) for leaf in flatten(element)]


def decode(spec: Any, tensors: Sequence[Tensor]) -> Any:
    return pack_sequence_as(spec, [s._decode(t) for s, t in zip(flatten(spec), tensors)])


def attributes(spec: Any) -> dict[str, Any]:
    """Give the attributes by which an op describes the tensors of such an element."""
    leaves = flatten(spec)
    return {
        "output_types": [leaf._carrier_dtype for leaf in leaves],
        "output_shapes": [leaf._carrier_shape for leaf in leaves],
    }


def from_legacy(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    """Make a spec from `output_types`, `output_shapes` and `output_classes`."""

    def describe(dtype: Any, shape: Any, kind: Any) -> TypeSpec:
        if isinstance(kind, TypeSpec):
            return kind
        return (SparseTensorSpec if kind is SparseTensor else TensorSpec)(shape, dtype)

    unknown = map_structure(lambda _: None, types)
    given = (unknown if part is None else part for part in (shapes, classes))
    return map_structure(describe, types, *given)


def relaxed(spec: Any, other: Any) -> Any:
    """Find the spec that covers both, or raise TypeError if only their shapes could differ."""
    try:
        assert_same_structure(spec, other, check_types=False)
        return map_structure(lambda a, b: a.most_specific_compatible_type(b), spec, other)
    except ValueError:
        raise TypeError(f"Elements need the same types and nesting: {spec} and {other}.") from None


class Structured:
    """A dataset or an iterator: something with an `element_spec`."""

    element_spec: Any

    def _legacy(self, index: int) -> Any:
        return map_structure(lambda spec: spec._legacy()[index], self.element_spec)

    @property
    def output_types(self) -> Any:
        return self._legacy(0)

    @property
    def output_shapes(self) -> Any:
        return self._legacy(1)

    @property
    def output_classes(self) -> Any:
        return self._legacy(2)


def get_structure(dataset_or_iterator: Any) -> Any:
    return _checked(dataset_or_iterator).element_spec


def get_output_types(dataset_or_iterator: Any) -> Any:
    """Give the dtype of each component, nested as an element is."""
    return _checked(dataset_or_iterator).output_types


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """Give the static shape of each component, nested as an element is."""
    return _checked(dataset_or_iterator).output_shapes


def get_output_classes(dataset_or_iterator: Any) -> Any:
    """Give the class of each component, such as Tensor or SparseTensor, nested as an element."""
    return _checked(dataset_or_iterator).output_classes


def _checked(value: Any) -> Structured:
    if not isinstance(value, Structured):
        raise TypeError(f"Expected a Dataset or an Iterator, not a {type(value).__name__}.")
    return value
