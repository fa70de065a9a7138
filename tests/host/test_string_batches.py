"""A string op gives for a batch what it gives for each string alone.

The recorded cases hold the second to TensorFlow. `ROUNDS=100` makes the random searches longer.
"""

import base64
import os
import random

import numpy as np
import pytest

import jflow as tf
from jflow.formats import arrow_strings, csv_records, lines
from jflow.formats.packed_strings import pack
from jflow.ops.strings import patterns
from jflow.ops.strings.numbers import read_numbers

ROUNDS = int(os.environ.get("ROUNDS", "1"))
S = tf.strings
CHARACTERS = [character.encode() for character in "aaabbA  ,.1\né漢😀"]
STRAYS = [b"\0", b"\xff", b"\x80", b"\xe2\x82", b"\xed\xa0\x80"]


def random_texts(rng, count, strays=STRAYS):
    choices = CHARACTERS * 4 + strays
    return [b"".join(rng.choices(choices, k=rng.randrange(12))) for _ in range(count)]


def rows(value):
    return value.to_list() if hasattr(value, "to_list") else value.tolist()


def together_and_alone(build, texts):
    x, session = tf.placeholder(tf.string, [None]), tf.Session()
    results = build(x)
    results = results if isinstance(results, list | tuple) else [results]

    def run(some):
        return list(zip(*map(rows, session.run(results, {x: np.array(some, object)}))))

    return run(texts), [run([text])[0] for text in texts]


def words(x):
    return S.split(x, result_type="RaggedTensor")


EDITS = {
    "split": lambda x: [
        tf.string_split(x, marks, skip, result_type="RaggedTensor")
        for marks, skip in [(", ", True), ("a", False)]
    ],
    "split v2": lambda x: [words(x), S.split(x, ",", result_type="RaggedTensor")],
    "characters": lambda x: [S.length(x, unit="UTF8_CHAR"), S.upper(x, "utf-8")],
    "substr": lambda x: [
        S.substr("ab" + x, -2, 1, unit="UTF8_CHAR"),
        S.substr(x, S.length(x) // 2, S.length(x) - 3),
    ],
    "decode": lambda x: S.unicode_decode_with_offsets(x, "UTF-8", "ignore", 63, True),
    "recode": lambda x: [S.unicode_transcode(x, "UTF-8", "UTF-16-BE"), S.unicode_split(x, "UTF-8")],
    "n-grams": lambda x: [
        S.ngrams(words(x), [1, 3], "--", "_"),
        S.ngrams(words(x), 5, " ", ("<", ">"), 1, True),
    ],
}


@pytest.mark.parametrize("strays", [STRAYS[1:], STRAYS], ids=["without zeros", "with"])
@pytest.mark.parametrize("build", EDITS.values(), ids=EDITS)
def test_edits(build, strays):
    together, alone = together_and_alone(build, random_texts(random.Random(0), 260, strays))
    assert together == alone


def test_base64(loop_tier):
    texts = random_texts(random.Random(0), 100)
    coded = [base64.urlsafe_b64encode(text).rstrip(b"=" * (n % 2)) for n, text in enumerate(texts)]
    assert tf.Session().run(tf.decode_base64(coded)).tolist() == texts
    for bad in "a", "aa=", "a===", "a+b/", "aa=a":
        with pytest.raises(tf.errors.InvalidArgumentError, match="web-safe"):
            tf.Session().run(tf.decode_base64([*coded, bad]))


ATOMS = (
    r"a b a b A é . \w \W \s [ab] [^a] []a] [[:upper:]] \pL \x{e9} ^ $ \b \A \z { (?i) (?m) (?U)"
)
REPEATS = "* + ? *? +? ?? {2} {0,2} {1,}? {0} {,2}"


def random_pattern(rng, depth):
    kind = rng.choice(["atom", "sequence", "choice", "group"] if depth else ["atom"])
    if kind in ("sequence", "choice"):
        return ("|" * (kind == "choice")).join(random_pattern(rng, depth - 1) for _ in "ab")
    if kind == "atom":
        pattern = rng.choice(ATOMS.split())
    else:
        pattern = rng.choice(["(", "(", "(?:", "(?s-i:"]) + random_pattern(rng, depth - 1) + ")"
    return pattern + rng.choice(REPEATS.split()) * (rng.random() < 0.4 and "(?" not in pattern[-4:])


def test_a_batch_matches_as_each_string_does():
    rng = random.Random(0)
    for _ in range(60 * ROUNDS):
        pattern, texts = random_pattern(rng, 3), random_texts(rng, 12)
        try:
            re2 = patterns.compiled(pattern, True)
        except tf.errors.InvalidArgumentError:
            continue
        rewrite, _ = patterns.parse_rewrite(rb"<\0|\1\\|\2>", re2.groups)
        replaced = arrow_strings.replaced(pack(texts), pattern, patterns.written(rewrite))
        assert replaced.tolist() == [re2.replace(rewrite, True, text) for text in texts], pattern
        matches = arrow_strings.full_matches(pack(texts), pattern)
        assert matches.tolist() == list(map(re2.matches, texts)), pattern


@pytest.mark.parametrize("pattern", [r"(a|b).{3}\b", r"a\Q.", "(?s).*"])
@pytest.mark.parametrize("rewrite", [r"<\1\9>", "", b"\xff\\"])
def test_large_batches_of_regexes(pattern, rewrite):
    together, alone = together_and_alone(
        lambda x: [S.regex_replace(x, pattern, rewrite), S.regex_full_match(x, pattern)],
        random_texts(random.Random(0), 200),
    )
    assert together == alone


@pytest.mark.parametrize("strays", [[], *([stray] for stray in STRAYS)])
def test_one_class_or_a_plain_text_is_replaced_as_re2_does(strays):
    texts, session = random_texts(random.Random(0), 30, strays), tf.Session()
    for pattern in r"\s+", "[,.]", "[^a]", r"\W+", "[^é]", r"[\pL]+", r"[^\351]", "a b", "é":
        expected = [patterns.compiled(pattern).replace([b"<>"], True, text) for text in texts]
        assert session.run(S.regex_replace(texts, pattern, "<>")).tolist() == expected


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int32, tf.int64])
def test_a_batch_of_numbers_has_the_bits_of_each(dtype):
    rng, count = random.Random(0), 100 * ROUNDS
    values = [rng.gauss(0, 10.0 ** rng.randint(-30, 30)) for _ in range(count)]
    usual = [form % value for value in values for form in (b"%r", b"%.3g", b"%d", b" %G")]
    odd = [bytes(rng.choices(b"0019.e-+ xX", k=rng.randrange(7))) for _ in range(4 * count)]
    ties = [
        b"%d%s" % (n, rest) for n in (2**24 + 1, -(2**24) - 3) for rest in (b"", b".000000000001")
    ]
    read = 0
    for text in [*usual, *odd, *ties, b"9" * 19, b"nan(1)", b"-inf"]:
        if (found := arrow_strings.numbers(pack([text]), dtype._numpy, False)) is not None:
            assert found.tobytes() == read_numbers([text], dtype, str).tobytes(), text
            read += 1
    assert read > count / 2


