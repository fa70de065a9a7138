"""The single ops into which TensorFlow puts an LSTM or a GRU, and those of their gradients.

jflow's own cells build ordinary ops, so these come from stored graphs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.control.kernel_loops import scan


class _Step(NamedTuple):
    """An LSTM's gates, its cell `cs`, that cell's input and tanh, and its output `h`."""

    i: Array
    cs: Array
    f: Array
    o: Array
    ci: Array
    co: Array
    h: Array = None


def _gate_order(op: Operation) -> list[str]:
    return ["i", "f", "ci", "o"] if op.type.endswith("V2") else ["i", "ci", "f", "o"]


def _state_shape(x: Shape, states: list[Operand], weights: Operand, gates: int) -> Shape:
    batch, units = shape_rules.merge_all(shape_rules.with_rank(state, 2) for state in states)
    rows, columns = shape_rules.with_rank(weights, 2)
    if units is not None:
        shape_rules.merge_sizes(columns, gates * units, what="numbers of columns for its gates")
        shape_rules.merge_sizes(rows, x[-1] and x[-1] + units, what="numbers of rows of weights")
    return (*x[:-2], shape_rules.merge_sizes(x[-2], batch, what="batch sizes"), units)


def _cell_shape(x: Operand, cs: Operand, h: Operand, w: Operand, *_: Operand) -> Shape:
    return _state_shape(shape_rules.with_rank(x, 2), [cs, h], w, 4)


def _sequence_shape(length: Operand, x: Operand, cs: Operand, h: Operand, *rest: Operand) -> Shape:
    return _state_shape(shape_rules.with_rank(x, 3), [cs, h], rest[0], 4)


def _forward(cx: Context, op: Operation, sums: Array, cs_prev: Array, *peepholes: Array) -> _Step:
    xp, attrs = cx.xp, op._attrs
    gate = dict(zip(_gate_order(op), xp.split(sums, 4, -1)))
    wci, wcf, wco = peepholes if attrs["use_peephole"] else (0, 0, 0)
    i = inline(cx, "Sigmoid", gate["i"] + cs_prev * wci)
    f = inline(cx, "Sigmoid", gate["f"] + attrs.get("forget_bias", 0) + cs_prev * wcf)
    ci = xp.tanh(gate["ci"])
    cs = ci * i + cs_prev * f
    if attrs["cell_clip"] > 0:
        cs = xp.clip(cs, -attrs["cell_clip"], attrs["cell_clip"])
    o, co = inline(cx, "Sigmoid", gate["o"] + cs * wco), xp.tanh(cs)
    return _Step(i, cs, f, o, ci, co, o * co)


def _backward(
    cx: Context, op: Operation, step: _Step, cs_prev: Array, d_cs: Array, d_h: Array, *peeps: Array
) -> tuple[Array, Array]:
    """Differentiate by the last cell and the gates' sums. TensorFlow overlooks the clip too."""
    wci, wcf, wco = peeps if op._attrs["use_peephole"] else (0, 0, 0)
    d = {"o": d_h * step.co * step.o * (1 - step.o)}
    d_cs = d_cs + d_h * step.o * (1 - step.co * step.co) + d["o"] * wco
    d["i"] = d_cs * step.ci * step.i * (1 - step.i)
    d["f"] = d_cs * cs_prev * step.f * (1 - step.f)
    d["ci"] = d_cs * step.i * (1 - step.ci * step.ci)
    sums = cx.xp.concatenate([d[gate] for gate in _gate_order(op)], -1)
    return d_cs * step.f + d["i"] * wci + d["f"] * wcf, sums


def _peephole_gradients(
    cx: Context, op: Operation, d_sums: Array, cs_prev: Array, cs: Array
) -> list[Array]:
    d = dict(zip(_gate_order(op), cx.xp.split(d_sums, 4, -1)))
    seen = d["i"] * cs_prev, d["f"] * cs_prev, d["o"] * cs
    totals = [term.sum(tuple(range(term.ndim - 1))) for term in seen]
    return totals if op._attrs["use_peephole"] else list(map(cx.xp.zeros_like, totals))


