"""Strings, parsing and lookup tables."""

import gzip
import zlib

import numpy as np
from probes import fed, static_shape
from support import raised

WORDS = [["Hello", " wörld\t"], ["", "ÀB c"]]
LENGTHS = [bytes(range(65, 65 + size)) for size in (0, 1, 3, 4, 7, 8, 9, 16, 17, 33, 65, 130)]


def observe(tf, structure):
    """Give the static shapes and values of a structure of dense and sparse tensors."""
    if isinstance(structure, tf.SparseTensor):
        return observe(tf, [structure.indices, structure.values, structure.dense_shape])
    if isinstance(structure, dict):
        return {key: observe(tf, item) for key, item in structure.items()}
    if isinstance(structure, (list, tuple)):
        return [observe(tf, item) for item in structure]
    return [static_shape(structure), structure.eval()]


def observed(build):
    def case(tf):
        structure = build(tf)
        with tf.Session():
            tf.tables_initializer().run()
            return observe(tf, structure)

    return case


def failures(tf, builders):
    """Say of each builder what it raises, while building or else while running."""

    def attempt(build):
        with tf.Graph().as_default(), tf.Session() as session:
            tensor = build()
            session.run(tf.tables_initializer())
            session.run(tensor)

    return {name: raised(lambda build=build: attempt(build)) for name, build in builders.items()}


@observed
def case_editing(tf):
    s = tf.strings
    return [
        [s.length(WORDS), s.length(WORDS, unit="UTF8_CHAR"), s.length("abc"), s.strip(WORDS)],
        [s.lower(WORDS), s.upper(WORDS), s.lower(WORDS, "utf-8"), s.upper(WORDS, "utf-8")],
        [s.substr("thirteen", [1, -3, 8], [3, 9, 1]), s.substr(["abc", "de"], 1, -1)],
        [s.substr("wörld", 1, 2, unit="UTF8_CHAR"), s.substr(["abc", "de"], [0, 1], [2, 1])],
        [tf.encode_base64([b"\xff\xfe", b"a"]), tf.encode_base64("a", pad=True)],
        tf.decode_base64(["__4", "YQ==", ""]),
    ]


@observed
def case_joining(tf):
    s, letters = tf.strings, [["a", "b"], ["c", "d"]]
    return [
        [s.join([WORDS, "-", WORDS], ","), s.join(["a", "b"])],
        [s.reduce_join(letters, axis) for axis in (None, 0, -1, [0, 1], [1, 0])],
        [s.reduce_join(letters, 1, keep_dims=True, separator=" "), s.reduce_join(fed(tf, letters))],
        s.unsorted_segment_join(letters + [["e", "f"]], [2, 0, 2], 3, ":"),
        s.ngrams(["a", "b", "c"], [1, 2]),
        s.ngrams(["a", "b"], 3, "|", ("<", ">")),
        s.ngrams(["a"], 3, preserve_short_sequences=True),
    ]


@observed
def case_splitting(tf):
    lines = [" a  b,c ", "", "d,,e"]
    return [
        [tf.string_split(lines, sep) for sep in (None, ", ", "")],
        tf.string_split(lines, ",", skip_empty=False),
        [tf.strings.split(lines, sep) for sep in (None, ",", ",,")],
        [tf.strings.split(lines[::2], sep, maxsplit=1) for sep in ("  ", ",")],
        [tf.strings.split(["a b"]), tf.strings.bytes_split("ab")],
    ]


@observed
def case_numbers(tf):
    x = [0.1, -1234.5, 1e-7, np.inf]
    return [
        [tf.as_string(x), tf.as_string(x, 2, True), tf.as_string(x, shortest=True)],
        [tf.as_string(x[:3], 1, width=8, fill="0"), tf.as_string([7, -12], width=4)],
        [tf.as_string([True, False]), tf.as_string(np.complex64(1 + 2j)), tf.as_string(2**40)],
        tf.string_to_number([" 1.5", "-2e3 ", "inf", "0x1F", "1e60", ".5"]),
        tf.string_to_number([["-7", " 9000000000"]], tf.int64),
    ]


