"""Where lines and CSV records end, and tables that are not laid out as the program says."""

import gzip

import pytest
from draining import drain

import jflow as tf

X = tf.data.experimental


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "file").write_bytes(content)
        return str(path)

    return save


def elements(dataset):
    return drain(tf.Session(), dataset.make_one_shot_iterator().get_next())


def reader_lines(path):
    queue, session = tf.FIFOQueue(1, tf.string, [[]]), tf.Session()
    session.run(queue.enqueue(path))
    session.run(queue.close())
    return drain(session, tf.TextLineReader().read(queue)[1])


def vocabulary(path):
    table, session = tf.contrib.lookup.index_to_string_table_from_file(path), tf.Session()
    session.run(table.initializer)
    return session.run(table.lookup(tf.range(table.size()))).tolist()


def table(path, **options):
    (batch,) = elements(X.make_csv_dataset(path, 9, num_epochs=1, shuffle=False, **options))
    return {name: column.tolist() for name, column in batch.items()}


LONG = b"w" * ((1 << 16) - 1)
# TensorFlow's lines for a dataset, for a reader or a vocabulary, and for a CsvDataset.
ENDS = {
    "stray returns": (b"a\rb\nc\r\r\nd\r", b"ab c d", b"a\rb c\r d", b"a b c - d"),
    "a return starts a line": (b"a\r\rb\n\rc", b"ab c", b"a\r\rb \rc", b"a - b - c"),
    "a return ends the file": (b"a\n\r", b"a", b"a", b"a -"),
    "a long first line": (b"a\r" + LONG + b"\nb", b"a%s b", b"a\r%s b", b"a %s b"),
    "CRLF across two reads": (LONG + b"\r\nb", b"%s b", b"%s b", b"%s b"),
    "Latin-1": (b"\xe9\x85\x0c\0\n\xc3", *[b"\xe9\x85\x0c\0 \xc3"] * 3),
    "quotes": (
        b'"x\r\ny"\r\n"p\rq"\rz\n',
        b'"x y" "pq"z',
        b'"x y" "p\rq"\rz',
        b"x\r\ny p\rq z",
    ),
}


@pytest.mark.parametrize("row", ENDS.values(), ids=ENDS)
def test_lines_end_where_tensorflow_ends_them(saved, row):
    path = saved(row[0])
    dropped, kept, records = (text.replace(b"%s", LONG).split(b" ") for text in row[1:])
    assert elements(tf.data.TextLineDataset(path)) == dropped
    assert reader_lines(path) == vocabulary(path) == kept
    assert elements(X.CsvDataset(path, ["-"])) == [(record,) for record in records]


def test_returns_alone_end_records_but_not_lines(saved):
    path = saved(b"a,b\r1,x\r")
    assert table(path) == {"a": [1], "b": [b"x"]}
    with pytest.warns(UserWarning, match="carriage returns"):
        assert elements(tf.data.TextLineDataset(path)) == [b"a,b1,x"]


def test_compressed_utf_16_is_read_and_damaged_utf_16_is_named(saved):
    content = "é\r\n€\r\n".encode("utf-16")
    lines = tf.data.TextLineDataset(saved(gzip.compress(content)), "GZIP")
    assert elements(lines) == ["é".encode(), "€".encode()]
    with pytest.raises(tf.errors.InvalidArgumentError, match="UTF-16"):
        elements(tf.data.TextLineDataset(saved(content[:-1])))


@pytest.mark.parametrize("quotes", [True, False])
def test_decode_csv_passes_over_a_return_only_before_a_field(quotes):
    def decode(record):
        return tf.Session().run(tf.decode_csv(record, ["", ""], use_quote_delim=quotes))

    assert decode(b"a,\rb") == [b"a", b"b"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="line break"):
        decode(b"a\r,b")


def test_blank_lines_are_records_only_in_a_file_of_one_column(saved):
    path = saved(b"\na,b\n\n1,x\r\n \r\n2,y\n\n")
    assert table(path) == {"a": [1, 2], "b": [b"x", b"y"]}
    assert elements(X.CsvDataset(path, [0], header=True, select_cols=[0])) == [(1,), (2,)]
    assert elements(X.CsvDataset(saved(b"1\n\n2\n"), [9], use_quote_delim=False))[1] == (9,)


MISREAD = {
    "semicolons": (b"a;b\n1;x\n", {}, "field_delim=';'"),
    "decimal commas": (b"a;b\n1,5;x\n", {}, "field_delim=';'"),
    "quoted names": (b'"a";"b"\n1;"x"\n', {}, "field_delim=';'"),
    "tabs": (b"a\tb\n1\tx\n", {"column_defaults": [0, ""]}, r"field_delim='\\t'"),
    "commas": (b"a,b\n1,x\n", {"field_delim": "\t", "label_name": "a"}, "field_delim=','"),
    "names given": (b"1;x\n", {"column_names": "ab", "header": False}, "field_delim=';'"),
    "tabs and a short row": (b"a\tb\tc\n1\tx\n2\ty\tz\n", {}, r"field_delim='\\t'"),
    "semicolons and a note": (b"a;b\nx;1\ny;2\nSource: sales\n", {}, "field_delim=';'"),
    "semicolons and a title": (b"Sales\na;b\nx;1\ny;2\n", {}, "field_delim=';'.* title"),
    "a Latin-1 header": (b"\xe9,b\n1,x\n", {}, "not UTF-8"),
    "title": (b"Sales\n\na,b\n1,x\n", {"select_columns": ["a"]}, "'Sales'.* title"),
    "padded title": (b"Sales,\n,\na,b\n1,x\n", {}, "'Sales'.* title"),
    "title, names given": (b"Sales\na,b\n1,x\n", {"column_names": "ab"}, "'Sales'.* title"),
}


@pytest.mark.parametrize("content, options, message", MISREAD.values(), ids=MISREAD)
def test_make_csv_dataset_names_the_cause(saved, content, options, message):
    with pytest.raises(ValueError, match=message):
        table(saved(content), **options)


TABLES = {
    "semicolons in values": (b"a\nx;y\n", {}, {"a": [b"x;y"]}),
    "a semicolon in the name": (b"a;b\nx\n", {}, {"a;b": [b"x"]}),
    "quoted": (b'"a;b"\n"x;y"\n', {}, {"a;b": [b"x;y"]}),
    "declared": (b"a;b\nx;y\n", {"column_defaults": [""]}, {"a;b": [b"x;y"]}),
    "an unnamed index": (b",a\n0,x\n", {}, {"": [0], "a": [b"x"]}),
    "an unnamed second column": (b"a,\n1,x\n", {}, {"a": [1], "": [b"x"]}),
    "pairs in values": (b"a\n1;2\n3;4\n", {}, {"a": [b"1;2", b"3;4"]}),
    "a comment for a header": (b"# x\n1,2\n", {"column_names": "ab"}, {"a": [1], "b": [2]}),
}


@pytest.mark.parametrize("content, options, expected", TABLES.values(), ids=TABLES)
def test_make_csv_dataset_reads_what_only_looks_misread(saved, content, options, expected):
    assert table(saved(content), **options) == expected