@kernel("LSTMBlockCell", shape=_cell_shape)
def _cell(cx: Context, x: Array, cs: Array, h: Array, *weights: Array, op: Operation) -> _Step:
    w, *peepholes, b = weights
    return _forward(cx, op, cx.xp.concatenate([x, h], 1) @ w + b, cs, *peepholes)


def _cell_gradient_shapes(*operands: Operand) -> list[Shape]:
    state = _cell_shape(*operands)
    return [state, (state[0], state[1] and 4 * state[1]), *[state[1:]] * 3]


@kernel("LSTMBlockCellGrad", shape=_cell_gradient_shapes)
def _cell_grad(cx: Context, *inputs: Array, op: Operation) -> list[Array]:
    cs_prev, step = inputs[1], _Step(*inputs[8:14])
    d_cs, d_sums = _backward(cx, op, step, cs_prev, *inputs[14:], *inputs[4:7])
    return [d_cs, d_sums, *_peephole_gradients(cx, op, d_sums, cs_prev, step.cs)]


def _affine_gradients(x: Tensor, h: Tensor, d_sums: Tensor) -> tuple[Tensor, Tensor]:
    return raw.MatMul(raw.ConcatV2([x, h], 1), d_sums, transpose_a=True), raw.BiasAddGrad(d_sums)


@gradient("LSTMBlockCell")
def _cell_gradient(op: Operation, *grads: Tensor) -> list[Tensor]:
    x, _, h, w = op.inputs[:4]
    d_cs, d_sums, *d_peepholes = raw.LSTMBlockCellGrad(
        *op.inputs, *op.outputs[:6], grads[1], grads[6], use_peephole=op._attrs["use_peephole"]
    )
    joint = raw.MatMul(d_sums, w, transpose_b=True)
    depth = raw.Shape(x)[1]
    d_w, d_b = _affine_gradients(x, h, d_sums)
    return [joint[:, :depth], d_cs, joint[:, depth:], d_w, *d_peepholes, d_b]


def _is_within(cx: Context, length: Array, x: Array) -> Array:
    is_valid = (length >= 0) & (length <= x.shape[0])
    cx.require(is_valid, lambda: f"has seq_len_max {length}, but {x.shape[0]} steps of input.")
    return cx.xp.arange(x.shape[0]) < length


@kernel("BlockLSTM", "BlockLSTMV2", shape=_sequence_shape)
def _sequence(
    cx: Context, length: Array, x: Array, cs: Array, h: Array, *weights: Array, op: Operation
) -> list[Array]:
    xp, (w, *peepholes, b), depth = cx.xp, weights, x.shape[-1]

    def advance(state: Array, _: Array, from_input: Array) -> tuple[Array, Array]:
        step = _forward(cx, op, from_input + state[1] @ w[depth:], state[0], *peepholes)
        return xp.stack([step.cs, step.h]), xp.stack(step)

    blank = xp.broadcast_to(np.zeros((), x.dtype), (x.shape[0], len(_Step._fields), *h.shape))
    steps = scan(cx, advance, xp.stack([cs, h]), blank, x @ w[:depth] + b)[1]
    steps = xp.where(_is_within(cx, length, x)[:, None, None, None], steps, 0)
    return list(xp.moveaxis(steps, 1, 0))


def _sequence_gradient_shapes(*operands: Operand) -> list[Shape]:
    _sequence_shape(*operands)
    return [operand.shape for operand in operands[1:9]]