@observed
def case_hashes(tf):
    return [
        tf.string_to_hash_bucket_fast(LENGTHS, 2**62),
        tf.string_to_hash_bucket(LENGTHS, 2**62),
        tf.string_to_hash_bucket_strong(LENGTHS, 2**62, [98765, -132]),
        tf.string_to_hash_bucket_fast("a", 10),
        [tf.fingerprint(x) for x in (["a", "b"], [["a", "b"]], [[1, 2], [3, 4]], [1.5])],
    ]


@observed
def case_regexes(tf):
    texts = ["It's 12 wörds, ¡[ok]!\n", "baaac", ""]
    rules = [
        (r"(\w+) (\d)", r"\2-\1\\\0"),
        ("[[:punct:]]", ""),
        (r"\p{P}|\PL", "_"),
        (r"[^\pL\s]", "."),
        ("a*", "-"),
        (r"!$|c$", "E"),
        (r"(?i)WÖ|\x{a1}|\Q[ok\E", "?"),
        (r"[\W\d[]", ""),
        (r"\b", "|"),
    ]
    return [
        [tf.regex_replace(texts, pattern, rewrite) for pattern, rewrite in rules],
        tf.regex_replace(texts, tf.constant("a"), "o", replace_global=False),
        tf.strings.regex_full_match(texts, "b.*"),
        tf.strings.regex_full_match(texts, tf.constant("b?a+")),
    ]


@observed
def case_unicode(tf):
    s, broken = tf.strings, b"a\xff\xc3\xb6\x01"
    word = tf.placeholder_with_default("wör", shape=())
    return [
        s.unicode_transcode(["wö", broken], "UTF-8", "UTF-16-BE"),
        s.unicode_transcode(broken, "UTF-8", "UTF-8", "replace", 63, True),
        s.unicode_transcode(broken, "ISO-8859-1", "UTF-8"),
        [s.unicode_decode(broken, "UTF-8", "ignore"), s.unicode_split(word, "UTF-8")],
        s.unicode_decode_with_offsets(broken, "UTF-8"),
        s.unicode_split_with_offsets(word, "UTF-8"),
        s.unicode_encode([[97, 246], [0x1F600, 0xD800]], "UTF-8"),
    ]


@observed
def case_binary(tf):
    data = b"\x01\x00\x02\x00"
    values = [np.float32([[1, 2]]), np.array([b"a", b""], object), np.int64(3), np.array([True])]
    return [
        [tf.decode_raw(data, tf.int16, False), tf.decode_raw([[data], [data]], tf.uint8)],
        [tf.decode_raw("", tf.float32), tf.decode_raw(data, tf.bool)],
        tf.raw_ops.DecodePaddedRaw(input_bytes=[b"a", data], fixed_length=2, out_type=tf.uint8),
        tf.decode_compressed([zlib.compress(data)], "ZLIB"),
        tf.decode_compressed(gzip.compress(data), "GZIP"),
        [tf.serialize_tensor(value) for value in values],
        [tf.parse_tensor(tf.serialize_tensor(value), value.dtype) for value in values],
    ]


@observed
def case_csv(tf):
    rows = ['1,"a,""b""", 2.5', ",,NA", '"3",c,']
    return [
        tf.decode_csv(rows, [[np.int64(-1)], ["none"], [0.5]], na_value="NA"),
        tf.decode_csv('7\t"x', [0, ""], "\t", use_quote_delim=False),
        tf.decode_csv([["1,2,3,4"]], [[0], tf.constant([], tf.float64)], select_cols=[0, 2]),
    ]


def case_files(tf):
    with tf.Session() as session:
        session.run([tf.write_file("deep/er/" + name, name) for name in ("b.txt", "a.txt", "c")])
        return observe(tf, [tf.matching_files("deep/*/*.txt"), tf.read_file("deep/er/c")])


def feature(tf, values):
    if values is None:
        return tf.train.Feature()
    field = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return tf.train.Feature(**{field: {"value": values}})


