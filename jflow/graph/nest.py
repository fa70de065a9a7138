"""Nested lists, tuples, mappings and attrs objects, and the leaves that they hold.

A mapping's values are visited in the order of its sorted keys, even in an OrderedDict. With
`expand_composites`, a SparseTensor or IndexedSlices is a structure whose leaves are its tensors.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from jflow.graph.composite import CompositeTensor

Path = tuple[Any, ...]


@functools.lru_cache(maxsize=1024)
def _holds_leaves(kind: type) -> bool:
    if issubclass(kind, str | bytes):
        return False
    return issubclass(kind, Sequence | Mapping | MappingView) or hasattr(kind, "__attrs_attrs__")


def is_sequence(o: Any) -> bool:
    """Say whether `o` is a structure. Strings, sets and arrays are leaves."""
    return _holds_leaves(o.__class__)


def is_nested(seq: Any) -> bool:
    return is_sequence(seq)


def is_sequence_or_composite(o: Any) -> bool:
    return _is_node(o, True)


def is_namedtuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _is_node(value: Any, expand: bool) -> bool:
    return _holds_leaves(value.__class__) or (expand and isinstance(value, CompositeTensor))


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError(f"nest needs keys that can be sorted, not {list(mapping)}.") from None


def _items(node: Any) -> list[tuple[Any, Any]]:
    """List the children of a structure, each with the key that leads to it."""
    if isinstance(node, Mapping):
        return [(key, node[key]) for key in _sorted_keys(node)]
    if hasattr(type(node), "__attrs_attrs__"):
        return [(field.name, getattr(node, field.name)) for field in type(node).__attrs_attrs__]
    if isinstance(node, CompositeTensor):
        return list(enumerate(node._components()))
    return list(zip(node._fields, node) if is_namedtuple(node) else enumerate(node))


def _sequence_like(instance: Any, args: Iterable[Any]) -> Any:
    """Make a structure of the type of `instance` whose children are `args`."""
    kind: Any = type(instance)
    if isinstance(instance, Mapping):
        values = dict(zip(_sorted_keys(instance), args))
        pairs = [(key, values[key]) for key in instance]
        if isinstance(instance, collections.defaultdict):
            return kind(instance.default_factory, pairs)
        return kind(pairs)
    if isinstance(instance, CompositeTensor):
        return instance._with_components(list(args))
    if is_namedtuple(instance) or hasattr(kind, "__attrs_attrs__"):
        return kind(*args)
    return list(args) if isinstance(instance, range | MappingView) else kind(args)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """List the leaves of `structure`, which may itself be a leaf.

    >>> tf.nest.flatten({"b": (2, [3]), "a": 1})
    [1, 2, 3]
    """
    if not _is_node(structure, expand_composites):
        return [structure]
    return [leaf for _, child in _items(structure) for leaf in flatten(child, expand_composites)]


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """Undo `flatten`: put the items of `flat_sequence` where the leaves of `structure` are."""
    if not _is_node(flat_sequence, expand_composites):
        raise TypeError(f"flat_sequence must be a sequence, not {_brief(flat_sequence)}.")
    wanted = len(flatten(structure, expand_composites))
    if len(flat_sequence) != wanted:
        raise ValueError(
            f"Could not pack sequence: the structure has {wanted} leaves, but flat_sequence has "
            f"{len(flat_sequence)} items. The structure is {_outline(structure)}."
        )
    return _fill(structure, iter(flat_sequence), expand_composites)


def _fill(structure: Any, leaves: Iterator[Any], expand: bool) -> Any:
    if not _is_node(structure, expand):
        return next(leaves)
    return _sequence_like(structure, [_fill(item, leaves, expand) for _, item in _items(structure)])


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the nesting differs, or TypeError if only the containers' types do."""
    if found := _difference(nest1, nest2, check_types, expand_composites):
        error, problem = found
        raise error(
            f"The two structures don't have the same nested structure: {problem}.\n"
            f"  First:  {_outline(nest1)}\n  Second: {_outline(nest2)}"
        )


