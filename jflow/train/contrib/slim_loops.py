"""The training and evaluation loops of slim and contrib.training."""

from __future__ import annotations

import time
from typing import Any

from jflow.graph import errors
from jflow.graph.arguments import unsupported
from jflow.graph.defaults import get_default_graph
from jflow.graph.scopes import name_scope
from jflow.ops.summaries.builders import merge_all
from jflow.platform import logging
from jflow.train.global_steps import get_or_create_global_step
from jflow.train.managed import evaluation
from jflow.train.managed.monitored import MonitoredTrainingSession
from jflow.train.managed.scaffold import Scaffold
from jflow.train.managed.supervisor import USE_DEFAULT, Supervisor
from jflow.train.saver import Saver


def train_step(
    sess: Any, train_op: Any, global_step: Any, train_step_kwargs: dict[str, Any]
) -> tuple[Any, bool]:
    """Take one step, and give the loss and whether to stop."""
    start = time.time()
    loss, step = sess.run([train_op, global_step])
    seconds = time.time() - start
    flags = sess.run(
        {k: train_step_kwargs[k] for k in ("should_log", "should_stop") if k in train_step_kwargs}
    )
    if flags.get("should_log"):
        logging.info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, seconds)
    return loss, flags.get("should_stop", False)


def _step_flags(global_step: Any, number_of_steps: int | None, log_every: int) -> dict[str, Any]:
    flags = {}
    with name_scope("train_step"):
        if number_of_steps:
            flags["should_stop"] = global_step >= number_of_steps
        if log_every > 0:
            flags["should_log"] = global_step % log_every < 1
    return flags


def train(
    train_op: Any,
    logdir: Any,
    train_step_fn: Any = train_step,
    train_step_kwargs: Any = USE_DEFAULT,
    log_every_n_steps: int = 1,
    graph: Any = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = USE_DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = USE_DEFAULT,
    init_fn: Any = None,
    ready_op: Any = USE_DEFAULT,
    summary_op: Any = USE_DEFAULT,
    save_summaries_secs: float = 600,
    summary_writer: Any = USE_DEFAULT,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: float = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
    session_wrapper: Any = None,
    trace_every_n_steps: int | None = None,
    ignore_live_threads: bool = False,
) -> Any:
    """Train under a Supervisor until `number_of_steps` or the end of input. Give the last loss."""
    unsupported(
        "slim.learning.train",
        sync_optimizer=sync_optimizer,
        trace_every_n_steps=trace_every_n_steps,
    )
    if train_op is None or (number_of_steps is not None and number_of_steps <= 0):
        raise ValueError("train needs a train_op, and number_of_steps must be None or positive.")
    if logdir is None and (saver is not None or summary_op is not USE_DEFAULT):
        raise ValueError("train needs a logdir in which to use a saver or a summary_op.")
    graph = graph or get_default_graph()
    with graph.as_default():
        global_step = get_or_create_global_step() if global_step is None else global_step
        if train_step_kwargs is USE_DEFAULT:
            train_step_kwargs = _step_flags(global_step, number_of_steps, log_every_n_steps)
        supervisor = Supervisor(
            graph,
            ready_op,
            is_chief=is_chief,
            init_op=init_op,
            init_feed_dict=init_feed_dict,
            local_init_op=local_init_op,
            logdir=logdir,
            summary_op=summary_op,
            saver=saver or Saver(),
            global_step=global_step,
            save_summaries_secs=save_summaries_secs,
            save_model_secs=save_interval_secs,
            summary_writer=summary_writer,
            init_fn=init_fn,
        )
    if supervisor.summary_writer is not None:
        train_step_kwargs["summary_writer"] = supervisor.summary_writer
    loss, should_stop = None, False
    with supervisor.managed_session(master, session_config, start_standard_services=False) as sess:
        if is_chief and logdir:
            supervisor.start_standard_services(sess)
        while not is_chief and sess.run(global_step) < min(
            startup_delay_steps, number_of_steps or startup_delay_steps
        ):
            time.sleep(1)
        threads = supervisor.start_queue_runners(sess)
        stepping = sess if session_wrapper is None else session_wrapper(sess)
        try:
            while not (should_stop or supervisor.should_stop()):
                loss, should_stop = train_step_fn(
                    stepping, train_op, global_step, train_step_kwargs
                )
            supervisor.request_stop()
        except errors.OutOfRangeError:
            logging.info("Stopping training at the end of input.")
        if is_chief and logdir:
            try:
                # First, or a timed save that is under way could end up as the latest checkpoint.
                supervisor.stop(threads, ignore_live_threads=ignore_live_threads)
            finally:
                supervisor.saver.save(sess, supervisor.save_path, global_step=global_step)
    return loss


