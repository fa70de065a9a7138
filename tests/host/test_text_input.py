"""Vocabularies, CSV rows and Examples: untidy forms that are accepted, and what errors say."""

import codecs

import pytest

import jflow as tf

SAVED_FORMS = {
    "byte order mark": codecs.BOM_UTF8 + "café\nb\n".encode(),
    "CRLF": "café\r\nb\r\n".encode(),
    "no final newline": "café\nb".encode(),
    "blank lines at the end": "café\nb\n\n\n".encode(),
    "UTF-16": "café\r\nb\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("content", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_a_vocabulary_reads_the_same_however_it_was_saved(tmp_path, content):
    path = tmp_path / "words.txt"
    path.write_bytes(content)
    table = tf.contrib.lookup.index_table_from_file(path, num_oov_buckets=1)
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        assert session.run(table.lookup(["café", "b", "other"])).tolist() == [0, 1, 2]
    column = tf.feature_column.categorical_column_with_vocabulary_file("word", path)
    assert column.vocabulary_size == 2


def test_csv_records_may_keep_their_mark_and_line_end():
    columns = tf.decode_csv([codecs.BOM_UTF8 + b"1,a\r", b'2,"b"\r\n'], [[0], [""]])
    assert [column.tolist() for column in tf.Session().run(columns)] == [[1, 2], [b"a", b"b"]]


def _examples():
    records = [tf.train.Example(), tf.train.Example()]
    records[0].features.feature["label"].int64_list.value.append(1)
    return [record.SerializeToString() for record in records]


def _vocabulary(content):
    with open("words.txt", "w") as file:
        file.write(content)
    return tf.contrib.lookup.index_table_from_file("words.txt").initializer


MESSAGES = {
    "2 fields but has 1 in record 1, '3'": lambda: tf.decode_csv(["1,2", "3"], [0, 0]),
    "'age' as int32, in field 1 of record 2": lambda: tf.decode_csv(["1,", "1,2", "3,age"], [0, 0]),
    "no value in field 0 of record 0": lambda: tf.decode_csv(",", [tf.zeros([0]), 0]),
    "'label' of record 1 of the batch is required": lambda: tf.parse_example(
        _examples(), {"label": tf.FixedLenFeature([], tf.int64)}
    ),
    "'label' of the record 'first' is int64, not float32": lambda: tf.parse_example(
        _examples(), {"label": tf.VarLenFeature(tf.float32)}, example_names=["first", "second"]
    ),
    "line 2 of words.txt is empty": lambda: _vocabulary("a\n\nb\n"),
    "b'a' twice in words.txt, with the values 0 and 2": lambda: _vocabulary("a\nb\na\n"),
    "Run tf.tables_initializer": lambda: tf.contrib.lookup.string_to_index(["a"], ["a"]),
    "invalid pattern.*\\(\\?=": lambda: tf.regex_replace("a", "a(?=b)", ""),
}


@pytest.mark.parametrize("message, build", MESSAGES.items(), ids=list(MESSAGES))
def test_errors_say_where_the_input_is_bad(monkeypatch, tmp_path, message, build):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tf.OpError, match=message):
        tf.Session().run(build())


def test_a_pattern_that_would_backtrack_for_ever_is_matched(capfd):
    line, session = "the quick brown fox jumps over the lazy dog " * 9 + "!", tf.Session()
    assert not session.run(tf.strings.regex_full_match(line, r"(\w+\s?)+"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid pattern"):
        session.run(tf.strings.regex_full_match(line, b"\xff"))
    assert capfd.readouterr().err == ""
