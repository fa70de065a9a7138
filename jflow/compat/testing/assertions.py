"""The assertions of `tf.test.TestCase`. Each takes tensors as well as arrays."""

from __future__ import annotations

import contextlib
import re
import unittest
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest
from google.protobuf import text_format

from jflow.graph import devices, dtypes, errors, source
from jflow.graph.composite import is_tensor
from jflow.graph.tensor import Tensor
from jflow.ops.ragged.tensor import is_ragged

_SHOWN = 8


def _holds_tensor(value: Any) -> bool:
    return any(map(_holds_tensor, value)) if isinstance(value, list | tuple) else is_tensor(value)


def _is_ragged(value: Any) -> bool:
    """Say whether the items of a sequence fail to stack into an array of numbers."""
    try:
        return _holds_tensor(value) or np.array(value).dtype == object
    except ValueError:
        return True


def _as_array(value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(value, object)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _with_sorted_nodes(graph_def: Any) -> Any:
    ordered = type(graph_def)()
    ordered.node.extend(sorted(graph_def.node, key=lambda node: node.name))
    for node in ordered.node:
        node.input.sort(key=lambda name: name if name.startswith("^") else "")
    return ordered


def assert_equal_graph_def(
    actual: Any, expected: Any, checkpoint_v2: bool = False, hash_table_shared_name: bool = False
) -> None:
    """Compare the nodes of two graphs, in any order."""
    for graph_def in (actual, expected):
        if type(graph_def).__name__ != "GraphDef":
            raise TypeError(f"Expected a tf.GraphDef, not a {type(graph_def).__name__}.")
    texts = [str(_with_sorted_nodes(graph_def)) for graph_def in (expected, actual)]
    if checkpoint_v2:
        texts = [re.sub(r"_temp_[0-9a-f]{32}/part", "", text) for text in texts]
    if hash_table_shared_name:
        texts = [re.sub(r"hash_table_[0-9a-f-]+", "hash_table", text) for text in texts]
    absltest.TestCase().assertMultiLineEqual(*texts)


def _without_source(error: BaseException) -> BaseException:
    error.args = tuple(source.without_lines(a) if isinstance(a, str) else a for a in error.args)
    if isinstance(error, errors.OpError) and isinstance(error.message, str):
        error._message = source.without_lines(error.message)
    return error


class Assertions(absltest.TestCase):
    # Python 3.12 removed these spellings.
    assertEquals = absltest.TestCase.assertEqual
    assertNotEquals = absltest.TestCase.assertNotEqual
    assertAlmostEquals = absltest.TestCase.assertAlmostEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRegexpMatches = absltest.TestCase.assertRegex
    assert_ = absltest.TestCase.assertTrue

    def evaluate(self, tensors: Any) -> Any:
        raise NotImplementedError

    def _value(self, a: Any) -> Any:
        if is_tensor(a):
            return self.evaluate(a)
        self.assertFalse(_holds_tensor(a), "Pass a list of tensors through self.evaluate first.")
        return a

    def _GetNdArray(self, a: Any) -> np.ndarray:
        return _as_array(self._value(a))

    def _same_shaped(self, a: Any, b: Any, msg: Any) -> tuple[np.ndarray, np.ndarray]:
        a, b = self._GetNdArray(a), self._GetNdArray(b)
        if a.shape != b.shape:
            self.fail(f"Shape mismatch: expected {a.shape}, got {b.shape}. {msg or ''}")
        return a, b

    def _assert_all(self, holds: Any, a: np.ndarray, wanted: str) -> None:
        if not np.all(holds):
            wrong = a[~np.asarray(holds)]
            self.fail(f"{wrong.size} of {a.size} values are not {wanted}: {wrong[:_SHOWN]}")

    def _listed(self, a: Any) -> Any:
        a = self._value(a)
        return a.to_list() if is_ragged(a) else a.tolist() if isinstance(a, np.ndarray) else a

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        if is_ragged(a) or is_ragged(b):
            return self.assertEqual(self._listed(a), self._listed(b), msg)
        a, b = self._same_shaped(a, b, msg)
        np.testing.assert_array_equal(a, b, err_msg=msg or "")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        """Compare arrays, or dictionaries, named tuples and lists of them, shapes included."""
        if is_ragged(a) or is_ragged(b):
            a, b = self._listed(a), self._listed(b)
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in (a, b))
        if isinstance(a, Mapping) != isinstance(b, Mapping):
            raise ValueError(f"Can't compare dict to non-dict: {a!r} and {b!r}.")
        if isinstance(a, Mapping):
            self.assertCountEqual(a, b, msg)
            keys = list(a)
        elif all(isinstance(x, list | tuple) for x in (a, b)) and any(map(_is_ragged, (a, b))):
            if len(a) != len(b):
                raise ValueError(f"Lengths don't match: {len(a)} and {len(b)}. {msg or ''}")
            keys = list(range(len(a)))
        else:
            a, b = self._same_shaped(a, b, msg)
            np.testing.assert_allclose(a, b, rtol, atol, err_msg=msg or "")
            return
        for key in keys:
            self.assertAllClose(a[key], b[key], rtol, atol, f"{msg or ''}[{key!r}]")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        a, b = np.asarray(self._value(a)), np.asarray(self._value(b))
        looser = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        rtol, atol = np.max([(rtol, atol), *(looser.get(x.dtype.name, (0, 0)) for x in (a, b))], 0)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="The two values are close at all elements."):
            self.assertAllClose(a, b, **kwargs)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=f"The two values are equal. {msg or ''}"):
            self.assertAllEqual(a, b)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(np.min(self._GetNdArray(a)), comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(np.min(self._GetNdArray(a)), comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(np.max(self._GetNdArray(a)), comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(np.max(self._GetNdArray(a)), comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        a = self._GetNdArray(target)
        self.assertIn(a.dtype.kind, "iuf", "The values are not real numbers.")
        above = a > lower_bound if open_lower_bound else a >= lower_bound
        below = a < upper_bound if open_upper_bound else a <= upper_bound
        self._assert_all(above & below, a, f"between {lower_bound} and {upper_bound}")

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        a = self._GetNdArray(target)
        self._assert_all(np.isin(a, list(expected_set)), a, f"in {expected_set}")

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        if isinstance(expected_dtype, dtypes.DType):
            expected_dtype = expected_dtype.as_numpy_dtype
        self.assertEqual(np.asarray(self._value(target)).dtype, expected_dtype)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for f1, f2 in zip(farray1, farray2):
            self.assertNear(float(f1), float(f2), err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        self.assertLess(np.linalg.norm(ndarray1 - ndarray2), err, msg)

    def assertShapeEqual(self, np_array: Any, tf_tensor: Any, msg: Any = None) -> None:
        if not (isinstance(np_array, np.ndarray | np.generic) and isinstance(tf_tensor, Tensor)):
            raise TypeError("assertShapeEqual takes a NumPy array, then a tensor.")
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: Any = None) -> None:
        self.assertEqual(devices.canonical_name(device1), devices.canonical_name(device2), msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, message: Any, msg: Any = None
    ) -> None:
        expected = expected_message_maybe_ascii
        if isinstance(expected, str):
            expected = text_format.Merge(expected, type(message)())
        self.assertIsInstance(expected, type(message), msg)
        self.assertMultiLineEqual(str(expected), str(message), msg)

    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Any:
        return self._raising(exception_type, expected_err_re_or_predicate, fails=True)

    def assertRaisesRegex(
        self, expected_exception: Any, expected_regex: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if not args:
            return self._raising(expected_exception, expected_regex, **kwargs)
        with self._raising(expected_exception, expected_regex):
            args[0](*args[1:], **kwargs)
        return None

    assertRaisesRegexp = assertRaisesRegex

    def assertRaisesWithLiteralMatch(
        self, expected_exception: Any, expected_exception_message: str, *args: Any, **kwargs: Any
    ) -> Any:
        pattern = rf"\A{re.escape(expected_exception_message)}\Z"
        return self.assertRaisesRegex(expected_exception, pattern, *args, **kwargs)

    @contextlib.contextmanager
    def _raising(
        self,
        kind: Any,
        expected: str | re.Pattern[str] | Callable[[Any], Any],
        msg: Any = None,
        fails: bool = False,
    ) -> Iterator[Any]:
        """Expect an error, and match it without the lines of the program that it quotes.

        Those are often the test's own, which hold the very words that it looks for. An error of
        another kind `fails` the test, or else passes through.
        """
        with unittest.TestCase.assertRaises(self, Exception if fails else kind, msg=msg) as caught:
            yield caught
        error = _without_source(caught.exception)
        if not isinstance(error, kind) or not (
            expected(error) if callable(expected) else re.search(expected, str(error))
        ):
            self.fail(f"Expected {expected!r}, but got {type(error).__name__}: {error}", msg)

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)
