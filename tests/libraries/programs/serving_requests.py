"""tensorflow-serving-api: its generated modules take jflow's messages."""

import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_status_pb2,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
)

request = predict_pb2.PredictRequest()
request.inputs["x"].CopyFrom(tf.make_tensor_proto([1.0, 2.0]))
log = prediction_log_pb2.PredictLog.FromString(
    prediction_log_pb2.PredictLog(request=request).SerializeToString()
)
assert tf.make_ndarray(log.request.inputs["x"]).tolist() == [1, 2]

examples = classification_pb2.ClassificationRequest().input.example_list.examples
examples.extend([tf.train.Example()])
assert len(examples) == 1 and get_model_status_pb2.ModelVersionStatus().status.error_code == 0
assert prediction_service_pb2_grpc.PredictionServiceStub
