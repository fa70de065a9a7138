"""The `checkpoint` file, as other machines and people write it."""

import pytest

import jflow as tf

LINE = 'model_checkpoint_path: "modèle-5"'
FORMS = {
    "escaped by protobuf": rb'model_checkpoint_path: "mod\303\250le-5"',
    "a byte order mark and CRLF": f"\ufeff{LINE}\r\n".encode(),
    "curly quotes": "model_checkpoint_path: “modèle-5”".encode(),
    "a moved directory": LINE.replace("modèle", "/no/longer/here/modèle").encode(),
    "a bucket": LINE.replace("modèle", "gs://bucket/run/modèle").encode(),
    "a Windows path": LINE.replace("modèle", r"C:\\Users\\me\\modèle").encode(),
    "a typed Windows path": LINE.replace("modèle", r"C:\temp\2019\new\modèle").encode(),
    "a relative Windows path": LINE.replace("modèle", r"..\\old\\modèle").encode(),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_the_latest_checkpoint_is_found(tmp_path, content):
    (tmp_path / "modèle-5.index").touch()
    (tmp_path / "checkpoint").write_bytes(content)
    assert tf.train.latest_checkpoint(tmp_path) == str(tmp_path / "modèle-5")


def test_an_unreadable_file_is_ignored_with_a_warning(tmp_path, caplog):
    (tmp_path / "checkpoint").write_text("version https://git-lfs")
    assert tf.train.get_checkpoint_state(tmp_path) is None
    assert str(tmp_path / "checkpoint") in caplog.text


def test_an_empty_file_is_an_error(tmp_path):
    (tmp_path / "checkpoint").touch()
    with pytest.raises(ValueError, match="names no checkpoint"):
        tf.train.latest_checkpoint(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_an_error_rather_than_a_fresh_start(tmp_path, encoding):
    (tmp_path / "checkpoint").write_text(LINE, encoding)
    with pytest.raises(ValueError, match=r"checkpoint is not UTF-8.*Save it again"):
        tf.train.latest_checkpoint(tmp_path)
