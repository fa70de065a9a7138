"""Reading a queue or a dataset to its end."""

import pytest

import jflow as tf


def drain(session, fetches):
    values = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            values.append(session.run(fetches))
    return values