def _difference(a: Any, b: Any, check_types: bool, expand: bool) -> tuple[Any, str] | None:
    if _is_node(a, expand) != _is_node(b, expand):
        return ValueError, f"only one of {_brief(a)} and {_brief(b)} is a structure"
    if not _is_node(a, expand):
        return None
    if check_types and not _interchangeable(a, b):
        return TypeError, f"one has a {type(a).__name__} where the other has a {type(b).__name__}"
    if check_types and isinstance(a, Mapping) and a.keys() != b.keys():
        return ValueError, f"one has the keys {list(a)} where the other has {list(b)}"
    if isinstance(a, CompositeTensor) and type(a) is not type(b):
        return ValueError, f"one has a {type(a).__name__} where the other has a {type(b).__name__}"
    first, second = _items(a), _items(b)
    if len(first) != len(second):
        return ValueError, f"one has {len(first)} items where the other has {len(second)}"
    found = (_difference(x, y, check_types, expand) for (_, x), (_, y) in zip(first, second))
    return next(filter(None, found), None)


def _interchangeable(a: Any, b: Any) -> bool:
    if is_namedtuple(a) and is_namedtuple(b):
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    return type(a) is type(b) or any(
        isinstance(a, kind) and isinstance(b, kind) for kind in (list, Mapping)
    )


def _brief(value: Any) -> str:
    return f"{type(value).__name__} {value!s:.80}"


def _outline(structure: Any) -> str:
    return repr(map_structure(lambda _: ".", structure)).replace("'.'", ".")


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """Call `func` on the matching leaves of the structures; nest the results like the first.

    The keywords are `check_types` and `expand_composites`.
    """
    if not callable(func):
        raise TypeError(f"func must be callable, not {func!r}.")
    if not structure:
        raise ValueError("map_structure needs at least one structure.")
    check_types, expand = kwargs.pop("check_types", True), kwargs.pop("expand_composites", False)
    if kwargs:
        raise ValueError(f"map_structure has no keyword named {', '.join(kwargs)}.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand)
    results = [func(*leaves) for leaves in zip(*(flatten(each, expand) for each in structure))]
    return _fill(structure[0], iter(results), expand)


def assert_shallow_structure(
    shallow_tree: Any,
    input_tree: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    check_subtrees_length: bool = True,
) -> None:
    """Check that `input_tree` is `shallow_tree` with anything at all in place of its leaves."""
    flatten_with_tuple_paths_up_to(
        shallow_tree, input_tree, check_types, expand_composites, check_subtrees_length
    )


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any,
    input_tree: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    check_subtrees_length: bool = True,
) -> list[tuple[Path, Any]]:
    """Pair the path of each leaf of `shallow_tree` with what `input_tree` holds there."""
    if not _is_node(shallow_tree, expand_composites):
        return [((), input_tree)]
    if not _is_node(input_tree, expand_composites) or (
        check_types
        and not isinstance(input_tree, type(shallow_tree))
        and not _interchangeable(shallow_tree, input_tree)
    ):
        raise TypeError(
            f"The shallow structure has a {type(shallow_tree).__name__} where the input has "
            f"{_brief(input_tree)}. Nest the input as {_outline(shallow_tree)}."
        )
    shallow, given = _items(shallow_tree), _items(input_tree)
    if len(given) < len(shallow) or (check_subtrees_length and len(given) != len(shallow)):
        raise ValueError(
            f"The shallow structure has {len(shallow)} items where the input has {len(given)}. "
            f"Nest the input as {_outline(shallow_tree)}."
        )
    if isinstance(shallow_tree, Mapping):
        by_key = dict(given)
        if absent := [key for key, _ in shallow if key not in by_key]:
            raise ValueError(f"The input lacks the keys {absent} of the shallow structure.")
        given = [(key, by_key[key]) for key, _ in shallow]
    return [
        ((key, *path), leaf)
        for (key, branch), (_, subtree) in zip(shallow, given)
        for path, leaf in flatten_with_tuple_paths_up_to(
            branch, subtree, check_types, expand_composites, check_subtrees_length
        )
    ]


