"""The packages that came with TensorFlow 1.15, and generated modules that use its messages."""

from google.protobuf import descriptor_pb2

PROGRAM = """
    import tensorflow as tf
    import tensorflow_core.python.framework.ops as ops
    from tensorboard import summary
    from tensorflow_estimator.python.estimator.estimator import Estimator
    import old_pb2, new_pb2

    assert Estimator is tf.estimator.Estimator and ops.Graph is tf.Graph
    curve = summary.pr_curve("curve", tf.constant([True]), tf.constant([0.5]))
    for written in tf.Session().run([curve, summary.scalar("loss", 2.0)]):
        print(tf.Summary.FromString(written).value[0].tag)
    for module in old_pb2, new_pb2:
        request = module.Request(code=5)
        request.input.CopyFrom(tf.make_tensor_proto([1, 2]))
        request.example.CopyFrom(tf.train.Example())
        print(tf.make_ndarray(module.Request.FromString(request.SerializeToString()).input))
"""
IMPORTS = {
    "framework/tensor": ("input", 11, "TensorProto"),
    "example/example": ("example", 11, "Example"),
    "lib/core/error_codes": ("code", 14, "error.Code"),
}


def serialized(package):
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    request = file.message_type.add(name="Request")
    for number, (path, (name, kind, type_name)) in enumerate(IMPORTS.items(), 1):
        file.dependency.append(f"tensorflow/core/{path}.proto")
        request.field.add(name=name, number=number, type=kind, type_name=f".tensorflow.{type_name}")
    return file.SerializeToString()


def test_estimator_tensorboard_and_generated_modules(python, tmp_path):
    (tmp_path / "mon modèle/old_pb2.py").write_text(
        "from google.protobuf import descriptor\n"
        f"DESCRIPTOR = descriptor.FileDescriptor(serialized_pb={serialized('old')!r})\n"
    )
    (tmp_path / "mon modèle/new_pb2.py").write_text(
        "from google.protobuf import descriptor_pool, message_factory\n"
        f"DESCRIPTOR = descriptor_pool.Default().AddSerializedFile({serialized('new')!r})\n"
        "Request = message_factory.GetMessageClass(DESCRIPTOR.message_types_by_name['Request'])\n"
    )
    printed = python("-m", "jflow", "run", "program.py", source=PROGRAM).stdout.splitlines()
    assert printed == ["curve/pr_curves", "loss/scalar_summary", "[1 2]", "[1 2]"]
