"""`tf.raw_ops` and the `gen_*_ops` modules: a function for each op that jflow can run."""

from __future__ import annotations

import builtins
import functools
import inspect
import keyword
import re
from typing import Any

from jflow.data import kernels as dataset_kernels
from jflow.graph import raw, registry, signatures
from jflow.graph.signatures import REQUIRED

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")
_REDUCTIONS = ["All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum"]

# Where Python's name for an input or attribute is not the one in the op's signature.
_RENAMED = {
    **{op_type: {"reduction_indices": "axis"} for op_type in _REDUCTIONS},
    "ExpandDims": {"dim": "axis"},
    "Select": {"t": "x", "e": "y"},
    "Split": {"split_dim": "axis"},
    "SplitV": {"split_dim": "axis"},
    "Squeeze": {"squeeze_dims": "axis"},
    "Where": {"input": "condition"},
}


class _OpFunction:
    """Builds one op from its inputs, then its required attributes, then the others."""

    def __init__(self, op_type: str) -> None:
        self.__name__ = op_type

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        """The default of each argument of `raw.build`, in the order of the parameters."""
        signature = signatures.signature(self.__name__)
        attributes = [a for a in signature.attributes.values() if a.name not in signature.inferred]
        attributes.sort(key=lambda attribute: attribute.default is not REQUIRED)
        inputs = {argument.name: REQUIRED for argument in signature.inputs}
        return {**inputs, **{a.name: a.default for a in attributes}, "name": None}

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        renamed = _RENAMED.get(self.__name__, {})
        return inspect.Signature(
            [
                inspect.Parameter(
                    name + "_" if keyword.iskeyword(name) else renamed.get(name, name),
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    default=inspect.Parameter.empty if default is REQUIRED else default,
                )
                for name, default in self._defaults.items()
            ]
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self!r}: {error}.") from None
        bound.apply_defaults()
        return raw.build(self.__name__, **dict(zip(self._defaults, bound.args)))

    def __repr__(self) -> str:
        return f"tf.raw_ops.{self.__name__}({', '.join(self.__signature__.parameters)})"


def by_op_type() -> dict[str, _OpFunction]:
    dataset_kernels.register_all()
    return {name: _OpFunction(name) for name in signatures.TENSORFLOW_OPS & registry.OPS.keys()}


def by_function_name() -> dict[str, _OpFunction]:
    """Name each op in snake case, and again after an underscore, as TensorFlow once hid many."""
    functions = {}
    for op_type, function in by_op_type().items():
        name = _WORD_START.sub("_", op_type).lower()
        functions["_" + name] = function
        if not (keyword.iskeyword(name) or hasattr(builtins, name)):
            functions[name] = function
    return functions
