"""`tf.data.Options`. They tune TensorFlow's runtime, and none changes what jflow produces."""

from __future__ import annotations

import copy
from typing import Any


class _Settings:
    """Attributes named in `_NAMES`, which start as None, and groups of further settings."""

    _NAMES = ""
    _GROUPS: dict[str, type[_Settings]] = {}

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(self._NAMES.split()))
        vars(self).update({name: group() for name, group in self._GROUPS.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no setting named {name}.")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def merge(self, options: Any) -> Any:
        merged = copy.copy(self)
        for name, theirs in vars(options).items():
            mine = getattr(self, name)
            if isinstance(mine, _Settings):
                setattr(merged, name, mine.merge(theirs))
            elif mine is None:
                setattr(merged, name, theirs)
            elif theirs is not None and theirs != mine:
                raise ValueError(f"Cannot merge the values {mine} and {theirs} of option {name}.")
        return merged


class DistributeOptions(_Settings):
    _NAMES = "auto_shard num_devices"


class MapVectorizationOptions(_Settings):
    _NAMES = "enabled use_choose_fastest"


class OptimizationOptions(_Settings):
    _NAMES = """
        apply_default_optimizations autotune autotune_algorithm autotune_buffers
        autotune_cpu_budget filter_fusion filter_with_random_uniform_fusion hoist_random_uniform
        map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
        parallel_batch shuffle_and_repeat_fusion
    """
    _GROUPS = {"map_vectorization": MapVectorizationOptions}


class StatsOptions(_Settings):
    _NAMES = "aggregator counter_prefix latency_all_edges prefix"


class ThreadingOptions(_Settings):
    _NAMES = "max_intra_op_parallelism private_threadpool_size"


class Options(_Settings):
    """Settings for a whole input pipeline, which `Dataset.with_options` attaches."""

    _NAMES = "experimental_deterministic experimental_slack experimental_stateful_whitelist"
    _GROUPS = {
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "experimental_stats": StatsOptions,
        "experimental_threading": ThreadingOptions,
    }
