"""Structures, files, flags, logging and the settings of the process."""

_FLAGS = "tf.flags tf.app.flags tf.python.platform.flags"
_GFILE = "tf.gfile tf.python.platform.gfile"
_FILE_IO = "tf.python.lib.io.file_io"
_FAMILIES = """
    array audio bitwise candidate_sampling control_flow ctc data_flow dataset image io linalg
    logging lookup manip math nn parsing random resource_variable set sparse spectral state
    stateless_random string
"""

NAMES = {
    "graph.nest": {
        "tf.nest tf.python.util.nest tf.contrib.framework.nest": """
            assert_same_structure flatten is_nested map_structure pack_sequence_as
        """,
        "tf.python.util.nest tf.contrib.framework.nest": """
            assert_shallow_structure flatten_dict_items flatten_up_to
            flatten_with_joined_string_paths flatten_with_tuple_paths
            flatten_with_tuple_paths_up_to get_traverse_shallow_structure is_sequence
            is_sequence_or_composite map_structure_up_to map_structure_with_paths
            map_structure_with_tuple_paths map_structure_with_tuple_paths_up_to yield_flat_paths
            _sequence_like
        """,
    },
    "graph.arguments": {"tf.python.util.deprecation": "deprecated_argument_lookup=renamed"},
    "platform.gfile": {
        _GFILE: "GFile FastGFile=GFile Open=GFile",
        "tf.io.gfile": "GFile",
        _FILE_IO: "FileIO=GFile",
    },
    "platform.file_io": {
        "tf.io.gfile": """
            copy exists glob isdir listdir makedirs mkdir remove rename rmtree stat walk
        """,
        _GFILE: """
            Copy=copy_v1 DeleteRecursively=delete_recursively Exists=file_exists
            Glob=get_matching_files IsDirectory=is_directory ListDirectory=list_directory
            MakeDirs=recursive_create_dir MkDir=create_dir Remove=delete_file Rename=rename_v1
            Stat=stat_v1 Walk=walk_v1
        """,
        _FILE_IO: """
            atomic_write_string_to_file file_crc32 filecmp read_file_to_string write_string_to_file
            copy=copy_v1 create_dir delete_file delete_recursively file_exists get_matching_files
            is_directory list_directory recursive_create_dir rename=rename_v1 stat=stat_v1
            walk=walk_v1 copy_v2=copy create_dir_v2=mkdir delete_file_v2=remove
            delete_recursively_v2=rmtree file_exists_v2=exists get_matching_files_v2=glob
            is_directory_v2=isdir list_directory_v2=listdir recursive_create_dir_v2=makedirs
            rename_v2=rename stat_v2=stat walk_v2=walk
        """,
    },
    "platform.flags": {
        _FLAGS: """
            FLAGS DEFINE_bool=DEFINE_boolean DEFINE_boolean DEFINE_float DEFINE_integer
            DEFINE_string
        """,
        "tf.app tf.python.platform.app": "run",
    },
    "platform.logging": {
        "tf.logging tf.python.platform.tf_logging": """
            DEBUG ERROR FATAL INFO WARN debug error fatal flush get_verbosity info log log_every_n
            log_first_n log_if set_verbosity vlog=log warn warning
        """,
        "tf tf.python.platform.tf_logging": "get_logger",
    },
    "platform.text": {
        "tf.compat tf.python.util.compat": """
            as_bytes as_str=as_text as_str_any as_text bytes_or_text_types complex_types
            integral_types path_to_str real_types
        """,
    },
    "platform.deprecation": {
        "tf.python.util.deprecation": "deprecated_alias deprecated_endpoints silence",
        "tf.python.util.deprecation tf.contrib.framework": """
            deprecated deprecated_arg_values deprecated_args
        """,
    },
    "platform.resource_loader": {
        "tf.resource_loader tf.python.platform.resource_loader": """
            get_data_files_path get_path_to_datafile get_root_dir_with_all_resources
            readahead_file_path
        """,
    },
    "platform.versions": {
        "tf tf.version tf.python.framework.versions": """
            COMPILER_VERSION GIT_VERSION GRAPH_DEF_VERSION GRAPH_DEF_VERSION_MIN_CONSUMER
            GRAPH_DEF_VERSION_MIN_PRODUCER VERSION
        """,
        "tf tf.python.framework.versions": """
            __compiler_version__=COMPILER_VERSION __git_version__=GIT_VERSION __version__=VERSION
        """,
        "tf.keras": "__version__=KERAS_VERSION",
        "tf.compat tf.python.compat.compat": "forward_compatibility_horizon forward_compatible",
    },
    "platform.process": {"tf": "configure"},
    "compat.alias": {"tf": "install"},
}

COMPUTED = {
    "platform.flags.absl_names": _FLAGS,
    "compat.raw_ops.by_op_type": "tf.raw_ops",
    "compat.raw_ops.by_function_name": " ".join(
        f"tf.python.ops.gen_{family}_ops" for family in _FAMILIES.split()
    ),
}
