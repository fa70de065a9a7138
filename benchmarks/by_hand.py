"""Four of the workloads as a JAX programmer would write and tune them, for `run.py --by-hand`.

Each has the same layers, dropout and optimizer as its namesake, donates its state, takes NumPy
batches and returns its loss. They run with the process-wide settings and XLA options of jflow.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from workloads import integers, normal

OPTIONS = {}
if jax.__version_info__ < (0, 11):
    BY_YNNPACK = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = BY_YNNPACK


def weights(*shape):
    return normal(*shape) * np.float32(np.prod(shape[:-1]) ** -0.5)


def layer(*shape):
    return weights(*shape), np.zeros(shape[-1], np.float32)


def dense(parameters, x):
    return x @ parameters[0] + parameters[1]


def dropout(key, x):
    return jnp.where(jax.random.bernoulli(key, 0.5, x.shape), x * 2, 0)


def trainer(model, parameters, optimizer, batches):
    def loss(parameters, key, x, y):
        logits = model(parameters, key, x)
        picked = jax.nn.one_hot(y.ravel(), logits.shape[-1]) * jax.nn.log_softmax(logits)
        return -picked.sum() / y.size

    @functools.partial(jax.jit, donate_argnums=0, compiler_options=OPTIONS)
    def update(state, x, y):
        parameters, slots, key = state
        key, own = jax.random.split(key)
        value, slopes = jax.value_and_grad(loss)(parameters, own, x, y)
        changes, slots = optimizer.update(slopes, slots)
        return (optax.apply_updates(parameters, changes), slots, key), value

    state, batches = (
        (parameters, optimizer.init(parameters), jax.random.key(0)),
        itertools.cycle(batches),
    )

    def step():
        nonlocal state
        state, value = update(state, *next(batches))
        return float(value)

    return step


def mlp():
    def model(parameters, key, h):
        for hidden, own in zip(parameters, jax.random.split(key)):
            h = dropout(own, jax.nn.relu(dense(hidden, h)))
        return dense(parameters[2], h)

    parameters = [layer(784, 512), layer(512, 512), layer(512, 10)]
    batches = [(normal(128, 784), integers(10, 128)) for _ in range(64)]
    return trainer(model, parameters, optax.adam(1e-4), batches)


@jax.custom_vjp
def pool(x):
    return pool_forward(x)[0]


def pool_forward(x):
    """Pool by strided slices, and remember the winner."""
    corners = [x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
    largest = functools.reduce(jnp.maximum, corners)
    winner = jnp.select([corner == largest for corner in corners], np.arange(4, dtype=np.int8))
    return largest, winner


def pool_backward(winner, grad):
    n, height, width, channels = grad.shape
    chosen = winner[:, :, None, :, None] == np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    spread = jnp.where(chosen, grad[:, :, None, :, None], 0)
    return (spread.reshape(n, 2 * height, 2 * width, channels),)


pool.defvjp(pool_forward, pool_backward)


def convnet():
    def model(parameters, key, h):
        for kernel, bias in parameters[:2]:
            axes = "NHWC", "HWIO", "NHWC"
            h = lax.conv_general_dilated(h, kernel, (1, 1), "SAME", dimension_numbers=axes)
            h = jax.nn.relu(pool(h) + bias)
        h = dropout(key, jax.nn.relu(dense(parameters[2], h.reshape(-1, 3136))))
        return dense(parameters[3], h)

    parameters = [layer(5, 5, 1, 32), layer(5, 5, 32, 64), layer(3136, 512), layer(512, 10)]
    batches = [(normal(64, 28, 28, 1), integers(10, 64)) for _ in range(8)]
    return trainer(model, parameters, optax.sgd(0.01, 0.9), batches)


def lstm():
    def recur(kernel, state, projected):
        c, h = state
        i, j, f, o = jnp.split(projected + h @ kernel, 4, 1)
        c = c * jax.nn.sigmoid(f + 1) + jax.nn.sigmoid(i) * jnp.tanh(j)
        h = jnp.tanh(c) * jax.nn.sigmoid(o)
        return (c, h), h

    def model(parameters, key, x):
        table, cells, last = parameters
        h, zeros = table[x], jnp.zeros((50, 128))
        for projection, kernel in cells:  # The input's projection is outside the loop.
            h = lax.scan(functools.partial(recur, kernel), (zeros, zeros), dense(projection, h))[1]
        return dense(last, h.reshape(-1, 128))

    cells = [(layer(128, 512), weights(128, 512)) for _ in range(2)]
    batches = [(integers(65, 50, 50), integers(65, 50, 50)) for _ in range(8)]
    return trainer(model, (weights(65, 128), cells, layer(128, 65)), optax.adam(1e-3), batches)


def transformer():
    def norm(gain, h):
        centred = h - h.mean(1, keepdims=True)
        return centred * lax.rsqrt(jnp.square(centred).mean(1, keepdims=True) + 1e-6) * gain

    def model(parameters, key, x):
        table, blocks, last = parameters
        h = table[x.ravel()]
        for heads, out, up, down, gains in blocks:
            q, k, v = (dense(p, h).reshape(-1, 64, 4, 32).transpose(0, 2, 1, 3) for p in heads)
            mixed = jax.nn.softmax(q @ k.swapaxes(2, 3) / 32**0.5) @ v
            h = norm(gains[0], h + dense(out, mixed.transpose(0, 2, 1, 3).reshape(-1, 128)))
            h = norm(gains[1], h + dense(down, jax.nn.gelu(dense(up, h))))
        return dense(last, h)

    def block():
        heads, gains = [layer(128, 128) for _ in range(3)], np.ones((2, 128), np.float32)
        return heads, layer(128, 128), layer(128, 512), layer(512, 128), gains

    parameters = weights(1000, 128), [block(), block()], layer(128, 1000)
    batches = [(integers(1000, 16, 64), integers(1000, 16, 64)) for _ in range(8)]
    return trainer(model, parameters, optax.adam(1e-4), batches)


BY_HAND = {build.__name__: build for build in (mlp, convnet, lstm, transformer)}
