backend: tensorflow
class_name: Model
config:
  input_layers:
  - - a
    - 0
    - 0
  - - b
    - 0
    - 0
  layers:
  - class_name: InputLayer
    config:
      batch_input_shape: !!python/tuple
      - null
      - 3
      dtype: float32
      name: a
      ragged: false
      sparse: false
    inbound_nodes: []
    name: a
  - class_name: Dense
    config:
      activation: swish
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: shared
      trainable: true
      units: 3
      use_bias: true
    inbound_nodes:
    - - - a
        - 0
        - 0
        - {}
    - - - shared
        - 0
        - 0
        - {}
    - - - b
        - 0
        - 0
        - {}
    name: shared
  - class_name: InputLayer
    config:
      batch_input_shape: !!python/tuple
      - null
      - 3
      dtype: float32
      name: b
      ragged: false
      sparse: false
    inbound_nodes: []
    name: b
  - class_name: Dense
    config:
      activation: linear
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: early
      trainable: true
      units: 3
      use_bias: true
    inbound_nodes:
    - - - shared
        - 2
        - 0
        - {}
    name: early
  - class_name: Dense
    config:
      activation: linear
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: right
      trainable: true
      units: 3
      use_bias: true
    inbound_nodes:
    - - - early
        - 0
        - 0
        - {}
    name: right
  - class_name: Dense
    config:
      activation: linear
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: left
      trainable: true
      units: 3
      use_bias: true
    inbound_nodes:
    - - - shared
        - 1
        - 0
        - {}
    name: left
  - class_name: TensorFlowOpLayer
    config:
      constants:
        1: !!python/object/apply:numpy.core.multiarray.scalar
        - !!python/object/apply:numpy.dtype
          args:
          - f4
          - 0
          - 1
          state: !!python/tuple
          - 3
          - <
          - null
          - null
          - null
          - -1
          - -1
          - 0
        - !!binary |
          AAAAQA==
      dtype: null
      name: mul
      node_def:
        attr:
          T:
            type: DT_FLOAT
        input:
        - right/BiasAdd
        - mul/y
        name: mul
        op: Mul
      trainable: true
    inbound_nodes:
    - - - right
        - 0
        - 0
        - {}
    name: tf_op_layer_mul
  - class_name: TensorFlowOpLayer
    config:
      constants:
        2: !!python/object/apply:numpy.core.multiarray.scalar
        - &id002 !!python/object/apply:numpy.dtype
          args:
          - i4
          - 0
          - 1
          state: !!python/tuple
          - 3
          - <
          - null
          - null
          - null
          - -1
          - -1
          - 0
        - !!binary |
          AQAAAA==
      dtype: null
      name: concat
      node_def:
        attr:
          N:
            i: '2'
          T:
            type: DT_FLOAT
          Tidx:
            type: DT_INT32
        input:
        - left/BiasAdd
        - mul
        - concat/axis
        name: concat
        op: ConcatV2
      trainable: true
    inbound_nodes:
    - - - left
        - 0
        - 0
        - &id001 {}
      - - tf_op_layer_mul
        - 0
        - 0
        - *id001
    name: tf_op_layer_concat
  - class_name: TensorFlowOpLayer
    config:
      constants:
        1: !!python/object/apply:numpy.core.multiarray._reconstruct
          args:
          - &id003 !!python/name:numpy.ndarray ''
          - !!python/tuple
            - 0
          - !!binary |
            Yg==
          state: !!python/tuple
          - 1
          - !!python/tuple
            - 2
          - *id002
          - false
          - !!binary |
            AAAAAAEAAAA=
        2: !!python/object/apply:numpy.core.multiarray._reconstruct
          args:
          - *id003
          - !!python/tuple
            - 0
          - !!binary |
            Yg==
          state: !!python/tuple
          - 1
          - !!python/tuple
            - 2
          - *id002
          - false
          - !!binary |
            AAAAAAUAAAA=
        3: !!python/object/apply:numpy.core.multiarray._reconstruct
          args:
          - *id003
          - !!python/tuple
            - 0
          - !!binary |
            Yg==
          state: !!python/tuple
          - 1
          - !!python/tuple
            - 2
          - *id002
          - false
          - !!binary |
            AQAAAAEAAAA=
      dtype: null
      name: strided_slice
      node_def:
        attr:
          Index:
            type: DT_INT32
          T:
            type: DT_FLOAT
          begin_mask:
            i: '1'
          ellipsis_mask:
            i: '0'
          end_mask:
            i: '1'
          new_axis_mask:
            i: '0'
          shrink_axis_mask:
            i: '0'
        input:
        - concat
        - strided_slice/stack
        - strided_slice/stack_1
        - strided_slice/stack_2
        name: strided_slice
        op: StridedSlice
      trainable: true
    inbound_nodes:
    - - - tf_op_layer_concat
        - 0
        - 0
        - {}
    name: tf_op_layer_strided_slice
  - class_name: TensorFlowOpLayer
    config:
      constants:
        0: !!python/object/apply:numpy.core.multiarray.scalar
        - *id002
        - !!binary |
          AQAAAA==
      dtype: null
      name: split
      node_def:
        attr:
          T:
            type: DT_FLOAT
          num_split:
            i: '2'
        input:
        - split/split_dim
        - strided_slice
        name: split
        op: Split
      trainable: true
    inbound_nodes:
    - - - tf_op_layer_strided_slice
        - 0
        - 0
        - {}
    name: tf_op_layer_split
  - class_name: Dropout
    config:
      dtype: float32
      name: dropout
      noise_shape: null
      rate: 0.5
      seed: null
      trainable: true
    inbound_nodes:
    - - - tf_op_layer_split
        - 0
        - 0
        - training: false
    name: dropout
  - class_name: Dense
    config:
      activation: linear
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: side
      trainable: true
      units: 2
      use_bias: true
    inbound_nodes:
    - - - tf_op_layer_split
        - 0
        - 1
        - {}
    name: side
  - class_name: Dense
    config:
      activation: linear
      activity_regularizer: null
      bias_constraint: null
      bias_initializer:
        class_name: Zeros
        config:
          dtype: float32
      bias_regularizer: null
      dtype: float32
      kernel_constraint: null
      kernel_initializer:
        class_name: GlorotUniform
        config:
          dtype: float32
          seed: null
      kernel_regularizer: null
      name: score
      trainable: true
      units: 1
      use_bias: true
    inbound_nodes:
    - - - left
        - 0
        - 0
        - {}
    name: score
  - class_name: Gate
    config:
      dtype: float32
      name: gate
      trainable: true
    inbound_nodes:
    - - - dropout
        - 0
        - 0
        - other:
          - side
          - 0
          - 0
          power: 2
    name: gate
  name: model
  output_layers:
  - - score
    - 0
    - 0
  - - gate
    - 0
    - 0
keras_version: 2.2.4-tf
