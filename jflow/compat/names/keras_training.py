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
    "keras.tensorboard": {
        f"{_CALLBACKS} tf.python.keras.callbacks_v1": "TensorBoard",
        "tf.compat.v2.keras.callbacks": "TensorBoard=TensorBoardV2",
    },
    "keras.premade": {
        "tf.keras.experimental tf.python.keras.premade.linear": "LinearModel",
        "tf.keras.experimental tf.python.keras.premade.wide_deep": "WideDeepModel",
    },
    "keras.enqueuers": {
        f"tf.keras.utils {_UTILS}.data_utils": """
            GeneratorEnqueuer OrderedEnqueuer Sequence SequenceEnqueuer
        """,
        "tf.keras.experimental": "terminate_keras_multiprocessing_pools",
    },
    "keras.progbar": {f"tf.keras.utils {_UTILS}.generic_utils": "Progbar"},
}