def test_a_float32_is_rounded_once():
    assert tf.Session().run(S.to_number("16777217.000000000001")) == 16777218


def test_numbers_that_are_left_to_python():
    found = tf.Session().run(S.to_number(["1.5"] * 1500 + ["0x1F", "-inf", "2 "]))
    assert found[-4:].tolist() == [1.5, 31, -np.inf, 2]
    for bad in "", "1_0", "3000000000":
        with pytest.raises(tf.errors.InvalidArgumentError, match="element 1500"):
            tf.Session().run(S.to_number(["1"] * 1500 + [bad], tf.int32))


@pytest.mark.parametrize("chosen", [None, [0, 2]])
def test_csv(chosen):
    defaults = [[7], ["x"], [0.5], tf.constant([], tf.string)]
    x, session = tf.placeholder(tf.string, [None]), tf.Session()
    columns = tf.decode_csv(
        x, [defaults[n] for n in chosen or range(4)], na_value="NA", select_cols=chosen
    )

    def last(records):
        try:
            return [column[-1] for column in session.run(columns, {x: np.array(records, object)})]
        except tf.errors.InvalidArgumentError as error:
            return error.message.replace(f"record {len(records) - 1}", "it")

    rng, good = random.Random(0), [b'-1,"a,""b""\n",2.5e3,c', b'"3",,NA,""""\r\n', b",NA,inf,\0"]
    for _ in range(40 * ROUNDS):
        record = rng.choice(good)
        at, stray = (
            rng.randrange(len(record)),
            rng.choice([b"", b'"', b",", b"\r", b"\xef\xbb\xbf"]),
        )
        record = record[:at] + stray + record[at + rng.randrange(2) :]
        assert last([*good * 45, record]) == last([record])


def test_records_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_bytes(b'\n"a",b\r\n1,"x\n\n""y"\n \n2,5" z\r3,"open\n')
    expected = [(2, b'"a",b'), (3, b'1,"x\n\n""y"'), (7, b'2,5" z'), (8, b'3,"open')]
    for size in range(3, 45):
        monkeypatch.setattr(lines, "_BLOCK_BYTES", size)
        assert [found[1:] for found in csv_records.csv_records(path, "", b",", True)] == expected
