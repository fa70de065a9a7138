"""Graphs as files: GraphDef, meta graphs and SavedModel."""

_FRAMEWORK = "tf.python.framework"
_GRAPH_UTIL = f"tf.graph_util {_FRAMEWORK}.graph_util {_FRAMEWORK}.graph_util_impl"


def _saved_model(*modules: str) -> str:
    """Spell the namespaces of a name that `tf.saved_model` has both itself and in a module."""
    roots = ("tf.saved_model", "tf.python.saved_model")
    return " ".join(["tf.saved_model", *(f"{root}.{name}" for root in roots for name in modules)])


NAMES = {
    "ops.gradients.defun": {f"{_FRAMEWORK}.function": "Defun"},
    "serialization.graph_io": {
        f"tf.train tf.io {_FRAMEWORK}.graph_io tf.python.training.training_util": "write_graph",
    },
    "serialization.importer": {f"tf tf.graph_util {_FRAMEWORK}.importer": "import_graph_def"},
    "serialization.graph_util": {
        f"{_GRAPH_UTIL} tf.python.client.graph_util": """
            convert_variables_to_constants extract_sub_graph must_run_on_cpu remove_training_nodes
            tensor_shape_from_node_def_name
        """,
    },
    "serialization.collection_defs": {f"{_FRAMEWORK}.ops": "register_proto_function"},
    "serialization.meta_export": {
        f"{_FRAMEWORK}.meta_graph": """
            create_meta_graph_def export_scoped_meta_graph ops_used_by_graph_def
            strip_graph_default_valued_attrs stripped_op_list_for_graph
        """,
        "tf.contrib.util": "ops_used_by_graph_def stripped_op_list_for_graph",
    },
    "serialization.meta_import": {
        f"{_FRAMEWORK}.meta_graph": """
            copy_scoped_meta_graph import_scoped_meta_graph read_meta_graph_file
            import_scoped_meta_graph_with_return_elements
        """,
    },
    "serialization.inference": {
        "tf.python.tools.strip_unused_lib": "strip_unused strip_unused_from_files",
        "tf.python.tools.optimize_for_inference_lib": """
            ensure_graph_is_valid optimize_for_inference
        """,
    },
    "train.meta_graph": {
        "tf.train tf.python.training.saver": "export_meta_graph import_meta_graph",
    },
    "train.freezing": {"tf.python.tools.freeze_graph": "freeze_graph freeze_graph_with_def_protos"},
    "train.saved_model.constants": {
        _saved_model("constants"): """
            ASSETS_DIRECTORY ASSETS_KEY LEGACY_INIT_OP_KEY MAIN_OP_KEY SAVED_MODEL_FILENAME_PB
            SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION VARIABLES_DIRECTORY
            VARIABLES_FILENAME
        """,
        "tf.python.saved_model.constants": """
            EXTRA_ASSETS_DIRECTORY INIT_OP_SIGNATURE_KEY TRAIN_OP_KEY
        """,
        _saved_model("tag_constants"): "GPU SERVING TPU TRAINING",
        "tf.python.saved_model.tag_constants": "EVAL",
        _saved_model("signature_constants"): """
            CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES
            DEFAULT_SERVING_SIGNATURE_DEF_KEY PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS
            REGRESS_INPUTS REGRESS_METHOD_NAME REGRESS_OUTPUTS
        """,
    },
    "train.saved_model.signatures": {
        _saved_model("signature_def_utils", "signature_def_utils_impl"): """
            build_signature_def classification_signature_def is_valid_signature
            predict_signature_def regression_signature_def
        """,
        _saved_model("utils", "utils_impl"): "build_tensor_info get_tensor_from_tensor_info",
    },
    "train.saved_model.builder": {
        "tf.saved_model": "Builder=SavedModelBuilder main_op_with_restore simple_save",
        "tf.saved_model.builder tf.python.saved_model.builder": "SavedModelBuilder",
        "tf.saved_model.main_op tf.python.saved_model.main_op": "main_op main_op_with_restore",
        "tf.python.saved_model.simple_save": "simple_save",
    },
    "train.saved_model.loader": {
        _saved_model("loader", "loader_impl"): "load maybe_saved_model_directory",
        "tf.saved_model": "contains_saved_model=maybe_saved_model_directory",
        "tf.python.saved_model.loader_impl": "SavedModelLoader parse_saved_model",
        "tf.python.tools.saved_model_utils": """
            get_meta_graph_def get_saved_model_tag_sets read_saved_model=parse_saved_model
        """,
    },
    "train.saved_model.object_saving": {
        "tf.saved_model tf.saved_model.experimental tf.python.saved_model.save": "save",
    },
    "train.saved_model.object_loading": {
        "tf.saved_model": "load_v2",
        "tf.python.saved_model.load": "load=load_v2",
    },
    "train.saved_model.graph_loading": {"tf tf.python.eager.wrap_function": "wrap_function"},
    "train.saved_model.predictor": {"tf.contrib.predictor": "from_saved_model=SavedModelPredictor"},
}
