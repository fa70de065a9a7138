"""The passes, in their order.

A run that happens once pays only for `PLAN`. Its block is then cut by `partitioning.py`, and the
other lists apply to each segment that turns out to be hot.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from jflow.graph import collector
from jflow.ir.blocks import Block
from jflow.ir.verifier import verify
from jflow.passes.bags import fuse_bags
from jflow.passes.collectives import fuse_collectives
from jflow.passes.common_subexpressions import merge_common_subexpressions, merge_hashes
from jflow.passes.constant_folding import fold_constants
from jflow.passes.dead_code import remove_dead_code
from jflow.passes.fusion import limit_fusion
from jflow.passes.hoisting import hoist_products
from jflow.passes.layout import transpose_narrow_matrices
from jflow.passes.mixed_precision import round_operands
from jflow.passes.padding import pad_partitions
from jflow.passes.replication.batching import batch_replicas
from jflow.passes.rolling import roll_loops
from jflow.passes.sharding import constrain_sharding
from jflow.passes.specialization import specialize
from jflow.passes.stabilization import stabilize
from jflow.passes.target import BOUND, Target

Pass = Callable[[Block, Target], Block]

LOWER = "lower"
"""Not a pass, but the name under which `tf.explain` shows the block that the first one takes."""

REPLICATE = "replicate"
"""Cannot be left out, since nothing else can run the ops of `tf.tpu.replicate`."""

PLAN: dict[str, Pass] = {
    "stabilize": stabilize,
    "precision": round_operands,
    REPLICATE: batch_replicas,
    "hashes": merge_hashes,
    "hoist": hoist_products,
    "pad": pad_partitions,
    "bags": fuse_bags,
    "exchange": fuse_collectives,
}
"""For every plan. A pass that changes results belongs here, so that all runs agree."""

SEGMENT: dict[str, Pass] = {"fold": fold_constants, "cse": merge_common_subexpressions}
"""For a segment, once, when it runs a second time or is compiled."""

SHAPES: dict[str, Pass] = {"specialize": specialize}
"""For each set of input shapes at which a segment runs again."""

XLA: dict[str, Pass] = {
    "shard": constrain_sharding,
    "roll": roll_loops,
    "layout": transpose_narrow_matrices,
    "fusion": limit_fusion,
}
"""For each program, before it is traced."""

DEAD_CODE = "dce"
"""Follows each of those passes that has changed its block."""

VECTORIZE = "vectorize"
"""For a dataset's function, after `PLAN`. It gives two blocks: see `vectorization.py`."""

EXACT = "exact"
"""Rewrites the jaxpr of each program, since one op is many roundings: `backends/xla/exact.py`."""

_DISABLE, _VERIFY = "JFLOW_DISABLE_PASSES", "JFLOW_VERIFY_IR"


def names() -> list[str]:
    return [*PLAN, VECTORIZE, *SEGMENT, *SHAPES, *XLA, DEAD_CODE, BOUND, EXACT]


def disabled_by_environment() -> frozenset[str]:
    disabled = frozenset(os.environ.get(_DISABLE, "").replace(",", " ").split())
    optional = [name for name in names() if name not in (*SHAPES, REPLICATE)]
    if unknown := sorted(disabled.difference(optional)):
        raise ValueError(f"{_DISABLE} names '{unknown[0]}'. It can list {', '.join(optional)}.")
    return disabled


@collector.paused()
def run(passes: Mapping[str, Pass], block: Block, target: Target) -> Block:
    verifies = bool(os.environ.get(_VERIFY))
    if verifies:
        verify(block)
    for name, each in passes.items():
        try:
            if name not in target.disabled and (rewritten := each(block, target)) is not block:
                if verifies:
                    verify(rewritten)
                block = rewritten if DEAD_CODE in target.disabled else remove_dead_code(rewritten)
        except Exception as error:
            if name != REPLICATE:
                error.add_note(f"In the pass '{name}'. {_DISABLE}={name} leaves it out.")
            raise
        if target.observe is not None:
            target.observe(name, block)
    return block
