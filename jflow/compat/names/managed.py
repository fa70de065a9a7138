"""Monitored sessions, their hooks, the Supervisor and servers."""

_HOME = "tf.python.training"
_CONTRIB = "tf.contrib.training.python.training"
_HOOKS = f"tf.train tf.estimator {_HOME}.basic_session_run_hooks"

NAMES = {
    "train.managed.session_manager": {f"tf.train {_HOME}.session_manager": "SessionManager"},
    "train.managed.supervisor": {
        f"tf.train {_HOME}.supervisor": "Supervisor",
        f"tf.train {_HOME}.basic_loops": "basic_train_loop",
    },
    "train.managed.scaffold": {
        f"tf.train {_HOME}.monitored_session": """
            ChiefSessionCreator Scaffold SessionCreator WorkerSessionCreator
        """,
    },
    "train.managed.monitored": {
        f"tf.train {_HOME}.monitored_session": """
            MonitoredSession MonitoredTrainingSession SingularMonitoredSession
        """,
        f"{_HOME}.monitored_session": "USE_DEFAULT _MonitoredSession",
    },
    "train.managed.wrappers": {
        f"{_HOME}.monitored_session": "_HookedSession=HookedSession _WrappedSession=WrappedSession",
    },
    "train.managed.run_hook": {
        f"tf.train tf.estimator {_HOME}.session_run_hook": """
            SessionRunArgs SessionRunContext SessionRunHook SessionRunValues
        """,
    },
    "train.managed.timers": {
        _HOOKS: "SecondOrStepTimer",
        f"{_HOME}.basic_session_run_hooks": "NeverTriggerTimer",
    },
    "train.managed.hooks": {
        _HOOKS: """
            FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook
            NanLossDuringTrainingError NanTensorHook StopAtStepHook
        """,
        f"{_HOME}.basic_session_run_hooks": "_as_graph_element=as_graph_element",
    },
    "train.managed.saving_hooks": {
        _HOOKS: """
            CheckpointSaverHook CheckpointSaverListener ProfilerHook StepCounterHook
            SummarySaverHook
        """,
        "tf.contrib.hooks": "ProfilerHook",
    },
    "train.cluster": {
        f"tf.train tf.distribute {_HOME}.server_lib": "Server",
        f"tf.train {_HOME}.server_lib": "ClusterSpec",
        f"tf.train {_HOME}.device_setter": "replica_device_setter",
        f"{_HOME}.device_setter": "STANDARD_PS_OPS",
        f"tf.contrib.training {_CONTRIB}.device_setter": """
            GreedyLoadBalancingStrategy byte_size_load_fn
        """,
    },
    "train.sync_replicas": {
        f"tf.train {_HOME}.sync_replicas_optimizer": "SyncReplicasOptimizer",
        f"{_HOME}.sync_replicas_optimizer": "_SyncReplicasOptimizerHook",
    },
    "train.contrib.hparams": {f"tf.contrib.training {_CONTRIB}.hparam": "HParams parse_values"},
    "train.managed.evaluation": {
        f"tf.contrib.training {_CONTRIB}.evaluation": """
            StopAfterNEvalsHook SummaryAtEndHook evaluate_once evaluate_repeatedly
            get_or_create_eval_step
        """,
        f"{_HOME}.evaluation": """
            _StopAfterNEvalsHook=StopAfterNEvalsHook _evaluate_once=evaluate_once
            _get_or_create_eval_step=get_or_create_eval_step
        """,
    },
}
