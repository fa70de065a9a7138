"""Programs probe a graph for names that it may lack, so a miss must not search it."""

import pickle
import sys

import pytest

import jflow as tf

LOOK_UPS = {
    "tensor": lambda graph, name: graph.get_tensor_by_name(f"{name}:0"),
    "operation": lambda graph, name: graph.get_operation_by_name(name),
    "element": lambda graph, name: graph.as_graph_element(name),
    "element in bytes": lambda graph, name: graph.as_graph_element(f"{name}:0".encode()),
    "global step": lambda graph, name: tf.train.get_global_step(graph),
}


def graph_of(size):
    with tf.Graph().as_default() as graph:
        for n in range(size):
            tf.constant(0, name=f"block_{n}/weight")
    return graph


def calls_made(look_up, graph, name):
    """Count the calls to functions in Python and in C."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        look_up(graph, name)
    except KeyError:
        pass
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize("look_up", LOOK_UPS.values(), ids=LOOK_UPS)
def test_a_miss_costs_what_a_hit_does(look_up):
    small, large = graph_of(1), graph_of(300)
    look_up(small, "block_0/weight")  # The first use of a function may import it.
    miss = calls_made(look_up, large, "block_0/weights")
    assert miss == calls_made(look_up, small, "block_0/weights")
    making_the_error = 2
    assert miss <= calls_made(look_up, large, "block_0/weight") + making_the_error


@pytest.mark.parametrize("use", [lambda name: (name,), lambda name: ([], {name: 0})])
def test_a_session_does_not_search_either(use):
    def look_up(session, name):
        with pytest.raises((TypeError, ValueError)):
            session.run(*use(name))

    small, large = (tf.Session(graph=graph_of(size)) for size in (1, 300))
    look_up(small, "absent:0")
    assert calls_made(look_up, large, "absent:0") == calls_made(look_up, small, "absent:0")


def test_the_error_names_similar_ops_when_it_is_shown():
    with pytest.raises(KeyError) as caught:
        graph_of(1).get_tensor_by_name("block_0/weights:0")
    error, (message,) = caught.value, caught.value.args
    assert type(error) is KeyError
    expected = "no operation named 'block_0/weights'. Similar names: block_0/weight."
    for shown in (error, pickle.loads(pickle.dumps(error)), message, ValueError("No. " + message)):
        assert expected in f"{shown}"


def test_a_session_names_similar_ops():
    with tf.Session(graph=graph_of(1)) as session:
        with pytest.raises(ValueError, match="Similar names: block_0/weight"):
            session.run("block_0/weights:0")
        with pytest.raises(TypeError, match="Similar names: block_0/weight"):
            session.run("block_0/weight:0", {"block_0/weights:0": 1})
