"""Horovod, whose package `compat/alias.py` maps to `tf.distributed.horovod`."""

_HVD = "tf.distributed.horovod.tensorflow"

NAMES = {
    "distributed.hosts.ranks": {
        _HVD: """
            init is_initialized local_rank local_size mpi_built=has_no_mpi mpi_enabled=has_no_mpi
            mpi_threads_supported=has_no_mpi rank shutdown size
        """,
    },
    "ops.collectives": {_HVD: "Adasum=ADASUM Average=AVERAGE Sum=SUM allgather broadcast"},
    "train.horovod": {
        _HVD: """
            BroadcastGlobalVariablesHook DistributedOptimizer allreduce broadcast_global_variables
            broadcast_variables
        """,
        f"{_HVD} {_HVD}.compression": "Compression",
    },
}
