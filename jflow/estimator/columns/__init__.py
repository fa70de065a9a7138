"""Feature columns: descriptions of how raw features become the inputs of a model."""


def keras_layers() -> dict[str, type]:
    """Give the layers that a Keras configuration may name, which are imported only then."""
    from jflow.estimator.columns.layers import DenseFeatures, SequenceFeatures

    return {"DenseFeatures": DenseFeatures, "SequenceFeatures": SequenceFeatures}
