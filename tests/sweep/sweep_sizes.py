"""Rows large enough to reach the paths that kernels keep for large inputs."""

import numpy as np
from sweep_inputs import INF, Data, distinct, extreme, fraction, other, plain, positive
from sweep_trials import Table

ROWS = Table()
every, once = ROWS.every, ROWS.once

# Sums of these are exact, in whatever order they are taken.
USUAL = "float32 float64 int32 int8"
every("Sum Mean Max", plain(300, 70), 0, dtypes=USUAL, gradient=None)
every("Sum Mean Min", other(3, 7000), -1, dtypes=USUAL, gradient=None)
# In 8 bits, both the sum and the count overflow in TensorFlow.
every("Mean", positive(300), 0, dtypes="int16 uint16")
every("ArgMax ArgMin", plain(3, 5000), 1, dtypes=USUAL)
IDS = np.arange(2000, dtype=np.int32) * 7 % 6 - 1
ROWS_OF_DATA = plain(2000, 40), Data("spiked", [*plain.reals, INF, *[0] * 9973], [1])(2000, 40)
for data in ROWS_OF_DATA:
    every("UnsortedSegmentSum UnsortedSegmentMax", data, IDS, 6, dtypes=USUAL, gradient=None)
    every("SegmentSum SegmentMean", data, np.sort(IDS) + 1, dtypes="float32 int32", gradient=None)
    once("SparseSegmentSum", data, IDS + 1, np.sort(IDS) + 1, gradient=None)
    once("ScatterNd", IDS[:, None] + 1, data, [6, 40], gradient=None)
for k in (1, 5, 40):
    every("TopKV2", distinct(2, 3000), k, dtypes=USUAL + " uint8 float16", gradient=None)
    every("TopKV2", extreme(2, 3000), k, dtypes="float32 int64 uint8", gradient=None)
every("MatMul", plain(9, 300), other(300, 7), dtypes="float32 int32 int64", gradient=None)
once("Softmax LogSoftmax", distinct(2, 300))
once("SoftmaxCrossEntropyWithLogits", plain(2, 300), fraction(2, 300), gradient=None)
for stride in (1, 2):
    window = {"strides": [1, stride, stride, 1], "padding": "SAME"}
    for height, channels in [(1, 16), (3, 1), (3, 16), (5, 3)]:
        once("Conv2D", plain(2, 7, 6, channels), other(height, height, channels, 8), **window)
    once("DepthwiseConv2dNative", plain(2, 7, 6, 8), other(3, 3, 8, 1), **window)
    for size in (2, 3):
        once("MaxPool AvgPool", plain(2, 8, 6, 3), ksize=[1, size, size, 1], **window)
