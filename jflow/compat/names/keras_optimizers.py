"""The optimizers, schedules and metrics of tf.keras."""

_PUBLIC = "tf.keras.optimizers"
_OLD = "tf.python.keras.optimizers"
_HOME = "tf.python.keras.optimizer_v2"
_SCHEDULES = f"{_HOME}.learning_rate_schedule"
_SCALING = "tf.keras.mixed_precision.experimental"
_OLD_CLASSES = "Adadelta Adagrad Adam Adamax Nadam RMSprop SGD"

NAMES = {
    "train.keras.optimizer": {
        _PUBLIC: "Optimizer=OptimizerV2",
        f"{_HOME}.optimizer_v2": "OptimizerV2",
    },
    "train.keras.optimizers": {
        f"{_PUBLIC} {_HOME}.adadelta": "Adadelta",
        f"{_PUBLIC} {_HOME}.adagrad": "Adagrad",
        f"{_PUBLIC} {_HOME}.adam": "Adam",
        f"{_PUBLIC} {_HOME}.adamax": "Adamax",
        f"{_PUBLIC} {_HOME}.ftrl": "Ftrl",
        f"{_PUBLIC} {_HOME}.gradient_descent": "SGD",
        f"{_PUBLIC} {_HOME}.nadam": "Nadam",
        f"{_PUBLIC} {_HOME}.rmsprop": "RMSprop",
        f"{_HOME}.rmsprop": "RMSProp=RMSprop",
    },
    "train.keras.legacy": {
        _OLD: " ".join(f"{name} {name.lower()}={name}" for name in _OLD_CLASSES.split())
        + " Optimizer TFOptimizer",
    },
    "train.keras.lookup": {_PUBLIC: "deserialize get"},
    "train.keras.policies": {
        f"{_SCALING} tf.python.keras.mixed_precision.experimental.policy": """
            Policy global_policy set_policy
        """,
    },
    "train.keras.loss_scaling": {
        f"{_SCALING} tf.python.keras.mixed_precision.experimental.loss_scale_optimizer": """
            LossScaleOptimizer
        """,
    },
    "train.keras.schedules": {
        f"{_PUBLIC}.schedules {_SCHEDULES}": """
            ExponentialDecay InverseTimeDecay LearningRateSchedule PiecewiseConstantDecay
            PolynomialDecay deserialize
        """,
        f"tf.keras.experimental {_SCHEDULES}": """
            CosineDecay CosineDecayRestarts LinearCosineDecay NoisyLinearCosineDecay
        """,
    },
    "layers.identifiers": {
        f"{_PUBLIC} {_PUBLIC}.schedules {_SCHEDULES} tf.keras.metrics": "serialize=describe",
    },
    "layers.keras.metrics.lookup": {
        "tf.keras.metrics": "deserialize get",
        "tf.python.keras.metrics": "clone_metric",
    },
    "layers.keras.metrics.outcomes": {
        "tf.python.keras.utils.metrics_utils": "AUCCurve AUCSummationMethod",
    },
    "layers.keras.losses": {
        "tf.python.keras.losses": "LossFunctionWrapper huber_loss",
        "tf.python.keras.utils.losses_utils": "ReductionV2=Reduction compute_weighted_loss",
        "tf.compat.v2.losses tf.compat.v2.keras.losses": "Reduction",
    },
}

COMPUTED = {"layers.keras.metrics.lookup.functions_and_classes": "tf.keras.metrics"}
