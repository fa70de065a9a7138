"""Strings, parsing and lookup tables."""

_STRING_OPS = "tf.python.ops.string_ops"
_PARSING = "tf tf.io tf.python.ops.parsing_ops"
_LOOKUP = "tf.contrib.lookup tf.python.ops.lookup_ops"
_HASHES = "string_to_hash_bucket string_to_hash_bucket_fast string_to_hash_bucket_strong"

NAMES = {
    "ops.strings.editing": {
        "tf.strings": """
            length=string_length lower=string_lower strip=string_strip substr upper=string_upper
        """,
        f"tf {_STRING_OPS}": "string_strip substr",
        _STRING_OPS: "string_length string_lower string_upper",
        f"tf tf.io {_STRING_OPS}": "decode_base64 encode_base64",
    },
    "ops.strings.joining": {
        "tf.strings": "join=string_join ngrams reduce_join unsorted_segment_join",
        f"tf {_STRING_OPS}": "reduce_join string_join",
    },
    "ops.strings.splitting": {
        "tf.strings": "bytes_split split",
        f"tf {_STRING_OPS}": "string_split",
        _STRING_OPS: "string_split_v2=split",
    },
    "ops.strings.numbers": {
        f"tf tf.strings tf.dtypes {_STRING_OPS}": "as_string",
        f"tf tf.python.ops.parsing_ops {_STRING_OPS}": "string_to_number",
        "tf.strings": "to_number=string_to_number",
    },
    "ops.strings.hashing": {
        f"tf {_STRING_OPS}": _HASHES,
        "tf tf.python.ops.array_ops": "fingerprint",
        "tf.strings": """
            to_hash_bucket=string_to_hash_bucket to_hash_bucket_fast=string_to_hash_bucket_fast
            to_hash_bucket_strong=string_to_hash_bucket_strong
        """,
    },
    "ops.strings.regexes": {
        f"tf tf.strings {_STRING_OPS}": "regex_replace",
        f"tf.strings {_STRING_OPS}": "regex_full_match",
    },
    "ops.strings.unicode": {
        "tf.strings": """
            unicode_decode unicode_decode_with_offsets unicode_encode unicode_split
            unicode_split_with_offsets unicode_transcode
        """,
    },
    "ops.parsing.messages": {
        "tf.io tf.contrib.proto tf.python.ops.proto_ops": "decode_proto encode_proto",
    },
    "ops.parsing.files": {"tf tf.io tf.python.ops.io_ops": "matching_files read_file write_file"},
    "ops.parsing.binary": {_PARSING: "decode_compressed decode_raw parse_tensor serialize_tensor"},
    "ops.parsing.csv": {_PARSING: "decode_csv"},
    "ops.parsing.features": {
        _PARSING: """
            FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_json_example
            parse_example parse_single_example parse_single_sequence_example
        """,
        "tf.io tf.python.ops.parsing_ops": "parse_sequence_example",
    },
    "ops.lookup.initializers": {
        "tf tf.python.ops.lookup_ops tf.python.ops.data_flow_ops": """
            initialize_all_tables=tables_initializer tables_initializer
        """,
        "tf.initializers": "tables_initializer",
        f"tf.lookup {_LOOKUP}": "KeyValueTensorInitializer TextFileIndex TextFileInitializer",
        _LOOKUP: "TableInitializerBase TextFileIdTableInitializer TextFileStringTableInitializer",
    },
    "ops.lookup.tables": {
        "tf.lookup tf.python.ops.lookup_ops": "StaticHashTable",
        "tf.lookup.experimental tf.python.ops.lookup_ops": "DenseHashTable",
        "tf.python.ops.lookup_ops": "StaticHashTableV1=StaticHashTable",
        _LOOKUP: """
            HashTable InitializableLookupTableBase LookupInterface MutableHashTable
            MutableDenseHashTable=DenseHashTable
        """,
    },
    "ops.lookup.vocabularies": {
        "tf.lookup tf.python.ops.lookup_ops": "StaticVocabularyTable",
        _LOOKUP: """
            FastHashSpec HasherSpec IdTableWithHashBuckets StrongHashSpec index_table_from_file
            index_to_string_table_from_file
        """,
        "tf.python.ops.lookup_ops": "index_table_from_tensor index_to_string_table_from_tensor",
        "tf.contrib.lookup": """
            index_table_from_tensor=index_table_from_mapping index_to_string string_to_index
            index_to_string_table_from_tensor=index_to_string_table_from_mapping
            string_to_index_table_from_file
            string_to_index_table_from_tensor=index_table_from_mapping
        """,
    },
}
