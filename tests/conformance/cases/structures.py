"""tf.nest."""

import collections

import numpy as np
from support import raised

Point = collections.namedtuple("Point", "x y")
OtherPoint = collections.namedtuple("Point", "x y")
Size = collections.namedtuple("Size", "x y")
Field = collections.namedtuple("Field", "name")
TREE = {"b": (2, [3, Point(4, 5)]), "a": 1, "c": []}


class Pair:
    """What the attrs package makes of a class."""

    __attrs_attrs__ = (Field("left"), Field("right"))

    def __init__(self, left, right):
        self.left, self.right = left, right


def case_what_is_a_structure(tf):
    values = ["ab", b"ab", [], (), {}, {1}, np.ones(2), range(2), None, {}.values(), Pair(1, 2)]
    values += [tf.TensorShape([1]), tf.constant([1]), collections.deque()]
    return [tf.nest.is_nested(value) for value in values]


def case_flatten_and_pack(tf):
    nest = tf.nest
    ordered = nest.pack_sequence_as(collections.OrderedDict(b=0, a=0), [1, 2])
    pair = nest.map_structure(lambda x: x + 1, Pair(1, [2]))
    return [
        nest.flatten(TREE),
        nest.flatten(None),
        repr(nest.pack_sequence_as(TREE, ["a", "b", "c", "d", "e"])),
        nest.pack_sequence_as(0, [7]),
        [type(ordered).__name__, list(ordered.items())],
        [pair.left, pair.right],
        nest.map_structure(str, range(2)),
        nest.map_structure(max, [1, (5,)], (2, [3]), check_types=False),
    ]


def case_structures_that_differ(tf):
    pairs = [
        ([1], (1,)),
        ([1], 1),
        ([1], [1, 2]),
        ({"a": 1}, {"b": 1}),
        ({"a": 1}, collections.OrderedDict(a=1)),
        (Point(1, 2), OtherPoint(1, 2)),
        (Point(1, 2), Size(1, 2)),
        (Point(1, 2), (1, 2)),
        ((1, 2), Point(1, 2)),
        ([[1], 2], [1, [2]]),
    ]
    nest = tf.contrib.framework.nest
    return [
        [raised(lambda: check(a, b, types)) for a, b in pairs]
        for check in (nest.assert_same_structure, nest.assert_shallow_structure)
        for types in (True, False)
    ]


def case_misuse(tf):
    nest = tf.contrib.framework.nest
    actions = [
        lambda: nest.pack_sequence_as([1, 2], [1]),
        lambda: nest.pack_sequence_as(1, [1, 2]),
        lambda: nest.pack_sequence_as([1], "a"),
        lambda: nest.map_structure(1, [1]),
        lambda: nest.map_structure(str),
        lambda: nest.map_structure(str, [1], colour=1),
        lambda: nest.pack_sequence_as({1: 1, "a": 2}, [1, 2]),
        lambda: nest.flatten_dict_items({(1, 2): (3, 4), 1: 5}),
        lambda: nest.flatten_dict_items({(1, 2): (3,)}),
        lambda: nest.get_traverse_shallow_structure(lambda _: 1, [1]),
    ]
    return [raised(action) for action in actions]


def case_paths_and_shallow_trees(tf):
    nest = tf.contrib.framework.nest
    return [
        list(nest.yield_flat_paths(TREE)),
        nest.flatten_with_joined_string_paths(TREE, "."),
        nest.flatten_with_tuple_paths(3),
        nest.map_structure_with_paths(lambda path, x, k: path * k, TREE, k=2),
        nest.map_structure_with_tuple_paths(lambda path, x: len(path), TREE),
        nest.flatten_up_to({"a": 0, "b": (0, 0), "c": 0}, TREE),
        nest.flatten_up_to([0], [[1], 2], check_subtrees_length=False),
        nest.map_structure_up_to([0, 0], lambda a, b: a + b, [[1], [2]], [[3], [4]]),
        nest.flatten_dict_items({(1, (2, 3)): ("a", ("b", "c")), 4: [5]}),
        nest.get_traverse_shallow_structure(lambda s: not isinstance(s, list), TREE),
        nest.get_traverse_shallow_structure(lambda s: [False, True] if s else True, [[1], 0]),
    ]


def case_composites(tf):
    nest = tf.contrib.framework.nest
    sparse = tf.SparseTensor([[0]], [1.0], [2])
    slices = tf.IndexedSlices(tf.constant([1.0]), tf.constant([0]))
    parts = nest.flatten([sparse, slices], expand_composites=True)
    packed = nest.pack_sequence_as([sparse, slices], parts, expand_composites=True)
    return [
        len(nest.flatten([sparse, slices])),
        [part.name for part in parts],
        [type(value).__name__ for value in packed],
        [nest.is_sequence(sparse), nest.is_sequence_or_composite(sparse)],
    ]
