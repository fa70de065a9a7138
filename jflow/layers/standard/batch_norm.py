"""Batch normalisation, with renormalisation (Ioffe, 2017) and virtual batches."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.configured import Configured
from jflow.layers.input_spec import InputSpec
from jflow.layers.keras.state import runs_updates_at_once, training_flag
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.control.conditionals import smart_cond, smart_constant_value
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.nn.batch_norm import fused_batch_norm
from jflow.ops.nn.moments import batch_normalization, moments
from jflow.ops.variables.assignment import assign, assign_sub
from jflow.ops.variables.variable import VariableAggregation, VariableSynchronization

_STATISTIC = {
    "trainable": False,
    "synchronization": VariableSynchronization.ON_READ,
    "aggregation": VariableAggregation.MEAN,
}


def move_toward(variable: Any, value: Tensor, momentum: Any, training: Any = True) -> Tensor:
    """Take one step of a moving average. The step has length zero unless `training`."""
    with name_scope("AssignMovingAvg") as scope:
        dtype = variable.dtype.base_dtype
        rate = cast(convert(1.0 - momentum, name="decay"), dtype)
        if smart_constant_value(training) is None:
            rate *= cast(training, dtype)
        return assign_sub(variable, (variable - cast(value, dtype)) * rate, name=scope)


class BatchNormalization(Configured):
    """The fused form keeps an average of the unbiased variance, and the other of the biased one."""

    _reads_variables_cast = False
    _settings = {
        "axis": -1,
        "momentum": 0.99,
        "epsilon": 1e-3,
        "center": True,
        "scale": True,
        "beta_initializer": "zeros",
        "gamma_initializer": "ones",
        "moving_mean_initializer": "zeros",
        "moving_variance_initializer": "ones",
        **dict.fromkeys(["beta_regularizer", "gamma_regularizer"]),
        **dict.fromkeys(["beta_constraint", "gamma_constraint"]),
        "renorm": False,
        "renorm_clipping": None,
        "renorm_momentum": 0.99,
        "fused": None,
        "trainable": True,
        "virtual_batch_size": None,
        "adjustment": None,
        "name": None,
    }
    supports_masking = True
    axis: Any
    fused: bool | None
    _parameter_order = ("gamma", "beta")

    def _configure(self) -> None:
        if not isinstance(self.axis, int | list | tuple):
            raise TypeError(f"axis must be an integer or a list of them, not {self.axis!r}.")
        if self.renorm and set(self.renorm_clipping or ()) - {"rmin", "rmax", "dmax"}:
            raise ValueError(f"renorm_clipping takes rmin, rmax and dmax: {self.renorm_clipping}")

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"renorm_clipping": self.renorm_clipping or {}}
        unused = ["fused", "adjustment"] + ["virtual_batch_size"] * (not self.virtual_batch_size)
        unused += [] if self.renorm else ["renorm", "renorm_clipping", "renorm_momentum"]
        return {name: value for name, value in config.items() if name not in unused}

    def build(self, input_shape: Any) -> None:
        rank = TensorShape(input_shape).ndims
        axes = [self.axis] if isinstance(self.axis, int) else list(self.axis)
        if not rank or any(not -rank <= axis < rank for axis in axes):
            raise ValueError(f"Layer {self.name} finds no axis {self.axis} in shape {input_shape}.")
        self.axis = [axis % rank for axis in axes]
        sizes = {axis: self._size_at(input_shape, axis) for axis in self.axis}
        if len(sizes) != len(axes):
            raise ValueError(f"Layer {self.name} was given an axis twice: {axes}.")
        self.input_spec = InputSpec(ndim=rank, axes=sizes)
        self._broadcast = [sizes.get(axis, 1) for axis in range(rank)]
        self._reduced = [axis for axis in range(rank) if axis not in sizes]
        self._shape = list(sizes.values()) if len(sizes) == 1 else self._broadcast
        if self.virtual_batch_size is not None:
            self._add_virtual_axis()
        is_plain = not (self.renorm or self.virtual_batch_size or self.adjustment)
        self.fused = self.fused is not False and is_plain and self._can_fuse(rank)
        self._add_variables()
        self.built = True

    def _can_fuse(self, rank: int) -> bool:
        return rank == 4 and self.axis in ([1], [3])

    def _add_virtual_axis(self) -> None:
        if self.virtual_batch_size <= 0 or 0 in self.axis or self.adjustment is not None:
            raise ValueError(
                "virtual_batch_size must be positive, and excludes axis=0 and adjustment."
            )
        self._shape = self._broadcast = [1, *self._broadcast]
        self._reduced = [0] + [axis + 1 for axis in self._reduced[1:]]

    def _add_variables(self) -> None:
        self._wide = dtypes.float64 if self.dtype == "float64" else dtypes.float32
        wanted = {"gamma": self.scale, "beta": self.center}
        for name in self._parameter_order:
            setattr(
                self,
                name,
                self._weight(name, self._shape, dtype=self._wide) if wanted[name] else None,
            )

        def stddev(*args: Any, **kwargs: Any) -> Tensor:
            return raw.Sqrt(self.moving_variance_initializer(*args, **kwargs))

        mean = self.moving_mean_initializer
        statistics = {"moving_mean": mean, "moving_variance": self.moving_variance_initializer}
        if self.renorm:
            statistics |= {"moving_stddev": stddev, "renorm_mean": mean, "renorm_stddev": stddev}
        for name, initializer in statistics.items():
            setattr(self, name, self._add_statistic(name, initializer))

    def _add_statistic(self, name: str, initializer: Any) -> Any:
        options = {"dtype": self._wide, "initializer": initializer, **_STATISTIC}
        if getattr(self, "_scope", None) is None:
            return self._weight(name, self._shape, **options)
        # An assignment cannot reach a variable that is in parts.
        partitioner, self._scope.partitioner = self._scope.partitioner, None
        try:
            return self._weight(name, self._shape, **options)
        finally:
            self._scope.partitioner = partitioner

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        training, x = training_flag(training), inputs
        if self.virtual_batch_size is not None:
            x = reshape(x, [self.virtual_batch_size, -1, *inputs.shape.as_list()[1:]])
        if smart_constant_value(training) is False:
            outputs = self._infer(x)
        else:
            stored = self.moving_mean, self.moving_variance
            outputs, mean, variance = smart_cond(
                training,
                lambda: self._train(x),
                lambda: (self._infer(x), *map(raw.Identity, stored)),
            )
            if self.trainable or not runs_updates_at_once():
                outputs = self._after_updates(outputs, self._moves(mean, variance, training))
        if self.virtual_batch_size is not None:
            outputs = reshape(outputs, [-1, *inputs.shape.as_list()[1:]])
        outputs.set_shape(inputs.shape)
        return outputs

    def _spread(self, value: Any) -> Any:
        """Shape a parameter so that it broadcasts against the input."""
        is_last = self._broadcast[-1:] == self._shape and len(self._broadcast) - 1 in self.axis
        if value is None or is_last or self._shape is self._broadcast:
            return value
        return reshape(value, self._broadcast)

    def _fuse(self, x: Tensor, *statistics: Any) -> tuple[Tensor, Tensor, Tensor]:
        gamma = constant(1.0, self._wide, self._shape) if self.gamma is None else self.gamma
        beta = constant(0.0, self._wide, self._shape) if self.beta is None else self.beta
        layout = "NCHW" if self.axis == [1] and x.shape.ndims == len(self._broadcast) else "NHWC"
        mean, variance = statistics or (None, None)
        return fused_batch_norm(
            x, gamma, beta, mean, variance, self.epsilon, layout, not statistics
        )

    def _normalize(self, x: Tensor, *operands: Any) -> Tensor:
        """Apply the mean, variance, offset and scale, of which the last two may be None."""
        mean, variance, offset, scale = (None if v is None else cast(v, x.dtype) for v in operands)
        return batch_normalization(x, mean, variance, offset, scale, self.epsilon)  # type: ignore[arg-type]

    def _infer(self, x: Tensor) -> Tensor:
        if self.fused:
            return self._fuse(x, self.moving_mean, self.moving_variance)[0]
        operands = self.moving_mean, self.moving_variance, self.beta, self.gamma
        return self._normalize(x, *map(self._spread, operands))

    def _moments(
        self, inputs: Tensor, reduction_axes: list[int], keep_dims: bool
    ) -> tuple[Tensor, Tensor]:
        """Programs override this, to average over replicas."""
        return moments(inputs, reduction_axes, keep_dims=keep_dims)

    def _train(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self.fused:
            return self._fuse(x)
        mean, variance = self._moments(
            cast(x, self._wide), self._reduced, keep_dims=self._shape is self._broadcast
        )
        scale, offset = self._spread(self.gamma), self._spread(self.beta)
        corrections = [self.adjustment(raw.Shape(x))] if self.adjustment else []
        if self.renorm:
            corrections.append(self._renorm_correction(mean, variance))
        for factor, shift in corrections:
            shift = shift if scale is None else shift * scale
            offset = shift if offset is None else shift + offset
            scale = factor if scale is None else factor * scale
        outputs = self._normalize(x, self._spread(mean), self._spread(variance), offset, scale)
        return outputs, self._pooled(mean), self._pooled(variance)

    def _pooled(self, statistic: Tensor) -> Tensor:
        """Average a statistic over the virtual batches."""
        return reduce_mean(statistic, 1, keepdims=True) if self.virtual_batch_size else statistic

    def _renorm_correction(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        limits = self.renorm_clipping or {}
        stddev = raw.Sqrt(variance + self.epsilon)
        usual = raw.Maximum(self.renorm_stddev, self.epsilon**0.5)
        r, d = stddev / usual, (mean - self.renorm_mean) / usual
        for key, clip in (("rmin", raw.Maximum), ("rmax", raw.Minimum)):
            r = r if limits.get(key) is None else clip(r, limits[key])
        if limits.get("dmax") is not None:
            d = raw.Minimum(raw.Maximum(d, -limits["dmax"]), limits["dmax"])
        with control_dependencies([r, d]):
            moves = [
                move_toward(variable, self._pooled(value), self.renorm_momentum)
                for variable, value in ((self.renorm_mean, mean), (self.renorm_stddev, stddev))
            ]
        with control_dependencies(moves):
            return [self._spread(raw.StopGradient(value)) for value in (r, d)]

    def _move_mean(self, mean: Tensor, training: Any) -> Tensor:
        return move_toward(self.moving_mean, mean, self.momentum, training)

    def _moves(self, mean: Tensor, variance: Tensor, training: Any) -> list[Tensor]:
        moved_mean = self._move_mean(mean, training)
        if not self.renorm:
            return [
                moved_mean,
                move_toward(self.moving_variance, variance, self.momentum, training),
            ]

        def move_variance() -> Tensor:
            stddev = move_toward(
                self.moving_stddev, raw.Sqrt(variance + self.epsilon), self.momentum
            )
            return raw.Identity(
                assign(self.moving_variance, raw.Relu(stddev * stddev - self.epsilon))
            )

        return [moved_mean, smart_cond(training, move_variance, lambda: raw.Identity(variance))]

    def _after_updates(self, outputs: Tensor, updates: list[Tensor]) -> Tensor:
        self.add_update(updates, inputs=True)
        return outputs
