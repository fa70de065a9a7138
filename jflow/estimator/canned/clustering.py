"""`KMeansClustering`: `contrib.factorization.KMeans` as an Estimator."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from jflow.client.session import Session
from jflow.estimator.canned.bodies import Columns, Folder
from jflow.estimator.columns.models import input_layer
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator, InputFn
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.signatures import DEFAULT_KEY, PredictOutput
from jflow.estimator.specs import EstimatorSpec
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.layers.metrics.means import mean
from jflow.ops.arrays.joining import concat
from jflow.ops.basic import group
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.random.seeds import get_seed
from jflow.ops.summaries.builders import scalar
from jflow.ops.variables.assignment import assign_add
from jflow.ops.variables.variable import Variable
from jflow.train.contrib import kmeans
from jflow.train.global_steps import get_global_step
from jflow.train.managed.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)


class _ChooseCenters(SessionRunHook):
    def __init__(self, is_ready: Variable, choose: Operation | None) -> None:
        self._is_ready, self._choose = is_ready, choose

    def after_create_session(self, session: Session, coord: object) -> None:
        while not session.run(self._is_ready):
            if self._choose is None:  # It is for the chief to choose.
                time.sleep(1)
            else:
                session.run(self._choose)


class _StopWhenSettled(SessionRunHook):
    def __init__(self, loss: Tensor, tolerance: float) -> None:
        self._loss, self._tolerance, self._last = loss, tolerance, 0.0

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        last, self._last = self._last, run_values.results
        if last and abs(self._last - last) < self._tolerance * (1 + abs(last)):
            run_context.request_stop()


def _points(features: Inputs | Tensor, columns: Columns | None) -> Tensor:
    if isinstance(features, Tensor):
        return features
    if columns:
        return input_layer(features, columns)
    return concat([features[key] for key in sorted(features)], 1)


class KMeansClustering(Estimator):
    """Without `use_mini_batch`, each batch must be all of the points."""

    SQUARED_EUCLIDEAN_DISTANCE = kmeans.SQUARED_EUCLIDEAN_DISTANCE
    COSINE_DISTANCE = kmeans.COSINE_DISTANCE
    RANDOM_INIT, KMEANS_PLUS_PLUS_INIT = kmeans.RANDOM_INIT, kmeans.KMEANS_PLUS_PLUS_INIT
    SCORE, CLUSTER_INDEX, ALL_DISTANCES = "score", "cluster_index", "all_distances"
    CLUSTER_CENTERS_VAR_NAME = "clusters"

    def __init__(
        self,
        num_clusters: int,
        model_dir: Folder = None,
        initial_clusters: object = kmeans.RANDOM_INIT,
        distance_metric: str = kmeans.SQUARED_EUCLIDEAN_DISTANCE,
        seed: int | None = None,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: RunConfig | None = None,
        feature_columns: Columns | None = None,
    ) -> None:
        kmeans.check_choices(initial_clusters, distance_metric)
        self._distance_metric = distance_metric

        def model_fn(features: Inputs | Tensor, mode: str, config: RunConfig) -> EstimatorSpec:
            (distances,), (nearest,), (scores,), is_ready, choose, step = kmeans.KMeans(
                _points(features, feature_columns),
                num_clusters,
                initial_clusters,
                distance_metric,
                use_mini_batch,
                mini_batch_steps_per_iteration,
                self._op_seed(seed),
                kmeans_plus_plus_num_retries,
            ).training_graph()
            scalar("loss/raw", loss := reduce_sum(scores))
            hooks: list[SessionRunHook] = [
                _ChooseCenters(is_ready, choose if config.is_chief else None)
            ]
            if relative_tolerance is not None:
                hooks.append(_StopWhenSettled(loss, relative_tolerance))
            predictions = {self.ALL_DISTANCES: distances, self.CLUSTER_INDEX: nearest}
            served = predictions | {DEFAULT_KEY: nearest}
            return EstimatorSpec(
                mode,
                predictions,
                loss,
                group(step, assign_add(get_global_step(), 1)),
                {self.SCORE: mean(loss)},
                {key: PredictOutput(value) for key, value in served.items()},
                training_hooks=hooks,
            )

        super().__init__(model_fn, model_dir, config)

    def _op_seed(self, seed: int | None) -> int | None:
        """As in TensorFlow, `seed` makes the draw repeatable, but the graph's seed chooses it."""
        return get_seed(seed)[0]

    def predict_cluster_index(self, input_fn: InputFn) -> Iterator[np.int64]:
        return (each[self.CLUSTER_INDEX] for each in self.predict(input_fn, [self.CLUSTER_INDEX]))

    def score(self, input_fn: InputFn) -> np.float32:
        """Give the sum of one batch's distances to the nearest center, squared if Euclidean."""
        return self.evaluate(input_fn, steps=1)[self.SCORE]

    def transform(self, input_fn: InputFn) -> Iterator[np.ndarray]:
        """Give each point's distance to every center."""
        is_squared = self._distance_metric == self.SQUARED_EUCLIDEAN_DISTANCE
        for each in self.predict(input_fn, [self.ALL_DISTANCES]):
            distances = each[self.ALL_DISTANCES]
            yield np.sqrt(np.maximum(distances, 0)) if is_squared else distances

    def cluster_centers(self) -> np.ndarray:
        return self.get_variable_value(self.CLUSTER_CENTERS_VAR_NAME)


class ContribKMeansClustering(KMeansClustering):
    """Its `seed` is named `random_seed`, and is 0 unless given."""

    def __init__(
        self,
        num_clusters: int,
        model_dir: Folder = None,
        initial_clusters: object = kmeans.RANDOM_INIT,
        distance_metric: str = kmeans.SQUARED_EUCLIDEAN_DISTANCE,
        random_seed: int = 0,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: RunConfig | None = None,
        feature_columns: Columns | None = None,
    ) -> None:
        start = num_clusters, model_dir, initial_clusters, distance_metric, random_seed
        steps = use_mini_batch, mini_batch_steps_per_iteration, kmeans_plus_plus_num_retries
        super().__init__(*start, *steps, relative_tolerance, config, feature_columns)

    def _op_seed(self, seed: int | None) -> int | None:
        return seed

    def transform(self, input_fn: InputFn) -> Iterator[np.ndarray]:
        """Give each point's distance to every center, squared if Euclidean."""
        return (each[self.ALL_DISTANCES] for each in self.predict(input_fn, [self.ALL_DISTANCES]))