def example(tf, **lists):
    features = {key: feature(tf, values) for key, values in lists.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def sequence(tf, context, **steps):
    lists = {
        key: tf.train.FeatureList(feature=[feature(tf, v) for v in rows])
        for key, rows in steps.items()
    }
    return tf.train.SequenceExample(
        context={"feature": {"id": feature(tf, context)}}, feature_lists={"feature_list": lists}
    ).SerializeToString()


@observed
def case_examples(tf):
    records = [
        example(tf, a=[1, 2], b=[b"x", b"y", b"z"], c=[0.5] * 4, at=[3, 1], weight=[1.0, 2.0]),
        example(tf, a=None, c=[1.5, 2.5]),
    ]
    features = {
        "a": tf.FixedLenFeature([2, 1], tf.int64, [7, 8]),
        "b": tf.VarLenFeature(tf.string),
        "c": tf.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
        "d": tf.FixedLenFeature((), tf.string, ""),
        "e": tf.SparseFeature("at", "weight", tf.float32, 5),
        "f": tf.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    }
    text = '{"features": {"feature": {"a": {"int64List": {"value": [1, 2]}}}}}'
    return [
        tf.parse_example(records, features),
        tf.parse_example(tf.constant([], tf.string), features),
        [tf.parse_single_example(record, features) for record in records],
        tf.parse_single_example(tf.decode_json_example(text), {"a": features["a"]}),
    ]


@observed
def case_long_features(tf):
    wide = [(-3) ** power for power in range(40)] + [0, 127, 128, -(2**63)]
    record = example(tf, small=list(range(40)), wide=wide, real=[n / 4 for n in range(40)])
    features = {
        "small": tf.FixedLenFeature(40, tf.int64),
        "wide": tf.FixedLenFeature([44], tf.int64),
        "real": tf.FixedLenFeature([40], tf.float32),
    }
    return tf.parse_example([record, record], features)


@observed
def case_sequence_examples(tf):
    records = [
        sequence(tf, [1], pairs=[[1, 2], [3, 4]], words=[[b"a"], [b"b", b"c"]]),
        sequence(tf, [2], pairs=[[5, 6]], names=[[b"n"]]),
    ]
    context = {"id": tf.FixedLenFeature([], tf.int64, -1), "tags": tf.VarLenFeature(tf.string)}
    steps = {
        "pairs": tf.FixedLenSequenceFeature([2], tf.int64),
        "names": tf.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "words": tf.VarLenFeature(tf.string),
    }
    return [
        [tf.parse_single_sequence_example(record, context, steps) for record in records],
        tf.io.parse_sequence_example(records, context, steps),
    ]


def written(name, content):
    with open(name, "wb") as file:
        file.write(content)
    return name


@observed
def case_static_tables(tf):
    lookup, words = tf.contrib.lookup, tf.constant([["b", "zebra"], ["a", "yak"]])
    vocabulary, pairs = written("words", b"a\nb\r\nc"), written("pairs", b"a,1.5\nb,2\n")
    ids = tf.constant([2, 0, 9], tf.int64)
    plain = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 0], value_dtype=tf.int64)
    columns = tf.lookup.TextFileInitializer(pairs, tf.string, 0, tf.float32, 1, delimiter=",")
    tables = [
        tf.lookup.StaticHashTable(plain, -5),
        tf.lookup.StaticVocabularyTable(plain, 100),
        lookup.HashTable(columns, 0.0),
        lookup.index_table_from_file(vocabulary, 50),
        lookup.index_table_from_file(vocabulary, vocab_size=1, default_value=7),
        lookup.index_table_from_tensor(mapping=["b"], num_oov_buckets=9),
        lookup.IdTableWithHashBuckets(None, 1000, lookup.StrongHashSpec((1, 2))),
    ]
    return [
        [[table.lookup(words), table.size()] for table in tables],
        tables[3].lookup(tf.string_split(["c x", "a"])),
        lookup.index_table_from_tensor([5, 2], 40, dtype=tf.int32).lookup(tf.constant([2, 3])),
        lookup.index_to_string_table_from_file(vocabulary).lookup(ids),
        lookup.index_to_string(ids, ["x", "y", "z"], "?"),
        lookup.string_to_index(words, ["yak"]),
        tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
    ]