def train_with_hooks(
    train_op: Any,
    logdir: Any,
    master: str = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: Any = 600,
    save_summaries_steps: Any = 100,
    config: Any = None,
    max_wait_secs: float = 7200,
    run_metadata: Any = None,
) -> Any:
    """Run `train_op` until a hook stops it, and give its last value."""
    if logdir is None and is_chief and (save_summaries_steps or save_checkpoint_secs):
        raise ValueError(
            "Give a logdir, or set save_summaries_steps and save_checkpoint_secs to None."
        )
    loss = None
    with MonitoredTrainingSession(
        master,
        is_chief,
        logdir,
        scaffold,
        hooks,
        chief_only_hooks,
        save_checkpoint_secs,
        save_summaries_steps,
        config=config,
        max_wait_secs=max_wait_secs,
    ) as session:
        while not session.should_stop():
            loss = session.run(train_op, run_metadata=run_metadata)
    return loss


def _setting(
    logdir: Any,
    num_evals: int | None,
    summary_op: Any,
    summary_feeds: Any,
    variables: Any,
    hooks: Any,
    **initializing: Any,
) -> dict[str, Any]:
    summary_op = merge_all() if summary_op is USE_DEFAULT else summary_op
    own: list[Any] = [evaluation.StopAfterNEvalsHook(num_evals)]
    if summary_op is not None:
        own.append(evaluation.SummaryAtEndHook(logdir, None, summary_op, summary_feeds))
    scaffold = Scaffold(saver=None if variables is None else Saver(variables), **initializing)
    return {"scaffold": scaffold, "hooks": [*own, *(hooks or ())]}


def evaluate_once(
    master: str,
    checkpoint_path: Any,
    logdir: Any,
    num_evals: int | None = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = USE_DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Any = None,
) -> Any:
    setting = _setting(
        logdir,
        num_evals,
        summary_op,
        summary_op_feed_dict,
        variables_to_restore,
        hooks,
        init_op=initial_op,
        init_feed_dict=initial_op_feed_dict,
    )
    return evaluation.evaluate_once(
        checkpoint_path,
        master,
        eval_ops=eval_op,
        feed_dict=eval_op_feed_dict,
        final_ops=final_op,
        final_ops_feed_dict=final_op_feed_dict,
        config=session_config,
        **setting,
    )


def evaluation_loop(
    master: str,
    checkpoint_dir: Any,
    logdir: Any,
    num_evals: int | None = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    init_fn: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = USE_DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    session_config: Any = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
    hooks: Any = None,
) -> Any:
    setting = _setting(
        logdir,
        num_evals,
        summary_op,
        summary_op_feed_dict,
        variables_to_restore,
        hooks,
        init_op=initial_op,
        init_feed_dict=initial_op_feed_dict,
        init_fn=init_fn,
    )
    return evaluation.evaluate_repeatedly(
        checkpoint_dir,
        master,
        eval_ops=eval_op,
        feed_dict=eval_op_feed_dict,
        final_ops=final_op,
        final_ops_feed_dict=final_op_feed_dict,
        eval_interval_secs=eval_interval_secs,
        config=session_config,
        max_number_of_evaluations=max_number_of_evaluations,
        timeout=timeout,
        timeout_fn=timeout_fn,
        **setting,
    )
