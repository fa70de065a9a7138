"""The values that TensorArray flows carry."""


class ArrayValue:
    shape = ()