@kernel("BlockLSTMGrad", "BlockLSTMGradV2", shape=_sequence_gradient_shapes)
def _sequence_grad(cx: Context, length: Array, *inputs: Array, op: Operation) -> list[Array]:
    xp, (x, first_cs, first_h, w, *peepholes, _) = cx.xp, inputs[:8]
    is_within, depth = _is_within(cx, length, x)[:, None, None], x.shape[-1]
    *fields, d_cs, d_h = (xp.where(is_within, rows, 0) for rows in inputs[8:])
    steps = _Step(*fields)
    cs_prev, h_prev = (
        xp.concatenate([first[None], rows])[:-1]
        for first, rows in ((first_cs, steps.cs), (first_h, steps.h))
    )

    def retreat(later: Array, _: Array, *row: Array) -> tuple[Array, Array]:
        cs, own_cs, own_h, *step = row
        grads = own_cs + later[0], own_h + later[1]
        earlier, d_sums = _backward(cx, op, _Step(*step), cs, *grads, *peepholes)
        return xp.stack([earlier, d_sums @ w[depth:].T]), d_sums

    blank = xp.broadcast_to(np.zeros((), x.dtype), (*x.shape[:2], w.shape[1]))
    rows = (values[::-1] for values in (blank, cs_prev, d_cs, d_h, *steps))
    d_state, d_sums = scan(cx, retreat, xp.zeros((2, *first_h.shape), x.dtype), *rows)
    d_sums = d_sums[::-1]
    d_w = xp.tensordot(xp.concatenate([x, h_prev], -1), d_sums, ((0, 1), (0, 1)))
    d_peepholes = _peephole_gradients(cx, op, d_sums, cs_prev, steps.cs)
    return [d_sums @ w[:depth].T, *d_state, d_w, *d_peepholes, d_sums.sum((0, 1))]


@gradient("BlockLSTM", "BlockLSTMV2")
def _sequence_gradient(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    op_type = op.type.replace("LSTM", "LSTMGrad")
    inputs = *op.inputs, *op.outputs, grads[1], grads[6]
    return [None, *raw.build(op_type, *inputs, use_peephole=op._attrs["use_peephole"])]


def _gru_shape(x: Operand, h: Operand, w_ru: Operand, w_c: Operand, *_: Operand) -> Shape:
    _state_shape(shape_rules.with_rank(x, 2), [h], w_ru, 2)
    return _state_shape(shape_rules.with_rank(x, 2), [h], w_c, 1)


@kernel("GRUBlockCell", shape=_gru_shape)
def _gru(cx: Context, x: Array, h: Array, *weights: Array) -> list[Array]:
    xp, (w_ru, w_c, b_ru, b_c) = cx.xp, weights
    r, u = xp.split(inline(cx, "Sigmoid", xp.concatenate([x, h], 1) @ w_ru + b_ru), 2, 1)
    c = xp.tanh(xp.concatenate([x, h * r], 1) @ w_c + b_c)
    return [r, u, c, u * (h - c) + c]


def _gru_gradient_shapes(x: Operand, *others: Operand) -> list[Shape]:
    batch, units = state = _gru_shape(x, *others)
    return [x.shape, state, state, (batch, units and 2 * units)]


@kernel("GRUBlockCellGrad", shape=_gru_gradient_shapes)
def _gru_grad(cx: Context, x: Array, h: Array, *others: Array) -> list[Array]:
    (w_ru, w_c, _, _, r, u, c, d_h), depth = others, x.shape[1]
    d_c = d_h * (1 - u) * (1 - c * c)
    d_x, d_reset = cx.xp.split(d_c @ w_c.T, [depth], 1)
    d_ru = cx.xp.concatenate([d_reset * h * r * (1 - r), d_h * (h - c) * u * (1 - u)], 1)
    more_x, more_h = cx.xp.split(d_ru @ w_ru.T, [depth], 1)
    return [d_x + more_x, more_h + d_reset * r + d_h * u, d_c, d_ru]


@gradient("GRUBlockCell")
def _gru_gradient(op: Operation, *grads: Tensor) -> list[Tensor]:
    x, h = op.inputs[:2]
    d_x, d_h, d_c, d_ru = raw.GRUBlockCellGrad(*op.inputs, *op.outputs[:3], grads[3])
    d_w_ru, d_b_ru = _affine_gradients(x, h, d_ru)
    d_w_c, d_b_c = _affine_gradients(x, h * op.outputs[0], d_c)
    return [d_x, d_h, d_w_ru, d_w_c, d_b_ru, d_b_c]
