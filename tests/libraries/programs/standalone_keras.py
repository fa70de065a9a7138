"""Standalone Keras 2.2.4 or 2.3.1: fit with callbacks, an LSTM, a convnet, and .h5 files."""

import os
import tempfile

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf
from keras import backend as K
from keras import layers
from keras.applications.imagenet_utils import _obtain_input_shape
from keras.applications.mobilenet import DepthwiseConv2D, relu6
from keras.engine.topology import Container, load_weights_from_hdf5_group_by_name
from keras.utils.conv_utils import normalize_data_format

os.chdir(tempfile.mkdtemp())
np.random.seed(0)
tf.set_random_seed(0)
x = np.random.randn(256, 8).astype("float32")
y = keras.utils.to_categorical((x[:, 0] + x[:, 1] > 0).astype(int))
model = keras.Sequential(
    [
        layers.Dense(16, activation="relu", input_shape=(8,)),
        layers.BatchNormalization(),
        layers.Dropout(0.1),
        layers.Dense(2, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.02), "categorical_crossentropy", metrics=["accuracy"])
history = model.fit(
    x,
    y,
    epochs=8,
    validation_split=0.2,
    verbose=0,
    callbacks=[
        keras.callbacks.ModelCheckpoint("best.h5", save_best_only=True),
        keras.callbacks.EarlyStopping(patience=10),
        keras.callbacks.ReduceLROnPlateau(),
        keras.callbacks.CSVLogger("log.csv"),
    ],
).history
accuracy = model.evaluate(x, y, verbose=0)[1]

images = np.random.rand(64, 8, 8, 1).astype("float32")
labels = np.arange(64) % 2
images[labels == 1, :4] += 1
i = keras.Input((8, 8, 1))
h = layers.MaxPooling2D()(layers.BatchNormalization()(layers.Conv2D(4, 3, activation="relu")(i)))
net = keras.Model(i, layers.Dense(1, activation="sigmoid")(layers.Flatten()(h)))
net.compile("rmsprop", "binary_crossentropy")
flow = keras.preprocessing.image.ImageDataGenerator(horizontal_flip=True).flow(images, labels, 16)
conv = net.fit_generator(flow, steps_per_epoch=4, epochs=6, verbose=0).history["loss"]

words = np.random.randint(1, 10, (64, 5))
rnn = keras.Sequential(
    [
        layers.Embedding(10, 4, mask_zero=True, input_length=5),
        layers.Bidirectional(layers.LSTM(4)),
        layers.Dense(1, activation="sigmoid"),
    ]
)
rnn.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
text = rnn.fit(words, words[:, 0] > 4, epochs=8, verbose=0).history["loss"]

model.fit(
    x, y, epochs=1, verbose=0, validation_split=0.2, callbacks=[keras.callbacks.TensorBoard("tb")]
)
model.save("model.h5")
before = model.predict(x)
K.clear_session()
again = keras.models.load_model("model.h5")
assert accuracy > 0.85 and conv[-1] < conv[0] and text[-1] < text[0]
assert os.listdir("tb") and os.path.exists("best.h5")
assert np.allclose(again.predict(x), before, atol=1e-5)

edges = keras.Input((2,), sparse=True)
spread = keras.Model(edges, layers.Dense(1, kernel_initializer="ones")(edges))
assert spread.predict(scipy.sparse.csr_matrix([[0, 2], [1, 3]])).tolist() == [[2], [4]]

# What Keras 2.1 had.
assert K.image_dim_ordering() == K.tensorflow_backend.image_dim_ordering() == "tf"
K.set_image_dim_ordering("th")
assert K.image_data_format() == normalize_data_format(None) == "channels_first"
assert K.eval(relu6(K.constant([-1, 7]))).tolist() == [0, 6]
assert K.get_variable_shape(K.zeros([2])) == (2,)
assert _obtain_input_shape(None, 224, 32, "channels_last", True) == (224, 224, 3)
assert issubclass(keras.Model, Container) and callable(load_weights_from_hdf5_group_by_name)
assert (
    issubclass(layers.Bidirectional, layers.Wrapper) and layers.Deconv2D is layers.Conv2DTranspose
)
assert DepthwiseConv2D(3).kernel_size == (3, 3)