def flatten_up_to(
    shallow_tree: Any,
    input_tree: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    check_subtrees_length: bool = True,
) -> list[Any]:
    """Flatten `input_tree` only as deep as `shallow_tree` goes.

    >>> tf.contrib.framework.nest.flatten_up_to([0, 0], [[28, 28], [10]])
    [[28, 28], [10]]
    """
    pairs = flatten_with_tuple_paths_up_to(
        shallow_tree, input_tree, check_types, expand_composites, check_subtrees_length
    )
    return [leaf for _, leaf in pairs]


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any
) -> Any:
    """Call `func(path, *subtrees, **kwargs)` at each leaf of `shallow_tree`."""
    if not inputs:
        raise ValueError("There is no structure to map over.")
    expand = kwargs.pop("expand_composites", False)
    options = kwargs.pop("check_types", True), expand, kwargs.pop("check_subtrees_length", True)
    columns = [flatten_up_to(shallow_tree, tree, *options) for tree in inputs]
    results = [
        func(*row, **kwargs) for row in zip(yield_flat_paths(shallow_tree, expand), *columns)
    ]
    return _fill(shallow_tree, iter(results), expand)


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any
) -> Any:
    return map_structure_with_tuple_paths_up_to(
        shallow_tree, lambda _, *values: func(*values), *inputs, **kwargs
    )


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **kwargs)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """Like `map_structure`, but `func` first receives the leaf's path, such as "a/0"."""

    def call(path: Path, *leaves: Any, **rest: Any) -> Any:
        return func("/".join(map(str, path)), *leaves, **rest)

    return map_structure_with_tuple_paths(call, *structure, **kwargs)


def flatten_with_tuple_paths(
    structure: Any, expand_composites: bool = False
) -> list[tuple[Path, Any]]:
    return flatten_with_tuple_paths_up_to(structure, structure, False, expand_composites)


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    pairs = flatten_with_tuple_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in pairs]


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[Path]:
    return (path for path, _ in flatten_with_tuple_paths(nest, expand_composites))


def flatten_dict_items(dictionary: Mapping[Any, Any]) -> dict[Any, Any]:
    """Split each nested key, with its value nested alike, into an item for each leaf."""
    if not isinstance(dictionary, Mapping):
        raise TypeError(f"Expected a dictionary, not {_brief(dictionary)}.")
    flat = {}
    for key, value in dictionary.items():
        keys, values = (flatten(key), flatten(value)) if is_sequence(key) else ([key], [value])
        if len(keys) != len(values):
            raise ValueError(f"The key {key} has {len(keys)} leaves; its value has {len(values)}.")
        for leaf_key, leaf in zip(keys, values):
            if leaf_key in flat:
                raise ValueError(f"Cannot flatten the dictionary: {leaf_key} is a key twice.")
            flat[leaf_key] = leaf
    return flat


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """Make a shallow tree of bools, by asking `traverse_fn` whether to enter each part.

    It answers with a bool, or with one for each child of the part.
    """
    verdict = traverse_fn(structure)
    if not _is_node(structure, expand_composites) or verdict is False:
        return _checked_bool(verdict)
    children = [child for _, child in _items(structure)]
    entered = [True] * len(children)
    if verdict is not True:
        if not _is_node(verdict, expand_composites):
            _checked_bool(verdict)
        assert_shallow_structure(verdict, structure, expand_composites=expand_composites)
        entered = [_checked_bool(answer) for _, answer in _items(verdict)]
    results = [
        enter and get_traverse_shallow_structure(traverse_fn, child, expand_composites)
        for enter, child in zip(entered, children)
    ]
    return _sequence_like(structure, results)


def _checked_bool(answer: Any) -> bool:
    if not isinstance(answer, bool):
        raise TypeError(f"traverse_fn must give a bool, or one for each child, not {answer!r}.")
    return answer