def case_mutable_tables_are_saved(tf):
    lookup, keys = tf.contrib.lookup, tf.constant(["a", "b", "c"])
    pairs = tf.constant([[1, 2], [3, 4], [5, 6]], tf.int64)
    with tf.name_scope("outer"):
        tables = [
            (lookup.MutableHashTable(tf.string, tf.int64, -1), keys, pairs[:, 0]),
            (lookup.MutableHashTable(tf.string, tf.int64, [0, 0], "rows"), keys, pairs),
            (
                tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, 0, [0, 0], [-1, -1], 8),
                pairs,
                pairs[:, 1],
            ),
        ]
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run([table.insert(some, values) for table, some, values in tables])
        session.run([table.remove(some[1:2]) for table, some, _ in tables])
        path = saver.save(session, "./tables", write_meta_graph=False)
    with tf.Session() as session:
        saver.restore(session, path)
        return [
            session.run([[table.lookup(some), table.size()] for table, some, _ in tables]),
            sorted(session.run(tables[0][0].export()[0])),
            [name for name, _ in tf.train.list_variables(path)],
        ]


def case_first_generation_table_ops(tf):
    ops = tf.raw_ops
    table = ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
    fill = ops.InitializeTable(table_handle=table, keys=["a"], values=np.int64([4]))
    found = ops.LookupTableFind(table_handle=table, keys=["a", "b"], default_value=np.int64(-1))
    with tf.Session() as session:
        before = raised(found.eval)
        fill.run()
        return (
            before,
            raised(fill.run),
            session.run([found, ops.LookupTableSize(table_handle=table)]),
        )


def case_bad_input(tf):
    lookup, record = tf.contrib.lookup, example(tf, a=[1, 2, 3])

    def parsed(spec, key="a"):
        return lambda: tf.parse_single_example(record, {key: spec})

    def from_file(content, **options):
        return lambda: lookup.index_table_from_file(written("bad", content), **options).size()

    steps = {"x": tf.FixedLenSequenceFeature([], tf.int64)}
    builders = {
        "position": lambda: tf.substr("ab", 3, 1),
        "base64": lambda: tf.decode_base64("a+b/"),
        "precision": lambda: tf.as_string(1, precision=2),
        "fraction": lambda: tf.string_to_number("1.5", tf.int32),
        "overflow": lambda: tf.string_to_number("3000000000", tf.int32),
        "underscore": lambda: tf.string_to_number("1_0"),
        "pattern": lambda: tf.regex_replace("a", "(", ""),
        "scalar split": lambda: tf.string_split("a b"),
        "join shapes": lambda: tf.string_join([["a"], ["b", "c"]]),
        "strict": lambda: tf.strings.unicode_decode(b"\xff", "UTF-8", "strict"),
        "raw size": lambda: tf.decode_raw("abc", tf.int16),
        "raw lengths": lambda: tf.decode_raw(["a", "bc"], tf.uint8),
        "tensor dtype": lambda: tf.parse_tensor(tf.serialize_tensor(1), tf.float32),
        "compression": lambda: tf.decode_compressed("abc", "GZIP"),
        "quote": lambda: tf.decode_csv('a"b', [[""]]),
        "open quote": lambda: tf.decode_csv('"ab', [[""]]),
        "empty row": lambda: tf.decode_csv("", [[""]]),
        "columns": lambda: tf.decode_csv("a,b", [[""], [""]], select_cols=[1, 0]),
        "garbage": lambda: tf.parse_example(["\x0a\x05a"], {"a": tf.VarLenFeature(tf.int64)}),
        "missing": parsed(tf.FixedLenFeature([], tf.int64), "b"),
        "dtype": parsed(tf.VarLenFeature(tf.float32)),
        "int32": parsed(tf.FixedLenFeature([3], tf.int32)),
        "stride": parsed(tf.FixedLenSequenceFeature([2], tf.int64, True)),
        "allow_missing": parsed(tf.FixedLenSequenceFeature([], tf.int64)),
        "unknown size": parsed(tf.FixedLenFeature([None], tf.int64)),
        "no list": lambda: tf.parse_single_sequence_example(sequence(tf, [1]), None, steps),
        "no file": lambda: lookup.index_table_from_file("absent").size(),
        "repeated word": from_file(b"a\nb\na\n"),
        "blank line": from_file(b"a\n\nb\n"),
        "short file": from_file(b"a\n", vocab_size=2),
        "no column": from_file(b"a\n", key_column_index=1),
        "key dtype": lambda: lookup.index_table_from_tensor(["a"]).lookup(tf.constant(1)),
    }
    return failures(tf, builders)
