backend: tensorflow
class_name: Sequential
config:
  layers:
  - class_name: Lambda
    config:
      arguments: !!python/object/apply:builtins.dict
      - power: 3
      batch_input_shape: !!python/tuple
      - null
      - 3
      dtype: float32
      function: !!python/tuple
      - '4wIAAAAAAAAAAwAAAAQAAAATAAAAcywAAABkAWQAbAB9AnwCagGHAIcChwFmA2QCZAOECHQCZASD

        AUQAgwFkBWQGjQJTACkHTukAAAAAYwEAAAAAAAAAAgAAAAYAAAATAAAAcyQAAABnAHwAXRx9AYgB

        iAJkAGQAhQJ8AWYCGQCIABMAFACRAnEEUwApAU6pACkC2gIuMNoCYXQpA9oFcG93ZXLaBXNjYWxl

        2gF4cgIAAAD6HXRlc3RzL2Zvcm1hdHMva2VyYXNfbW9kZWxzLnB5+go8bGlzdGNvbXA+YwAAAHMC

        AAAABgB6K2xhbWJkYXMuPGxvY2Fscz4uc3ByZWFkLjxsb2NhbHM+LjxsaXN0Y29tcD7pAgAAAOkB

        AAAAKQHaBGF4aXMpA9oKdGVuc29yZmxvd9oFc3RhY2vaBXJhbmdlKQNyBwAAAHIFAAAA2gJ0ZikB

        cgYAAAApAnIFAAAAcgcAAAByCAAAANoGc3ByZWFkYAAAAHMEAAAAAAEIAg==

        '
      - !!python/tuple
        - 2
      - !!python/tuple
        - 3.0
      function_type: lambda
      module: __main__
      name: lambda
      output_shape: null
      output_shape_module: null
      output_shape_type: raw
      trainable: true
  - class_name: BatchNormalization
    config:
      axis: !!python/object/apply:tensorflow.python.training.tracking.data_structures.ListWrapper
      - - 1
      beta_constraint: null
      beta_initializer:
        class_name: Zeros
        config:
          dtype: float32
      beta_regularizer: null
      center: true
      dtype: float32
      epsilon: 0.001
      gamma_constraint: null
      gamma_initializer:
        class_name: Ones
        config:
          dtype: float32
      gamma_regularizer: null
      momentum: 0.99
      moving_mean_initializer:
        class_name: Zeros
        config:
          dtype: float32
      moving_variance_initializer:
        class_name: Ones
        config:
          dtype: float32
      name: batch_normalization
      scale: true
      trainable: true
  - class_name: ReLU
    config:
      dtype: float32
      max_value: !!python/object/apply:numpy.core.multiarray._reconstruct
        args:
        - &id001 !!python/name:numpy.ndarray ''
        - !!python/tuple
          - 0
        - !!binary |
          Yg==
        state: !!python/tuple
        - 1
        - !!python/tuple []
        - &id002 !!python/object/apply:numpy.dtype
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
        - false
        - !!binary |
          MzMzPw==
      name: re_lu
      negative_slope: !!python/object/apply:numpy.core.multiarray._reconstruct
        args:
        - *id001
        - !!python/tuple
          - 0
        - !!binary |
          Yg==
        state: !!python/tuple
        - 1
        - !!python/tuple []
        - *id002
        - false
        - !!binary |
          AAAAAA==
      threshold: !!python/object/apply:numpy.core.multiarray._reconstruct
        args:
        - *id001
        - !!python/tuple
          - 0
        - !!binary |
          Yg==
        state: !!python/tuple
        - 1
        - !!python/tuple []
        - *id002
        - false
        - !!binary |
          AAAAAA==
      trainable: true
  - class_name: Lambda
    config:
      arguments: !!python/object/apply:builtins.dict
      - {}
      dtype: float32
      function: !!python/tuple
      - '4wEAAAAAAAAAAQAAAAIAAABTAAAAcwwAAAB0AHwAgwFkARsAUwApAk7pAgAAACkB2gVzd2lzaCkB

        2gF4qQByBAAAAPoddGVzdHMvZm9ybWF0cy9rZXJhc19tb2RlbHMucHnaCDxsYW1iZGE+ZgAAAPMA

        AAAA

        '
      - null
      - null
      function_type: lambda
      module: __main__
      name: lambda_1
      output_shape: !!python/tuple
      - '4wEAAAAAAAAAAQAAAAEAAABTAAAAcwQAAAB8AFMAKQFOqQApAdoFc2hhcGVyAQAAAHIBAAAA+h10

        ZXN0cy9mb3JtYXRzL2tlcmFzX21vZGVscy5wedoIPGxhbWJkYT5mAAAA8wAAAAA=

        '
      - null
      - null
      output_shape_module: __main__
      output_shape_type: lambda
      trainable: true
  - class_name: LeakyReLU
    config:
      alpha: 0.10000000149011612
      dtype: float32
      name: leaky_re_lu
      trainable: true
  - class_name: Lambda
    config:
      arguments: !!python/object/apply:builtins.dict
      - axis: 1
        keepdims: true
      dtype: float32
      function: !!python/tuple
      - '4wMAAAAAAAAAAwAAAAUAAABDAAAAcyoAAAB8AGoAagF0AmoDawJyHHQEoAV8AHQGgwChAn0AdASg

        B3wAfAF8AqEDUwApAeHcAQAATWVhbiBvZiBhIHRlbnNvciwgYWxvbmdzaWRlIHRoZSBzcGVjaWZp

        ZWQgYXhpcy4KCiAgQXJndW1lbnRzOgogICAgICB4OiBBIHRlbnNvciBvciB2YXJpYWJsZS4KICAg

        ICAgYXhpczogQSBsaXN0IG9mIGludGVnZXIuIEF4ZXMgdG8gY29tcHV0ZSB0aGUgbWVhbi4KICAg

        ICAga2VlcGRpbXM6IEEgYm9vbGVhbiwgd2hldGhlciB0byBrZWVwIHRoZSBkaW1lbnNpb25zIG9y

        IG5vdC4KICAgICAgICAgIElmIGBrZWVwZGltc2AgaXMgYEZhbHNlYCwgdGhlIHJhbmsgb2YgdGhl

        IHRlbnNvciBpcyByZWR1Y2VkCiAgICAgICAgICBieSAxIGZvciBlYWNoIGVudHJ5IGluIGBheGlz

        YC4gSWYgYGtlZXBkaW1zYCBpcyBgVHJ1ZWAsCiAgICAgICAgICB0aGUgcmVkdWNlZCBkaW1lbnNp

        b25zIGFyZSByZXRhaW5lZCB3aXRoIGxlbmd0aCAxLgoKICBSZXR1cm5zOgogICAgICBBIHRlbnNv

        ciB3aXRoIHRoZSBtZWFuIG9mIGVsZW1lbnRzIG9mIGB4YC4KICApCNoFZHR5cGXaCmJhc2VfZHR5

        cGXaDWR0eXBlc19tb2R1bGXaBGJvb2zaCG1hdGhfb3Bz2gRjYXN02gZmbG9hdHjaC3JlZHVjZV9t

        ZWFuKQPaAXjaBGF4aXPaCGtlZXBkaW1zqQByDQAAAPpgL3Jvb3QvLmNhY2hlL2pmbG93LXBlZXJz

        L3RmMS9saWIvcHl0aG9uMy43L3NpdGUtcGFja2FnZXMvdGVuc29yZmxvd19jb3JlL3B5dGhvbi9r

        ZXJhcy9iYWNrZW5kLnB52gRtZWFuwgcAAHMGAAAAAA8OAQ4B

        '
      - !!python/tuple
        - null
        - false
      - null
      function_type: lambda
      module: tensorflow.python.keras.backend
      name: lambda_2
      output_shape: null
      output_shape_module: null
      output_shape_type: raw
      trainable: true
  name: sequential
keras_version: 2.2.4-tf
