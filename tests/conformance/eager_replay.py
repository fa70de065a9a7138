"""Running a case that was written for a graph under eager execution, with a tape for its gradients.

`eager_cases.json` lists the cases to which TensorFlow 1.15 then gives the recorded answer.
"""

import contextlib
import importlib
from unittest import mock

from observations import ATOL, HERE, RTOL, difference, observe

EAGER_CASES = HERE / "eager_cases.json"


class NeedsGraph(BaseException):
    """Cases that observe errors must not catch this."""


def _refuse(*args, **kwargs):
    raise NeedsGraph


def _value(tf, fetch):
    if isinstance(fetch, tf.SparseTensor):
        parts = fetch.indices, fetch.values, fetch.dense_shape
        return tf.SparseTensorValue(*[part.numpy() for part in parts])
    return fetch.numpy() if hasattr(fetch, "numpy") else fetch


@contextlib.contextmanager
def _replaying(tf):
    tape = tf.GradientTape(persistent=True)

    def watched(make):
        def call(*args, **kwargs):
            tensor = make(*args, **kwargs)
            if tensor.dtype.is_floating or tensor.dtype.is_complex:
                tape.watch(tensor)
            return tensor

        return call

    def gradients(ys, xs, grad_ys=None):
        return tape.gradient(tf.nest.flatten(ys), tf.nest.flatten(xs), grad_ys)

    class Session(contextlib.ExitStack):
        def run(self, fetches, feed_dict=None):
            return tf.nest.map_structure(lambda fetch: _value(tf, fetch), fetches)

    changes = {
        "Session": Session,
        "constant": watched(tf.constant),
        "gradients": gradients,
        "placeholder": _refuse,
        "placeholder_with_default": watched(tf.placeholder_with_default),
    }
    context = importlib.import_module(tf.__name__ + ".python.eager.context")
    inputs = mock.patch("probes.input_for", lambda tf, array, shape: tf.constant(array))
    with context.eager_mode(), mock.patch.multiple(tf, **changes), inputs, tape:
        tf.keras.backend.clear_session()
        tf.set_random_seed(None)
        yield


def _without_shapes(answer):
    """Drop the static shapes of a probe, since an eager tensor knows all its sizes."""
    if isinstance(answer, dict):
        return {key: _without_shapes(item) for key, item in answer.items() if key != "shapes"}
    return [_without_shapes(item) for item in answer] if isinstance(answer, list) else answer


def observe_eagerly(tf, case):
    def replay(tf):
        with _replaying(tf):
            return case(tf)

    return _without_shapes(observe(tf, replay))


def eager_fault(tf, case, expected):
    rtol, atol = getattr(case, "tolerance", (RTOL, ATOL))
    return difference(observe_eagerly(tf, case), _without_shapes(expected), rtol, atol)
