"""The ops that can take a leading axis over a block of examples, and how each does."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from jflow.graph import registry, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.runtime.steps import KernelStep


@dataclasses.dataclass
class Site:
    """One op, about to run on a block.

    Attributes:
      inputs: a value for each input. Those that `vary` have a leading axis of size `count`.
      example: the op's results for the first example, which passed all its checks.
    """

    cx: Context
    step: KernelStep
    count: int
    inputs: list[Array]
    vary: list[bool]
    example: Sequence[Array]

    def call(self, *inputs: Array) -> Sequence[Array]:
        """Call the kernel without its shape rule, which knows nothing of the leading axis."""
        op = self.step.op
        function = registry.bind(self.step.kernel.kernel, op)
        result = function(self.cx, *op._arguments(inputs))
        return result if isinstance(result, list | tuple) else [result]

    def spread(self, count: int | None = None) -> list[Array]:
        """Give the first `count` inputs a leading axis, whether or not they vary."""
        pairs = zip(self.inputs[:count], self.vary)
        return [x if varies else np.broadcast_to(x, (self.count, *x.shape)) for x, varies in pairs]


@dataclasses.dataclass(frozen=True)
class Rule:
    """`varying` has the positions of the inputs that may differ between examples; None is all."""

    apply: Callable[[Site], Sequence[Array]]
    varying: Collection[int] | None = (0,)
    when: Callable[[Operation], bool] = lambda op: True


def _unchanged(site: Site) -> Sequence[Array]:
    return site.call(*site.inputs)


def _broadcast(site: Site) -> Sequence[Array]:
    rank = site.example[0].ndim
    return site.call(
        *(
            x.reshape(site.count, *[1] * (rank + 1 - x.ndim), *x.shape[1:]) if varies else x
            for x, varies in zip(site.inputs, site.vary)
        )
    )


def _select(site: Site) -> Sequence[Array]:
    condition, x, y = site.spread()
    return [np.where(condition.reshape(*condition.shape, *[1] * (x.ndim - condition.ndim)), x, y)]


def _reshape(site: Site) -> Sequence[Array]:
    return [site.inputs[0].reshape(site.count, *site.example[0].shape)]


def _rearrange(site: Site) -> Sequence[Array]:
    """Learn where an op moves each value by running it on their positions."""
    x, *settings = site.inputs
    size = math.prod(x.shape[1:])
    sources = site.call(np.arange(size).reshape(x.shape[1:]), *settings)
    return [x.reshape(site.count, size).take(positions, 1) for positions in sources]


def _pack(site: Site) -> Sequence[Array]:
    return [np.stack(site.spread(), site.step.op._attrs["axis"] % site.example[0].ndim + 1)]


def _concat(site: Site) -> Sequence[Array]:
    return [np.concatenate(site.spread(-1), int(site.inputs[-1]) % site.example[0].ndim + 1)]


def _pad(site: Site) -> Sequence[Array]:
    x, paddings, *value = site.inputs
    return site.call(x, np.insert(paddings, 0, 0, axis=0), *value)


def _along_axes(site: Site) -> Sequence[Array]:
    x, axes = site.inputs
    return site.call(x, np.where(axes < 0, axes, axes + 1))


def _draw(site: Site) -> Sequence[Array]:
    shape, *bounds = site.inputs
    return site.step.evaluate(site.cx, [np.insert(shape, 0, site.count), *bounds])


def _is_unseeded(op: Operation) -> bool:
    """Tell whether values may depend on the size of the block, which a seed rules out."""
    return not (op._attrs["seed"] or op._attrs["seed2"])


def _has_fixed_features(op: Operation) -> bool:
    return not op._attrs["num_sparse"] and all(map(shape_rules.is_known, op._attrs["dense_shapes"]))


def _gathers_rows(op: Operation) -> bool:
    axis = op.inputs[2].op
    return not op._attrs["batch_dims"] and axis.type == "Const" and not axis._attrs["value"]


def _is_constant_table(op: Operation) -> bool:
    return op.inputs[0].op.type.startswith("HashTable")


_ELEMENTWISE = """
    Abs Acos Acosh Angle Asin Asinh AsString Atan Atanh Bitcast Bucketize Cast Ceil CheckNumerics
    ComplexAbs Conj Cos Cosh DecodeCSV DecodeRaw Digamma Elu Erf Erfc Exp Expm1 Floor HSVToRGB Imag
    Inv Invert IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p LogicalNot LogSoftmax Neg OnesLike
    Real Reciprocal Relu Relu6 RGBToHSV Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softmax Softplus
    Softsign Sqrt Square StaticRegexFullMatch StaticRegexReplace StringLength StringLower
    StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber
    StringUpper Tan Tanh ZerosLike
"""
_RANDOM = "RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal"
_TABLE = [
    (_ELEMENTWISE, Rule(_unchanged)),
    ("EnsureShape ExpandDims Identity Reshape Snapshot Squeeze StopGradient", Rule(_reshape)),
    ("GatherV2 MirrorPad ReverseV2 Slice SplitV StridedSlice Tile", Rule(_rearrange)),
    ("Transpose Unpack", Rule(_rearrange)),
    ("All Any ArgMax ArgMin Max Mean Min Prod Sum", Rule(_along_axes)),
    ("Pad PadV2", Rule(_pad)),
    ("Pack", Rule(_pack, None)),
    ("ConcatV2", Rule(_concat, None, lambda op: op.inputs[-1].op.type == "Const")),
    ("Select", Rule(_select, None)),
    ("GatherV2", Rule(_unchanged, [1], _gathers_rows)),
    ("OneHot", Rule(_unchanged, when=lambda op: op._attrs["axis"] == -1)),
    ("LookupTableFindV2", Rule(_unchanged, [1], _is_constant_table)),
    ("ParseSingleExample", Rule(_unchanged, when=_has_fixed_features)),
    (_RANDOM, Rule(_draw, [], _is_unseeded)),
]


def find_rule(op: Operation, vary: Sequence[bool]) -> Rule | None:
    """Find how to run `op` on a block in which these of its inputs differ between examples."""
    if registry.OPS[op.type].shape is shape_rules.broadcasting and not registry.is_stateful(op):
        return Rule(_broadcast, None)
    varying = {position for position, varies in enumerate(vary) if varies}
    for op_types, rule in _TABLE:
        is_allowed = rule.varying is None or varying == set(rule.varying)
        if is_allowed and op.type in op_types.split() and rule.when(op):
            return rule
    return None
