"""Saving and restoring variables."""

_MANAGEMENT = "tf.python.training.checkpoint_management tf.python.training.saver"
_LOADING = "tf.train tf.python.training.checkpoint_utils"
_SAVING = "tf.python.training.saving"
_TRACKING = "tf.python.training.tracking.util tf.python.training.checkpointable.util"

NAMES = {
    "formats.checkpoints.store": {
        "tf.train tf.pywrap_tensorflow tf.python.pywrap_tensorflow": """
            NewCheckpointReader=open_checkpoint
        """,
    },
    "formats.checkpoints.reader": {
        "tf.pywrap_tensorflow tf.python.pywrap_tensorflow": "CheckpointReader",
    },
    "formats.checkpoints.state": {
        f"tf.train {_MANAGEMENT}": """
            generate_checkpoint_state_proto get_checkpoint_state update_checkpoint_state
        """,
        _MANAGEMENT: "update_checkpoint_state_internal",
    },
    "ops.checkpoints": {
        "tf.python.ops.io_ops": "merge_v2_checkpoints restore_v2 save_v2",
    },
    "train.saver": {"tf.train tf.python.training.saver": "Saver"},
    "train.checkpoints.by_name": {
        "tf.contrib.eager": """
            Saver get_optimizer_variables restore_variables_on_create
        """,
    },
    "train.checkpoints.builder": {"tf.python.training.saver": "BaseSaverBuilder BulkSaverBuilder"},
    "graph.saveable": {f"{_SAVING}.saveable_object": "SaveSpec SaveableObject"},
    "train.checkpoints.saveables": {
        f"{_SAVING}.saveable_object_util": """
            ReferenceVariableSaveable=VariableSaveable ResourceVariableSaveable=VariableSaveable
            op_list_to_dict saveable_objects_for_op validate_and_slice_inputs
        """,
    },
    "train.checkpoints.management": {
        f"tf.train {_MANAGEMENT}": """
            checkpoint_exists get_checkpoint_mtimes latest_checkpoint remove_checkpoint
        """,
        _MANAGEMENT: "checkpoint_exists_internal=checkpoint_exists meta_graph_filename",
        f"{_LOADING} tf.contrib.training": "checkpoints_iterator",
        "tf.python.training.checkpoint_utils tf.contrib.training": "wait_for_new_checkpoint",
    },
    "train.checkpoints.loading": {
        _LOADING: "init_from_checkpoint list_variables load_checkpoint load_variable",
    },
    "train.checkpoints.contrib": {
        "tf.contrib.framework tf.contrib.framework.python.framework.checkpoint_utils": """
            init_from_checkpoint list_variables load_checkpoint load_variable
        """,
    },
    "train.checkpoints.warm_start": {
        "tf.train tf.python.training.warm_starting_util": "VocabInfo warm_start",
        "tf.estimator": "VocabInfo",
    },
    "train.checkpoints.inspection": {
        "tf.python.tools.inspect_checkpoint": "print_tensors_in_checkpoint_file",
    },
    "train.checkpoints.object_graph": {
        "tf.python.training.saver": "object_graph_key_mapping=keys_by_variable_name",
        "tf.python.training.tracking.tracking": "AutoTrackable=Trackable",
        "tf.contrib.checkpoint tf.contrib.eager": "Checkpointable=Trackable",
        "tf.contrib.checkpoint": "List Mapping=Dictionary",
    },
    "train.checkpoints.objects": {
        f"tf.train tf.contrib.eager {_TRACKING}": "Checkpoint",
        "tf.train tf.contrib.checkpoint tf.python.training.checkpoint_management": """
            CheckpointManager
        """,
    },
}
