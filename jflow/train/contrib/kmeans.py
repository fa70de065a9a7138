"""`contrib.factorization.KMeans`: the graph for Lloyd's algorithm, or for its mini-batch form."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import ones_like
from jflow.ops.arrays.joining import concat
from jflow.ops.basic import group
from jflow.ops.control.conditionals import cond
from jflow.ops.control.loops import while_loop
from jflow.ops.maths.casts import cast
from jflow.ops.nn.moments import l2_normalize
from jflow.ops.random.choices import multinomial
from jflow.ops.random.distributions import random_uniform
from jflow.ops.variables.assignment import assign, assign_add
from jflow.ops.variables.scope import get_variable
from jflow.ops.variables.variable import Variable

SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE = "squared_euclidean", "cosine"
RANDOM_INIT, KMEANS_PLUS_PLUS_INIT = "random", "kmeans_plus_plus"


def _squared_distances(points: Tensor, centers: Tensor) -> Tensor:
    lengths = raw.Sum(points * points, 1, keep_dims=True) + raw.Sum(centers * centers, 1)
    return lengths - 2 * raw.MatMul(points, centers, transpose_b=True)


def check_choices(initial_clusters: object, distance_metric: str) -> None:
    if distance_metric not in (SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE):
        raise ValueError(f"Unsupported distance metric '{distance_metric}'.")
    is_named = isinstance(initial_clusters, str)
    if is_named and initial_clusters not in (RANDOM_INIT, KMEANS_PLUS_PLUS_INIT):
        raise ValueError(f"Unsupported initial_clusters '{initial_clusters}'.")


class KMeans:
    """Run the initializing op until the centers are set, since a batch may have too few points."""

    def __init__(
        self,
        inputs: Any,
        num_clusters: Any,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        use_mini_batch: bool = False,
        mini_batch_steps_per_iteration: int = 1,
        random_seed: int | None = 0,
        kmeans_plus_plus_num_retries: int = 2,
        kmc2_chain_length: int = 200,
    ) -> None:
        check_choices(initial_clusters, distance_metric)
        if not (isinstance(initial_clusters, str) or callable(initial_clusters)):
            num_clusters = raw.Shape(convert(initial_clusters))[0]
        self._steps_apart = mini_batch_steps_per_iteration if use_mini_batch else 1
        self._inputs = list(map(convert, inputs if isinstance(inputs, list) else [inputs]))
        self._count, self._start, self._seed = num_clusters, initial_clusters, random_seed
        self._is_cosine, self._is_mini_batch = distance_metric == COSINE_DISTANCE, use_mini_batch
        self._tries = max(kmeans_plus_plus_num_retries, 0) + 1

    def _scaled(self, rows: Any) -> Tensor:
        return l2_normalize(rows, 1) if self._is_cosine else convert(rows)

    def _first_centers(self, points: Tensor, lacking: Tensor) -> Tensor:
        if callable(self._start):
            return convert(self._start(self._inputs, lacking), dtypes.float32)
        if not isinstance(self._start, str):
            return convert(self._start, dtypes.float32)
        size = raw.Shape(points, out_type=dtypes.int64)[0]
        chosen = random_uniform([raw.Maximum(lacking, 1)], 0, size, dtypes.int64, self._seed)
        if self._start == RANDOM_INIT:
            is_small = raw.Shape(points)[0] <= lacking
            return cond(is_small, lambda: points, lambda: raw.Gather(points, chosen))

        def add_center(centers: Tensor) -> Tensor:
            """Draw a few points, distant ones likelier, and keep the one that helps most."""
            nearest = raw.Maximum(raw.Min(_squared_distances(points, centers), 1), 1e-30)
            drawn = raw.Gather(points, multinomial([raw.Log(nearest)], self._tries, self._seed)[0])
            costs = raw.Sum(raw.Minimum(_squared_distances(drawn, points), nearest), 1)
            return concat([centers, raw.Gather(drawn, [raw.ArgMin(costs, 0)])], 0)

        first = raw.Gather(points, chosen[:1])
        return while_loop(
            lambda centers: raw.Shape(centers)[0] < self._count,
            add_center,
            [first],
            [TensorShape([None, None])],
        )

    def _published(self, centers: Variable, moving: Variable, seen: Variable) -> Tensor:
        """Every so many steps, copy the centers that move to those in use, and count afresh."""
        left = Variable(self._steps_apart, name="update_in_steps", dtype=dtypes.int64)

        def publish() -> Tensor:
            copied = assign(centers, self._scaled(moving)), assign(seen, raw.ZerosLike(seen))
            with control_dependencies(copied):
                return convert(assign(left, self._steps_apart - 1))

        return cond(left <= 0, publish, lambda: convert(assign_add(left, -1)))

    def _step(self, points: Tensor, nearest: Tensor, centers: Variable, moving: Variable) -> Any:
        sums = raw.UnsortedSegmentSum(points, nearest, self._count)
        hits = raw.UnsortedSegmentSum(ones_like(nearest), nearest, self._count)
        weights = cast(hits, dtypes.float32)[:, None]
        if not self._is_mini_batch:
            return assign(centers, self._scaled(sums / (weights + 1e-6)), validate_shape=False)
        seen = Variable(raw.Fill([self._count], convert(int(moving is centers), dtypes.int64)))
        with control_dependencies([nearest]):
            earlier = [] if moving is centers else [self._published(centers, moving, seen)]
        with control_dependencies(earlier):
            total = cast(assign_add(seen, hits), dtypes.float32)[:, None]
            return assign_add(moving, raw.DivNoNan(sums - weights * moving, total))

    def training_graph(self) -> tuple[Any, ...]:
        """Return the distances to every center, the nearest center, the distance to it (each for
        every input), whether the centers are set, the op that sets them, and the training op.
        """
        centers = get_variable("clusters", initializer=[], validate_shape=False)
        is_ready = get_variable("initialized", initializer=False)
        inputs = list(map(self._scaled, self._inputs))
        points = concat(inputs, 0)
        moving = centers
        if self._steps_apart > 1:
            moving = get_variable("clusters_updated", initializer=[], validate_shape=False)
        known = raw.Reshape(centers, [-1, raw.Shape(points)[1]])
        lacking = self._count - raw.Shape(known)[0]
        first = concat([known, self._scaled(self._first_centers(points, lacking))[:lacking]], 0)
        targets = dict.fromkeys([centers, moving])
        with control_dependencies([assign(v, first, validate_shape=False) for v in targets]):
            initialize = group(assign(is_ready, raw.Shape(first)[0] >= self._count))
        # For unit vectors, half the squared distance is the cosine distance.
        scale = 0.5 if self._is_cosine else 1.0
        distances = [scale * _squared_distances(rows, self._scaled(centers)) for rows in inputs]
        nearest = tuple(raw.ArgMin(matrix, 1) for matrix in distances)
        scores = tuple(raw.Min(matrix, 1) for matrix in distances)
        train = group(self._step(points, concat(nearest, 0), centers, moving))
        return tuple(distances), nearest, scores, is_ready, initialize, train
