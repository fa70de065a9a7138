"""Minimizing a loss with an optimizer that runs outside the graph, such as SciPy's L-BFGS."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph import raw
from jflow.graph.defaults import get_default_session
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.gradients import backprop
from jflow.train import slots

Function = Callable[..., Any]


class ExternalOptimizerInterface:
    """Shows the variables to `_minimize`, which a subclass defines, as one flat vector.

    Each of `equalities` is to be zero, and each of `inequalities` zero or more.
    """

    def __init__(
        self,
        loss: Tensor,
        var_list: Any = None,
        equalities: Sequence[Tensor] | None = None,
        inequalities: Sequence[Tensor] | None = None,
        var_to_bounds: dict[Any, Any] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self._loss, self.optimizer_kwargs = loss, optimizer_kwargs
        self._equalities, self._inequalities = list(equalities or ()), list(inequalities or ())
        self._vars = (
            get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else [*var_list]
        )
        if not self._vars:
            raise ValueError("No variables to optimize: var_list is empty, or none is trainable.")
        self._packed_bounds = None if var_to_bounds is None else self._pack_bounds(var_to_bounds)
        self._update_placeholders = [basic.placeholder(v.dtype.base_dtype) for v in self._vars]
        self._var_updates = [v.assign(p) for v, p in zip(self._vars, self._update_placeholders)]
        self._packed_var = _pack(self._vars)
        self._packed_loss_grad = self._packed_gradient(loss)
        self._packed_equality_grads = list(map(self._packed_gradient, self._equalities))
        self._packed_inequality_grads = list(map(self._packed_gradient, self._inequalities))

    def _pack_bounds(self, bounds: dict[Any, Any]) -> list[tuple[float, float]]:
        packed: list[tuple[float, float]] = []
        for var in self._vars:
            ends = bounds.get(var, (-np.inf, np.inf))
            packed += zip(*(np.broadcast_to(end, var.shape.as_list()).flat for end in ends))
        return packed

    def _packed_gradient(self, y: Tensor) -> Tensor:
        grads = backprop.as_patched()(y, self._vars)
        return _pack([raw.ZerosLike(v) if g is None else g for g, v in zip(grads, self._vars)])

    def _unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([var.shape.num_elements() for var in self._vars])
        parts = np.split(np.asarray(vector), ends[:-1])
        return [part.reshape(var.shape.as_list()) for part, var in zip(parts, self._vars)]

    def minimize(
        self,
        session: Any = None,
        feed_dict: dict[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Function | None = None,
        loss_callback: Function | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Run to convergence, and assign the result to the variables.

        `loss_callback` receives `fetches` at each evaluation of the loss, and `step_callback` the
        flat vector after each step.
        """
        session = session or get_default_session()
        if session is None:
            raise ValueError("minimize needs a session, and there is no default one.")

        def assign(vector: np.ndarray) -> None:
            feeds = dict(zip(self._update_placeholders, self._unpack(vector)))
            session.run(self._var_updates, feeds, **run_kwargs)

        def evaluator(*tensors: Tensor, callback: Function | None = None) -> Function:
            def evaluate(vector: np.ndarray) -> Any:
                # Feeding a resource variable does not reach the ops that read it.
                if any(map(slots.is_resource, self._vars)):
                    assign(vector)
                feeds = dict(zip(self._vars, self._unpack(vector))) | (feed_dict or {})
                values, extras = session.run([tensors, list(fetches or ())], feeds)
                if callback is not None:
                    callback(*extras)
                return list(values)

            return evaluate

        result = self._minimize(
            initial_val=session.run(self._packed_var),
            loss_grad_func=evaluator(self._loss, self._packed_loss_grad, callback=loss_callback),
            equality_funcs=list(map(evaluator, self._equalities)),
            equality_grad_funcs=list(map(evaluator, self._packed_equality_grads)),
            inequality_funcs=list(map(evaluator, self._inequalities)),
            inequality_grad_funcs=list(map(evaluator, self._packed_inequality_grads)),
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda vector: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        assign(result)

    def _minimize(self, **problem: Any) -> np.ndarray:
        """Return the best vector. `minimize` shows the arguments."""
        raise NotImplementedError(f"{type(self).__name__} needs to define _minimize.")


def _pack(tensors: Sequence[Any]) -> Tensor:
    flat = [raw.Reshape(tensor, [-1]) for tensor in tensors]
    return raw.ConcatV2(flat, 0, name="concat") if len(flat) > 1 else flat[0]


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Calls `scipy.optimize.minimize` with any other keyword arguments; by default, L-BFGS-B."""

    _DEFAULT_METHOD = "L-BFGS-B"

    def _minimize(  # type: ignore[override]
        self,
        initial_val: np.ndarray,
        loss_grad_func: Function,
        equality_funcs: list[Function],
        equality_grad_funcs: list[Function],
        inequality_funcs: list[Function],
        inequality_grad_funcs: list[Function],
        packed_bounds: Any,
        step_callback: Function,
        optimizer_kwargs: dict[str, Any],
    ) -> np.ndarray:
        import scipy.optimize

        kinds = {
            "eq": zip(equality_funcs, equality_grad_funcs),
            "ineq": zip(inequality_funcs, inequality_grad_funcs),
        }
        constraints = [
            {"type": kind, "fun": _in_float64(value), "jac": _in_float64(slope)}
            for kind, pairs in kinds.items()
            for value, slope in pairs
        ]
        ours = {"jac": True, "callback": step_callback, "bounds": packed_bounds}
        ours["constraints"] = constraints
        if clashes := sorted(ours.keys() & optimizer_kwargs.keys()):
            raise ValueError(
                f"ScipyOptimizerInterface sets {', '.join(clashes)} itself. Use var_to_bounds, "
                "equalities, inequalities or step_callback."
            )

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            loss, grad = loss_grad_func(vector)
            return loss.item(), grad.astype(np.float64)

        options = {"method": self._DEFAULT_METHOD, **optimizer_kwargs, **ours}
        result = scipy.optimize.minimize(objective, initial_val.astype(np.float64), **options)
        logging.getLogger("tensorflow").info("Stopped at loss %f: %s", result.fun, result.message)
        return result.x


def _in_float64(function: Function) -> Function:
    return lambda vector: np.asarray(function(vector)[0], np.float64)
