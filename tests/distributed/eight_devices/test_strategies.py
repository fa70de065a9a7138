"""A strategy's replicas lie on a mesh, and give what one device does with the whole batch."""

import numpy as np
import pytest

import jflow as tf

X, Y = np.float32(np.random.default_rng(0).normal(size=[2, 32, 4]))


def batches(size, drop_remainder=False):
    return tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(size, drop_remainder)


def dense():
    return tf.keras.layers.Dense(4, kernel_initializer="ones")


def test_an_estimators_step_is_one_program_that_only_adds_up_results(tmp_path):
    class Explain(tf.train.SessionRunHook):
        def after_run(self, context, values):
            reports.append(str(tf.explain(context.session, context.original_args.fetches)))

    def model_fn(features, labels, mode):
        loss = tf.losses.mean_squared_error(labels, dense()(features))
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    def trained(folder, strategy, size):
        config = tf.estimator.RunConfig(tmp_path / folder, None, 0, train_distribute=strategy)
        estimator = tf.estimator.Estimator(model_fn, config=config)
        estimator.train(lambda: batches(size), [Explain()], steps=2)
        return estimator.get_variable_value("dense/kernel")

    reports = []
    spread = trained("spread", tf.distribute.MirroredStrategy(), 2)
    assert reports[0].count("on the mesh data=8") == 1 and "all-reduce" in reports[0]
    assert "all-gather" not in reports[0] and "all-to-all" not in reports[0]
    np.testing.assert_allclose(spread, trained("alone", None, 16), 1e-5)


@pytest.fixture(params=["graph", "eager"])
def either_mode(request):
    if request.param == "eager":
        tf.enable_eager_execution()
    yield
    tf.disable_eager_execution()
    tf.keras.backend.clear_session()


def test_keras_splits_its_batch_over_the_chosen_devices(either_mode, shares):
    def fitted(strategy):
        with strategy.scope():
            model = tf.keras.Sequential([tf.keras.Input([4]), dense()])
            model.compile("sgd", "mse")
        model.fit(X, Y, 16, shuffle=False, verbose=0)
        return model

    model = fitted(tf.distribute.MirroredStrategy(["/cpu:2", "/cpu:5"]))
    assert shares(tf.keras.backend.get_session(), model.weights[0]) == {2: (4, 4), 5: (4, 4)}
    spread = model.get_weights()[0]
    tf.keras.backend.clear_session()
    np.testing.assert_allclose(spread, fitted(tf.distribute.get_strategy()).get_weights()[0], 1e-5)


def test_the_mesh_of_jflow_run_spreads_a_fit_that_has_no_strategy(either_mode, shares, monkeypatch):
    def fitted():
        tf.keras.backend.clear_session()
        model = tf.keras.Sequential([tf.keras.Input([4]), dense()])
        model.compile("sgd", "mse")
        model.fit(X[:27], Y[:27], 16, shuffle=False, verbose=0)
        return shares(tf.keras.backend.get_session(), model.weights[0]), model.get_weights()[0]

    _, alone = fitted()
    monkeypatch.setenv("JFLOW_MESH", "data=8")
    parts, spread = fitted()
    assert len(parts) == 8
    np.testing.assert_allclose(spread, alone, 1e-5)


@pytest.mark.parametrize("either_mode", ["eager"], indirect=True)
def test_a_function_runs_on_the_mesh(either_mode, shares):
    def trained(strategy, sizes):
        with strategy.scope():
            layer, optimizer = dense(), tf.keras.optimizers.SGD(0.1)

        def step(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((layer(x) - y) ** 2) / 64
            optimizer.apply_gradients(zip(tape.gradient(loss, layer.weights), layer.weights))
            return loss

        train = tf.function(lambda batch: strategy.experimental_run_v2(step, batch))
        inputs = (next(iter(strategy.experimental_distribute_dataset(batches(n)))) for n in sizes)
        return [strategy.reduce("SUM", train(batch), None).numpy() for batch in inputs], layer

    losses, layer = trained(tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]), [16, 5, 16])
    assert len(shares(tf.keras.backend.get_session(), layer.kernel)) == 2
    expected, alone = trained(tf.distribute.get_strategy(), [16, 5, 16])
    np.testing.assert_allclose(losses, expected, 1e-5)
    np.testing.assert_allclose(layer.kernel.numpy(), alone.kernel.numpy(), 1e-5)
