"""cuDNN's recurrent ops, on any device, for the stored graphs of models that were made on a GPU.

Their one vector of parameters has the matrices of every pass, and then the biases of every pass. A
pass is one layer in one direction, and has a block for its input before one for its state.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import inline, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.control.kernel_loops import scan
from jflow.ops.gradients.vjp import gradient_by_vjp

_RUNS = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
_SIZES = ["num_layers", "num_units", "input_size"]
_GATES = {"lstm": 4, "gru": 3, "rnn_relu": 1, "rnn_tanh": 1}


def _directions(attrs: Mapping[str, object]) -> int:
    return 2 if attrs["direction"] == "bidirectional" else 1


def _layout(op: Operation, layers: int, units: int, depth: int) -> list[tuple[int, ...]]:
    """Give the shape of each gate's matrix, and then of each gate's bias."""
    attrs = op._attrs
    skips = attrs["input_mode"] == "auto_select" and depth == units
    if skips or attrs["input_mode"] == "skip_input" or attrs.get("num_proj"):
        raise errors.UnimplementedError(
            None, None, "cannot run: jflow supports only input_mode='linear_input' and num_proj=0."
        )
    ways, gates = _directions(attrs), _GATES[attrs["rnn_mode"]]
    depths = [depth] * ways + [units * ways] * (ways * (layers - 1))
    matrices = [(units, size) for own in depths for size in (own, units) for _ in range(gates)]
    return [*matrices, *[(units,)] * len(matrices)]


def _unpacked(cx: Context, params: Array, layout: list[tuple[int, ...]]) -> list[Array]:
    ends = list(itertools.accumulate(map(math.prod, layout)))
    cx.require(params.shape == (ends[-1],), f"needs {ends[-1]} parameters, not {params.size}.")
    return [part.reshape(shape) for part, shape in zip(cx.xp.split(params, ends[:-1]), layout)]


@kernel("CudnnRNNParamsSize", shape=shape_rules.scalar, concrete=_SIZES)
def _count(cx: Context, *sizes: Array, op: Operation) -> Array:
    return np.array(sum(map(math.prod, _layout(op, *map(int, sizes)))), op._attrs["S"]._numpy)


@kernel("CudnnRNNParamsToCanonical", concrete=_SIZES)
def _to_canonical(cx: Context, *inputs: Array, op: Operation) -> list[Array]:
    parts = _unpacked(cx, inputs[3], _layout(op, *map(int, inputs[:3])))
    cx.require(len(parts) == len(op.outputs), f"needs num_params to be {len(parts) // 2}.")
    return parts


@kernel("CudnnRNNCanonicalToParams", concrete=_SIZES)
def _from_canonical(cx: Context, *inputs: Array, op: Operation) -> Array:
    parts = [part.ravel() for part in (*inputs[3], *inputs[4])]
    wanted = list(map(math.prod, _layout(op, *map(int, inputs[:3]))))
    cx.require([part.size for part in parts] == wanted, f"needs parts of the sizes {wanted}.")
    return cx.xp.concatenate(parts)


def _step(cx: Context, mode: str, state: Array, from_input: Array, from_state: Array) -> Array:
    """Advance `state`, which stacks the output on the cell."""
    xp, (h, c), sums = cx.xp, state, from_input + from_state
    if mode == "lstm":
        i, f, _, o = xp.split(inline(cx, "Sigmoid", sums), 4, -1)
        c = f * c + i * xp.tanh(xp.split(sums, 4, -1)[2])
        h = o * xp.tanh(c)
    elif mode == "gru":
        r, u, _ = xp.split(inline(cx, "Sigmoid", sums), 3, -1)
        new = xp.tanh(xp.split(from_input, 3, -1)[2] + r * xp.split(from_state, 3, -1)[2])
        h = u * h + (1 - u) * new
    else:
        h = xp.tanh(sums) if mode == "rnn_tanh" else xp.maximum(sums, 0)
    return xp.stack([h, c])


def _pass(
    cx: Context, mode: str, x: Array, is_real: Array, state: Array, *blocks: Array
) -> tuple[Array, Array]:
    w, r, bias_w, bias_r = blocks

    def advance(state: Array, _: Array, from_input: Array, is_real: Array) -> tuple[Array, Array]:
        new = _step(cx, mode, state, from_input, state[0] @ r.T + bias_r)
        return cx.xp.where(is_real, new, state), cx.xp.where(is_real, new[0], 0)

    blank = cx.xp.broadcast_to(np.zeros((), x.dtype), (x.shape[0], *state.shape[1:]))
    return scan(cx, advance, state, blank, x @ w.T + bias_w, is_real)


def _shapes(x: Operand, h: Operand, c: Operand, *_: Operand, op: Operation) -> list[Shape]:
    sequence, state = shape_rules.with_rank(x, 3), shape_rules.with_rank(h, 3)
    batch_axis = int(op._attrs.get("time_major", True))
    shape_rules.merge_sizes(sequence[batch_axis], state[batch_axis], what="batch sizes")
    cell = shape_rules.merge(state, c.shape) if op._attrs["rnn_mode"] == "lstm" else ()
    output = (*sequence[:2], state[2] and state[2] * _directions(op._attrs))
    return [output, state, cell, (0,), (0,)][: len(op.outputs)]


@kernel(*_RUNS, shape=_shapes, stateful=False)
def _run(
    cx: Context, x: Array, h: Array, c: Array, params: Array, *lengths: Array, op: Operation
) -> list[Array]:
    xp, attrs = cx.xp, op._attrs
    mode, ways = attrs["rnn_mode"], _directions(attrs)

    def by_time(values: Array) -> Array:
        return values if attrs.get("time_major", True) else xp.swapaxes(values, 0, 1)

    x, states = by_time(x), xp.stack([by_time(h), by_time(c if mode == "lstm" else h)], 1)
    if attrs["is_training"] and attrs["dropout"] and len(states) > ways:
        message = "cannot run: jflow does not support dropout between its layers."
        raise errors.UnimplementedError(None, None, message)
    parts = _unpacked(cx, params, _layout(op, len(states) // ways, h.shape[2], x.shape[2]))
    gates = _GATES[mode]
    blocks = [xp.concatenate(parts[at : at + gates]) for at in range(0, len(parts), gates)]
    ends = lengths[0][:, None] if lengths else x.shape[0]
    is_real, finals = xp.arange(x.shape[0])[:, None, None] < ends, []
    for first in range(0, len(states), ways):
        outputs = []
        for at, step in zip(range(first, first + ways), (1, -1)):
            own = [blocks[2 * (start + at) + side] for start in (0, len(states)) for side in (0, 1)]
            final, y = _pass(cx, mode, x[::step], is_real[::step], states[at], *own)
            finals.append(final)
            outputs.append(y[::step])
        x = xp.concatenate(outputs, -1)
    h, c = map(by_time, xp.stack(finals, 1))
    reserves = xp.zeros(0, x.dtype), xp.zeros(0, np.int8)
    return [by_time(x), h, c if mode == "lstm" else xp.zeros((), x.dtype), *reserves][
        : len(op.outputs)
    ]


gradient_by_vjp(*_RUNS)
