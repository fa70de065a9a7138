"""Variables, their scopes and their initializers."""

_VARIABLES = "tf tf.python.ops.variables"
_STATE = "tf tf.python.ops.state_ops"
_SCOPE = "tf tf.python.ops.variable_scope"
_PARTITIONS = "tf tf.python.ops.partitioned_variables"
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
        _SCOPE: "variable_creator_scope",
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
        _SCOPE: """
            AUTO_REUSE VariableScope get_local_variable get_variable get_variable_scope
            no_regularizer variable_op_scope variable_scope
        """,
        "tf.python.ops.variable_scope": "get_variable_scope_store",
        _PARTITIONS: "create_partitioned_variables",
    },
    "ops.variables.store": {
        "tf.python.ops.variable_scope": """
            EagerVariableStore _get_default_variable_store=default_store with_variable_store
        """,
        "tf.contrib.eager": "EagerVariableStore",
    },
    "ops.variables.partitioned": {
        "tf.python.ops.variables": "PartitionedVariable",
        "tf.python.ops.variable_scope": "_PartitionInfo=PartitionInfo",
    },
    "ops.variables.partitioners": {
        _PARTITIONS: """
            fixed_size_partitioner min_max_variable_partitioner variable_axis_size_partitioner
        """,
    },
    "ops.variables.templates": {
        "tf tf.contrib.eager tf.python.ops.template": "make_template",
        "tf.python.ops.template": "EagerTemplate Template",
    },
    "ops.variables.initializers": {
        "tf tf.python.ops.init_ops": """
            constant_initializer=Constant glorot_normal_initializer=GlorotNormal
            glorot_uniform_initializer=GlorotUniform ones_initializer=Ones
            orthogonal_initializer=Orthogonal random_normal_initializer=RandomNormal
            random_uniform_initializer=RandomUniform truncated_normal_initializer=TruncatedNormal
            uniform_unit_scaling_initializer=UniformUnitScaling
            variance_scaling_initializer=VarianceScaling zeros_initializer=Zeros
        """,
        "tf.initializers": """
            constant=Constant glorot_normal=GlorotNormal glorot_uniform=GlorotUniform
            identity=Identity ones=Ones orthogonal=Orthogonal random_normal=RandomNormal
            random_uniform=RandomUniform truncated_normal=TruncatedNormal
            uniform_unit_scaling=UniformUnitScaling variance_scaling=VarianceScaling zeros=Zeros
        """,
        "tf.initializers tf.python.ops.init_ops": "he_normal he_uniform lecun_normal lecun_uniform",
        "tf.python.ops.init_ops": """
            Constant ConvolutionDeltaOrthogonal GlorotNormal GlorotUniform Identity Initializer Ones
            Orthogonal RandomNormal RandomUniform TruncatedNormal UniformUnitScaling VarianceScaling
            Zeros identity_initializer=Identity _compute_fans=compute_fans
        """,
        "tf.contrib.framework tf.python.ops.init_ops": """
            convolutional_delta_orthogonal=ConvolutionDeltaOrthogonal
        """,
    },
    "ops.gradients.custom": {
        "tf tf.python.ops.custom_gradient": "custom_gradient grad_pass_through",
    },
}
