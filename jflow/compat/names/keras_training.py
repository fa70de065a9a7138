"""The callbacks of tf.keras, and what feeds and shows its training loop."""

_CALLBACKS = "tf.keras.callbacks"
_UTILS = "tf.python.keras.utils"

NAMES = {
    "keras.callback": {
        _CALLBACKS: "BaseLogger Callback History LambdaCallback ProgbarLogger",
        "tf.python.keras.callbacks": "CallbackList",
    },
    "keras.monitors": {
        _CALLBACKS: """
            EarlyStopping LearningRateScheduler ModelCheckpoint ReduceLROnPlateau TerminateOnNaN
        """,
    },
    "keras.reporters": {_CALLBACKS: "CSVLogger RemoteMonitor"},
    "keras.enqueuers": {
        f"tf.keras.utils {_UTILS}.data_utils": """
            GeneratorEnqueuer OrderedEnqueuer Sequence SequenceEnqueuer
        """,
    },
    "keras.progbar": {f"tf.keras.utils {_UTILS}.generic_utils": "Progbar"},
}
