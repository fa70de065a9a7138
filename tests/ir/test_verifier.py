"""Each mistake that a pass can make is caught, and named."""

import pytest

import jflow as tf
from jflow.ir.blocks import Block
from jflow.ir.lowering import lower
from jflow.ir.values import constant
from jflow.ir.verifier import MalformedBlock, verify
from jflow.runtime.store import Store


@pytest.fixture
def block():
    """A read, a product, a write, a second read and a sum."""
    x, v = tf.placeholder(tf.float32, []), tf.Variable(1.0)
    return lower(Store(), [x], [v.assign(v * x) + x])


def changed(nodes, place, **fields):
    return [*nodes[:place], nodes[place]._replace(**fields), *nodes[place + 1 :]]


MISTAKES = {
    "not yet defined": lambda n: [n[1], n[0], *n[2:]],
    "a second time": lambda n: [n[0], *n],
    "returns a value that is not defined": lambda n: n[:-1],
    "does not wait for a read": lambda n: changed(n, 2, after=()),
    "takes a past state": lambda n: changed(n, 3, states=n[0].states),
    "without its state": lambda n: changed(n, 0, states=()),
    "does not give the states": lambda n: changed(n, 2, updates=()),
    "comes later": lambda n: changed(n, 0, after=n[1].outputs),
    "too few inputs": lambda n: changed(n, 1, inputs=n[1].inputs[:1]),
    "input of the wrong dtype": lambda n: changed(n, 1, inputs=(n[1].inputs[0], constant(1))),
}


@pytest.mark.parametrize("message, spoil", MISTAKES.items(), ids=MISTAKES)
def test_a_mistake(block, message, spoil):
    verify(block)
    with pytest.raises(MalformedBlock, match=message):
        verify(Block(block.parameters, spoil(list(block.nodes)), block.results))


def test_a_loop_must_agree_with_its_body():
    block = lower(Store(), [], [tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])])
    nodes = changed(block.nodes, 0, inputs=(constant(0.0),))
    with pytest.raises(MalformedBlock, match="does not agree with its blocks"):
        verify(Block((), nodes, block.results))
