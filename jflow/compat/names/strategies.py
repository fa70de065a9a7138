"""`tf.distribute`, and tf.contrib's older form of it."""

_BOTH = "tf.distribute tf.compat.v2.distribute"
_EXPERIMENTAL = "tf.distribute.experimental tf.compat.v2.distribute.experimental"
_CONTRIB = "tf.contrib.distribute"
_HOME = "tf.python.distribute"
_CONTEXT = f"{_HOME}.distribution_strategy_context"

NAMES = {
    "train.strategies.strategy": {
        f"{_BOTH} {_HOME}.distribute_lib": "Strategy StrategyExtended",
        _CONTRIB: "DistributionStrategy=Strategy",
    },
    "train.strategies.kinds": {
        f"{_BOTH} {_HOME}.mirrored_strategy": "MirroredStrategy",
        f"{_BOTH} {_CONTRIB} {_HOME}.one_device_strategy": "OneDeviceStrategy",
        _EXPERIMENTAL: "CentralStorageStrategy MultiWorkerMirroredStrategy ParameterServerStrategy",
        f"tf.distribute.experimental {_HOME}.cross_device_ops": "CollectiveCommunication",
        f"tf.distribute {_HOME}.cross_device_ops": """
            CrossDeviceOps HierarchicalCopyAllReduce=CrossDeviceOps NcclAllReduce=CrossDeviceOps
            ReductionToOneDevice=CrossDeviceOps
        """,
        f"{_CONTRIB} {_HOME}.cross_device_ops": """
            AllReduceCrossDeviceOps=CrossDeviceOps CrossDeviceOps
            MultiWorkerAllReduce=CrossDeviceOps
        """,
        _CONTRIB: """
            CollectiveAllReduceStrategy MirroredStrategy=ContribMirroredStrategy
            ParameterServerStrategy=ContribParameterServerStrategy
        """,
    },
    "train.strategies.context": {
        f"tf.distribute {_CONTRIB} {_HOME}.distribute_lib": "ReplicaContext",
    },
    "train.strategies.current": {
        f"tf.distribute {_CONTRIB} {_CONTEXT}": """
            get_replica_context get_strategy has_strategy in_cross_replica_context
        """,
        f"tf.distribute {_CONTEXT}": "experimental_set_strategy",
        f"{_CONTRIB} {_CONTEXT}": """
            get_cross_replica_context get_distribution_strategy=get_strategy
            has_distribution_strategy=has_strategy
        """,
        f"tf.distribute {_CONTRIB} {_HOME}.distribute_lib": "get_loss_reduction",
    },
    "train.strategies.inputs": {
        f"tf.distribute {_HOME}.distribute_lib": "InputContext InputReplicationMode",
    },
    "train.strategies.values": {
        f"tf.distribute {_HOME}.reduce_util": "ReduceOp",
        f"{_HOME}.values": "PerReplica",
    },
    "train.strategies.resolvers": {
        "tf.distribute.cluster_resolver tf.contrib.cluster_resolver": """
            ClusterResolver SimpleClusterResolver TFConfigClusterResolver
        """,
    },
}
