"""Optimizers, learning-rate schedules, moving averages and the global step."""

_HOME = "tf.python.training"
_SPARSE_TOO = """
    adadelta adagrad adagrad_da adagrad_v2 centered_rms_prop ftrl ftrl_v2 momentum proximal_adagrad
    proximal_gradient_descent rms_prop
"""
_UPDATES = {
    "apply resource_apply": f"{_SPARSE_TOO} ada_max adam add_sign gradient_descent power_sign",
    "sparse_apply resource_sparse_apply": _SPARSE_TOO,
    "resource_apply resource_sparse_apply": "keras_momentum",
    "resource_apply": "adam_with_amsgrad",
}


def _contrib(module: str) -> str:
    return f"tf.contrib.opt tf.contrib.opt.python.training.{module}"


NAMES = {
    "train.training_ops": {
        f"{_HOME}.training_ops {_HOME}.gen_training_ops": " ".join(
            f"{form}_{formula}"
            for forms, formulas in _UPDATES.items()
            for form in forms.split()
            for formula in formulas.split()
        ),
    },
    "train.optimizer": {
        f"tf.train {_HOME}.optimizer": "Optimizer",
        f"{_HOME}.optimizer": "_deduplicate_indexed_slices _var_key",
    },
    "train.optimizers": {
        f"tf.train {_HOME}.adadelta": "AdadeltaOptimizer",
        f"tf.train {_HOME}.adagrad": "AdagradOptimizer",
        f"tf.train {_HOME}.adam": "AdamOptimizer",
        f"tf.train {_HOME}.gradient_descent": "GradientDescentOptimizer",
        f"tf.train {_HOME}.momentum": "MomentumOptimizer",
        f"tf.train {_HOME}.rmsprop": "RMSPropOptimizer",
    },
    "train.proximal": {
        f"tf.train {_HOME}.adagrad_da": "AdagradDAOptimizer",
        f"tf.train {_HOME}.ftrl": "FtrlOptimizer",
        f"tf.train {_HOME}.proximal_adagrad": "ProximalAdagradOptimizer",
        f"tf.train {_HOME}.proximal_gradient_descent": "ProximalGradientDescentOptimizer",
    },
    "train.slots": {
        f"{_HOME}.slot_creator": "create_slot create_slot_with_initializer create_zeros_slot",
    },
    "train.schedules": {
        f"tf.train {_HOME}.learning_rate_decay": """
            cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay
            linear_cosine_decay natural_exp_decay noisy_linear_cosine_decay piecewise_constant
            piecewise_constant_decay=piecewise_constant polynomial_decay
        """,
    },
    "train.moving_averages": {
        f"tf.train {_HOME}.moving_averages": "ExponentialMovingAverage",
        f"{_HOME}.moving_averages": "assign_moving_average weighted_moving_average",
    },
    "train.global_steps": {
        f"tf.train {_HOME}.training_util": """
            assert_global_step create_global_step get_global_step get_or_create_global_step
            global_step
        """,
        f"{_HOME}.training_util": """
            _get_or_create_global_step_read=get_or_create_global_step_read
            _increment_global_step=increment_global_step
        """,
    },
    "train.contrib.adam": {
        _contrib("adamax"): "AdaMaxOptimizer",
        _contrib("adam_gs_optimizer"): "AdamGSOptimizer",
        _contrib("lazy_adam_gs_optimizer"): "LazyAdamGSOptimizer",
        _contrib("lazy_adam_optimizer"): "LazyAdamOptimizer",
        _contrib("nadam_optimizer"): "NadamOptimizer",
    },
    "train.contrib.external": {
        _contrib("external_optimizer"): "ExternalOptimizerInterface ScipyOptimizerInterface",
    },
    "train.contrib.scaled": {
        _contrib("addsign"): "AddSignOptimizer",
        _contrib("lars_optimizer"): "LARSOptimizer",
        _contrib("powersign"): "PowerSignOptimizer",
        _contrib("reg_adagrad_optimizer"): "RegAdagradOptimizer",
    },
    "train.contrib.weight_decay": {
        _contrib("weight_decay_optimizers"): """
            AdamWOptimizer DecoupledWeightDecayExtension MomentumWOptimizer
            extend_with_decoupled_weight_decay
        """,
    },
    "train.contrib.wrappers": {
        _contrib("moving_average_optimizer"): "MovingAverageOptimizer",
        _contrib("variable_clipping_optimizer"): "VariableClippingOptimizer",
    },
}

ALIASES = {f"{_HOME}.training": "tf.train"}
