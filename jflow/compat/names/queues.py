"""Queues, readers, and the input pipelines that are made of them."""

NAMES = {
    "ops.queues.queue": {
        "tf tf.queue tf.python.ops.data_flow_ops": """
            FIFOQueue PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue
        """,
        "tf.io": "PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue",
    },
    "ops.queues.staging": {"tf.contrib.staging tf.python.ops.data_flow_ops": "StagingArea"},
    "ops.queues.map_staging": {"tf.python.ops.data_flow_ops": "MapStagingArea"},
    "ops.queues.barrier": {"tf.python.ops.data_flow_ops": "Barrier"},
    "ops.queues.sparse_map": {
        "tf.python.ops.sparse_ops": """
            _add_many_sparse_to_tensors_map=add_many_sparse_to_tensors_map
            _add_sparse_to_tensors_map=add_sparse_to_tensors_map
            _take_many_sparse_from_tensors_map=take_many_sparse_from_tensors_map
        """,
    },
    "ops.queues.accumulators": {
        "tf tf.python.ops.data_flow_ops": """
            ConditionalAccumulator ConditionalAccumulatorBase SparseConditionalAccumulator
        """,
        "tf.sparse": "SparseConditionalAccumulator",
    },
    "ops.queues.readers": {
        "tf tf.python.ops.io_ops": """
            FixedLengthRecordReader IdentityReader ReaderBase TFRecordReader TextLineReader
            WholeFileReader
        """,
    },
    "data.queued.buckets": {
        "tf.contrib.training tf.contrib.training.python.training.bucket_ops": """
            bucket bucket_by_sequence_length
        """,
    },
    "data.queued.coordinator": {
        "tf.train tf.python.training.coordinator": "Coordinator LooperThread",
    },
    "data.queued.runner": {
        """tf.train tf.train.queue_runner tf.python.training.queue_runner
        tf.python.training.queue_runner_impl""": "QueueRunner add_queue_runner start_queue_runners",
        "tf.contrib.training": "FeedingQueueRunner",
    },
    "data.queued.sampling": {
        "tf.contrib.training": """
            rejection_sample resample_at_rate stratified_sample weighted_resample
        """,
    },
    "data.queued.producers": {
        "tf.train tf.python.training.input": """
            input_producer limit_epochs match_filenames_once range_input_producer
            slice_input_producer string_input_producer
        """,
        "tf.io": "match_filenames_once",
    },
    "data.queued.batching": {
        "tf.train tf.python.training.input": """
            batch batch_join maybe_batch maybe_batch_join maybe_shuffle_batch
            maybe_shuffle_batch_join shuffle_batch shuffle_batch_join
        """,
    },
}
