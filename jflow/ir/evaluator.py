"""The evaluator. Given NumPy values it is an interpreter, and given tracers it builds a program."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from jflow.graph import errors
from jflow.graph.context import DEAD, Array, Context, Untraceable
from jflow.graph.operation import Operation
from jflow.ir.blocks import Block, Node
from jflow.ir.values import DONE, Value
from jflow.platform import interrupts, peers

Environment = dict[Value, Array]

Apply = Callable[[Any, Node, list[Array]], Sequence[Array]]
"""Gives a node's results, from the context and the node's inputs followed by its captures."""


def evaluate(
    cx: Context, block: Block, env: Environment, apply: Apply | None = None
) -> list[Array]:
    """Compute a block's results from its parameters and captures, which `env` has."""
    env = block.constants | env
    run_nodes(cx, block, env, apply)
    return [env[value] for value in block.results]


def run_nodes(cx: Context, block: Block, env: Environment, apply: Apply | None = None) -> None:
    """Put each node's outputs into `env`, and drop from it the values that are then of no use.

    By default each node runs its kernel in NumPy.
    """
    fetch = env.__getitem__
    for node, operands, spent in block.schedule:
        inputs = [*map(fetch, operands)]
        for each in inputs:
            if each is DEAD and node.is_dead(inputs):
                results: Sequence[Array] = [DEAD] * len(node.outputs)
                break
        else:
            try:
                results = node.op.run(cx, inputs) if apply is None else apply(cx, node, inputs)
            except Exception as error:
                raise_blamed(error, node.op.source, cx.traced)
        outputs = node.outputs
        if len(outputs) == len(results) == 1:
            env[outputs[0]] = results[0]
        else:
            env.update(itertools.zip_longest(outputs, results, fillvalue=DONE))
        # A variable's rows change in place only if nothing else refers to its array.
        inputs = results = each = None  # type: ignore[assignment]
        for value in spent:
            del env[value]


def blamed(error: Exception, op: Operation, traced: bool = False) -> Exception:
    """Turn what an op raised into a TensorFlow error that names the op and the user's line."""
    if isinstance(error, errors.OpError):
        if error.op is not None or isinstance(error, peers.FINAL):
            return error
        return type(error)(None, op, op._explain(error.message), error.error_code)
    if isinstance(error, Untraceable):
        return error if len(error.args) > 1 else Untraceable(f"'{op.name}' {error}", op)
    if traced or interrupts.is_from_handler(error):
        return error
    kind: type[Any] = errors.InternalError
    if isinstance(error, MemoryError | RecursionError):
        kind = errors.ResourceExhaustedError
    elif isinstance(error, ValueError | IndexError | ArithmeticError):
        kind = errors.InvalidArgumentError
    return kind(None, op, op._explain(f"failed with {type(error).__name__}: {error}"))


def raise_blamed(error: Exception, op: Operation, traced: bool = False) -> NoReturn:
    found = blamed(error, op, traced)
    is_retold = found is error or isinstance(error, errors.OpError | Untraceable)
    try:
        raise found from error.__cause__ or (None if is_retold else error)
    finally:
        del found, error  # They would form a cycle with this frame, and keep the run's arrays.
