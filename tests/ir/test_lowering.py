"""What a graph becomes in the IR."""

import jflow as tf


def test_constants_and_identities_leave_no_node(printed):
    x = tf.placeholder(tf.float32, [None])
    assert printed("lower", tf.identity(tf.stop_gradient(x) * 2), {x: [1]}) == [
        "block(%0: float32[?]):",
        "%1: float32[?] = Mul(%0, 2.0)",
        "return %1",
    ]


def test_what_an_identity_waits_for_its_user_waits_for(printed):
    x = tf.placeholder(tf.bool, [])
    with tf.control_dependencies([tf.raw_ops.Assert(condition=x, data=[x])]):
        checked = tf.identity(x)
    assert printed("lower", tf.logical_not(checked), {x: True})[1:] == [
        "%1: token = Assert(%0, %0)",
        "%2: bool[] = LogicalNot(%0) after %1",
        "return %2",
    ]


def test_a_read_takes_the_state_that_it_depends_on(printed):
    v = tf.Variable(0.0, name="v")
    assert printed("lower", [-v.assign_add(1.0), -v])[1:] == [
        "%0: float32[] = Read($v.0)",
        "%1: float32[] = Neg(%0)",
        "%2: token, $v.1 = AssignAdd($v.0, 1.0) after %0",
        "%3: float32[] = Read($v.1) after %2",
        "%4: float32[] = Neg(%3) after %2",
        "return %4, %1",
    ]


def test_a_random_op_has_a_state_too(printed):
    line = printed("lower", tf.raw_ops.RandomUniform(shape=[2], dtype=tf.float32, name="r"))[1]
    assert line == "%0: float32[2], $r.1 = RandomUniform($r.0, [2])"


def test_a_conditional_has_a_block_for_each_branch(printed):
    x = tf.placeholder(tf.float32, [])
    assert printed("lower", tf.cond(x > 0, lambda: x, lambda: -x), {x: 1})[2:] == [
        "%2: float32[], %3: token = Case(%1, shared=1, is_static=False)",
        "branch0():",
        "%4: float32[] = Neg(%0)",
        "return %4",
        "branch1():",
        "return %0",
        "return %2",
    ]


def test_a_control_input_that_may_be_dead_becomes_an_input(printed):
    flag = tf.placeholder(tf.bool, [])
    with tf.control_dependencies([tf.identity(tf.raw_ops.Switch(data=1.0, pred=flag)[1])]):
        y = tf.constant(2.0)
    assert printed("lower", y, {flag: True})[1:3] == [
        "%1: float32[], %2: float32[], %3: token = Switch(1.0, %0)",
        "%4: float32[], %5: token = Const(%2)",
    ]


def test_a_constant_may_wait_for_a_check_beside_a_switch(session):
    x, flag = tf.placeholder(tf.float32, []), tf.placeholder(tf.bool, [])
    with tf.control_dependencies([tf.assert_positive(x)]):
        y = x * 2
    fetches = [y, tf.raw_ops.Switch(data=x, pred=flag)[1]]
    assert [session.run(fetches, {x: 1, flag: True}) for _ in range(2)] == [[2, 1]] * 2
