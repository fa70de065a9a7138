"""Variables, their scopes and their initializers."""

_VARIABLES = "tf tf.python.ops.variables"
_STATE = "tf tf.python.ops.state_ops"
_SCOPE = "tf tf.python.ops.variable_scope"
_RESOURCE = "tf.python.ops.resource_variable_ops"

NAMES = {
    "ops.variables.variable": {
        _VARIABLES: "Variable VariableAggregation VariableSynchronization",
        "tf.python.ops.variables": "VariableV1=Variable",
        "tf.python.ops.variable_scope": """
            VariableAggregation VariableSynchronization variable=Variable
        """,
    },
    "ops.variables.reference": {"tf.python.ops.variables": "RefVariable"},
    "ops.variables.resource": {
        _RESOURCE: "BaseResourceVariable=ResourceVariable ResourceVariable is_resource_variable",
    },
    "ops.variables.creators": {
        _SCOPE: """
            disable_resource_variables enable_resource_variables resource_variables_enabled
            variable_creator_scope
        """,
        "tf.python.ops.variable_scope": "default_variable_creator",
    },
    "ops.variables.assignment": {
        _STATE: "assign assign_add assign_sub count_up_to is_variable_initialized",
        "tf.python.ops.state_ops": "variable_op variable_op_v2",
        "tf.python.ops.variables": "is_variable_initialized",
    },
    "ops.variables.scatter": {
        _STATE: """
            batch_scatter_update scatter_add scatter_div scatter_max scatter_min scatter_mul
            scatter_nd_add scatter_nd_sub scatter_nd_update scatter_sub scatter_update
        """,
        _RESOURCE: "variable_shape",
    },
    "ops.variables.collections_": {
        _VARIABLES: """
            assert_variables_initialized global_variables global_variables_initializer
            local_variables local_variables_initializer model_variables moving_average_variables
            report_uninitialized_variables trainable_variables variables_initializer
            all_variables=global_variables initialize_all_variables=global_variables_initializer
            initialize_local_variables=local_variables_initializer
            initialize_variables=variables_initializer
        """,
        "tf.python.ops.variables": "_all_saveable_objects=all_saveable_objects",
        "tf.initializers": """
            global_variables=global_variables_initializer
            local_variables=local_variables_initializer variables=variables_initializer
        """,
    },
    "ops.variables.scope": {
        _SCOPE: "AUTO_REUSE VariableScope get_variable_scope variable_op_scope variable_scope",
        "tf.python.ops.variable_scope": "get_variable_scope_store",
    },
}
