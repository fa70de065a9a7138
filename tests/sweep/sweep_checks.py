"""Running trials in jflow, many to a program, and describing how they differ from TensorFlow."""

import itertools
import warnings

import numpy as np
from sweep_trials import Trial, encode

import jflow as tf

# (relative, absolute). TensorFlow rounds 16-bit floats after each operation, and jflow once.
TOLERANCES = {
    "float16": (8e-3, 4e-3),
    "bfloat16": (3e-2, 2e-2),
    "float32": (3e-5, 2e-6),
    "complex64": (3e-5, 2e-6),
    "float64": (1e-9, 1e-12),
    "complex128": (1e-9, 1e-12),
}

# TensorFlow cannot differentiate these either without static shapes.
NEED_STATIC_SHAPES = {"Qr"}

# These may give a zero of either sign. TensorFlow's vector and scalar code differ for the first
# two, a maximum may choose either of two zeros, and the last end in a sum whose order is free.
EITHER_ZERO = {"Neg", "Xlogy"}
EITHER_ZERO |= {"ScatterMin", "ScatterMax", "ResourceScatterMin", "ResourceScatterMax"}
EITHER_ZERO |= {"ResizeBilinearGrad", "ResizeBicubicGrad", "SparseApplyAdagradDA"}


class Check:
    """A trial, with the tensors to fetch and what TensorFlow gave for each."""

    def __init__(self, row, dtype, answer, feeding):
        self.label = f"{row.name} in {dtype}, {feeding}"
        self.error = answer.get("error")
        self.faults, self.expected, self.feeds, self.runs = [], [], {}, []
        self._checks_static_shapes = feeding == "data fed"
        self._checks_zeros = row.op_type not in EITHER_ZERO
        self._lacks_shapes = feeding == "shapes unknown"
        try:
            trial = Trial(tf, row, dtype, feeding)
        except (ValueError, TypeError) as error:
            # A shape rule may see while building what TensorFlow sees only while running.
            if not (self.error and isinstance(error, ValueError)):
                self._fault(f"building raises {error!r:.200}")
            self.error = None
            return
        self.feeds, self.runs = trial.feeds, trial.runs
        if self.error:
            self.expected = [("", tensor, None) for tensor in trial.outputs]
            return
        for index, pair in enumerate(zip(trial.outputs, answer["outputs"], strict=True)):
            self.expected.append((f"output {index}", *pair))
        if "gradients" in answer:
            self._add_gradients(trial, answer)

    def _add_gradients(self, trial, answer):
        try:
            grads = trial.gradients(answer["outputs"][0][2])
        except (LookupError, TypeError, ValueError, NotImplementedError) as error:
            if not (self._lacks_shapes and trial.row.op_type in NEED_STATIC_SHAPES):
                self._fault(f"differentiating raises {error!r:.200}")
            return
        for index, (grad, want) in enumerate(zip(grads, answer["gradients"], strict=True)):
            if (grad is None) != (want is None):
                self._fault(f"gradient {index} is {grad}, where TensorFlow's is {want!r:.80}")
            elif grad is not None:
                self.expected.append((f"gradient {index}", grad, want))
                self.runs[-1].append(grad)

    def _fault(self, problem):
        self.faults.append(f"{self.label}: {problem}")

    def saw(self, values):
        if self.error:
            self._fault(f"gives {values!r:.100}, where TensorFlow raises {self.error}")
            return
        for (what, tensor, want), value in zip(self.expected, values, strict=True):
            if not tensor.shape.is_compatible_with(np.shape(value)):
                self._fault(f"{what} has shape {np.shape(value)}, but claims {tensor.shape}")
            is_output = what.startswith("output")
            got = encode(tensor, value)
            extras = (is_output and self._checks_static_shapes, is_output and self._checks_zeros)
            if problem := _difference(got, want, *extras):
                self._fault(f"{what} {problem}")

    def saw_error(self, error):
        # What TensorFlow refuses while building is a bad argument when it shows only in a run.
        wanted = "InvalidArgumentError" if self.error == "ValueError" else self.error
        if type(error).__name__ != wanted:
            self._fault(f"raises {type(error).__name__}, not {self.error}: {error.message:.160}")
        elif "failed with" in error.message:
            self._fault(f"lets NumPy's error through: {error.message:.160}")


def _difference(got, want, checks_static_shape, checks_zeros):
    (dtype, static, shape, values), (want_dtype, want_static, want_shape, want_values) = got, want
    if (dtype, shape) != (want_dtype, want_shape):
        return f"is {dtype}{shape}, not {want_dtype}{want_shape}"
    if checks_static_shape and _knows_more(want_static, static, shape):
        return f"has the static shape {static}, not {want_static}"
    if dtype not in TOLERANCES:
        wrong = [i for i, (a, b) in enumerate(zip(values, want_values)) if a != b]
    else:
        is_close = np.isclose(values, want_values, *TOLERANCES[dtype], equal_nan=True)
        if checks_zeros and not dtype.startswith("complex"):
            are_zeros = (np.array(values) == 0) & (np.array(want_values) == 0)
            is_close &= ~are_zeros | (np.signbit(values) == np.signbit(want_values))
        wrong = np.flatnonzero(~is_close).tolist()
    listed = ", ".join(f"[{i}] {values[i]} for {want_values[i]}" for i in wrong[:6])
    return f"differs at {len(wrong)} places: {listed}" if wrong else None


def _knows_more(theirs, ours, shape):
    if theirs is None or not tf.TensorShape(theirs).is_compatible_with(shape):
        return False
    return ours is None or any(a is not None and b is None for a, b in zip(theirs, ours))


def _run(checks):
    """Run checks as one program, halving it until each failure stands alone."""
    feeds = {tensor: value for check in checks for tensor, value in check.feeds.items()}
    results = [[] for _ in checks]
    try:
        with tf.Session() as session, warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            for fetches in itertools.zip_longest(*(check.runs for check in checks), fillvalue=[]):
                for seen, values in zip(results, session.run(fetches, feeds)):
                    seen += [value for value in values if value is not None]
    except (tf.errors.OpError, RuntimeWarning) as error:
        if len(checks) > 1:
            _run(checks[: len(checks) // 2])
            _run(checks[len(checks) // 2 :])
        elif isinstance(error, RuntimeWarning):
            checks[0]._fault(f"warns that {error!s:.300}")
        else:
            checks[0].saw_error(error)
    else:
        for check, values in zip(checks, results):
            check.saw(values)


def find_faults(trials, feeding):
    """List the differences from TensorFlow among `(row, dtype, answer)`s, in the present tier."""
    with tf.Graph().as_default():
        checks = [Check(*trial, feeding) for trial in trials]
        _run([check for check in checks if not check.error])
        for check in checks:
            if check.error:
                _run([check])
    return [fault for check in checks for fault in check.faults]
