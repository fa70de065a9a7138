"""The hash behind unseeded ops is jflow's own choice, so its statistics are tested here."""

import numpy as np
import pytest
from scipy import stats

import jflow as tf
from jflow.graph.context import Context
from jflow.ops.random.streams import HashStream

COUNT = 1 << 18
UNLIKELY = 1e-4
KEYS = {"zeros": (0, 0), "ones": (2**32 - 1, 2**32 - 1), "arbitrary": (0x243F6A88, 0x85A308D3)}


@pytest.fixture(params=KEYS.values(), ids=KEYS)
def key(request):
    return np.array(request.param, np.uint32)


def words(key, count=COUNT):
    return HashStream(Context(), key).words(0, count)


def independent(a, b):
    """Say whether each nibble of `a` and the same nibble of `b` fill their 256 cells evenly."""
    cells = ((a >> shift & 15) * 16 + (b >> shift & 15) for shift in range(0, 32, 4))
    tests = (stats.chisquare(np.bincount(cell, minlength=256)) for cell in cells)
    return all(UNLIKELY < test.pvalue < 1 - UNLIKELY for test in tests)


@pytest.mark.parametrize("lag", [1, 2, 3, 32, 512, 784, 65536])
def test_elements_are_independent(key, lag):
    drawn = words(key)
    assert independent(drawn[lag:], drawn[:-lag])


@pytest.mark.parametrize("runs", [1, 2, 1000])
def test_runs_are_independent(key, runs):
    assert independent(words(key), words(key + HashStream.KEY_STEP * np.uint32(runs)))


def test_one_element_is_independent_from_run_to_run(key):
    keys = key[:, None] + HashStream.KEY_STEP[:, None] * np.arange(COUNT, dtype=np.uint32)
    offsets = np.arange(COUNT, dtype=np.uint32)
    firsts = words((keys[0] - offsets, keys[1]))
    assert independent(firsts[1:], firsts[:-1])


def test_each_bit_of_the_position_flips_each_bit_half_of_the_time(key):
    drawn, positions = words(key), np.arange(COUNT)
    for bit in range(0, 18, 3):
        flips = np.unpackbits((drawn ^ drawn[positions ^ 1 << bit]).view(np.uint8))
        assert np.abs(flips.reshape(-1, 32).mean(0) - 0.5).max() < 0.007


DISTRIBUTIONS = {
    "uniform": (tf.random_uniform, stats.uniform),
    "wide uniform": (lambda shape: tf.random_uniform(shape, dtype=tf.float64), stats.uniform),
    "normal": (tf.random_normal, stats.norm),
    "truncated normal": (tf.truncated_normal, stats.truncnorm(-2, 2)),
    "gamma": (lambda shape: tf.random_gamma(shape, 0.7), stats.gamma(0.7)),
}


@pytest.mark.parametrize("build, law", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_samples_follow_their_distribution(session, build, law):
    tf.set_random_seed(1)
    assert stats.kstest(session.run(build([50000])), law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [0.3, 9.0, 25.0])
def test_counts_follow_poissons_law(monkeypatch, rate):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    tf.set_random_seed(1)
    counts = tf.Session().run(tf.random_poisson([rate, 12.0], [50000]))[:, 0]
    found = (counts[:, None] <= np.arange(50)).mean(0)
    np.testing.assert_allclose(found, stats.poisson(rate).cdf(np.arange(50)), atol=0.01)


def test_a_learned_sampler_draws_the_latest_classes_too():
    tf.set_random_seed(1)
    sampled = tf.nn.learned_unigram_candidate_sampler([[7]] * 10, 1, 20000, False, 100)[0]
    with tf.Session() as session:
        shares = [(session.run(sampled) == 7).mean() for _ in range(4)]
    np.testing.assert_allclose(shares, [1 / 100, 11 / 110, 21 / 120, 31 / 130], atol=0.01)


def test_every_shuffle_is_as_likely(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    tf.set_random_seed(1)
    shuffled = tf.random_shuffle([0, 1, 2, 3])
    with tf.Session() as session:
        orders = [session.run(shuffled) for _ in range(1200)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_both_tiers_draw_the_same_values(monkeypatch):
    tf.set_random_seed(1)
    sampled = tf.nn.log_uniform_candidate_sampler([[0]], 1, 20, True, 30).sampled_candidates
    fetches = [tf.random_uniform([5]), tf.truncated_normal([5]), tf.random_shuffle(sampled)]
    fetches += [tf.random_poisson([3.0, 30.0], [200]), tf.random_gamma([400], 0.7)]
    runs = []
    for tier in "interpret", "compile":
        monkeypatch.setenv("JFLOW_TIER", tier)
        with tf.Session() as session:
            runs.append(np.concatenate(session.run(fetches) + session.run(fetches), None))
    np.testing.assert_allclose(*runs, rtol=1e-5)
