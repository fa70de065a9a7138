"""Writing and loading SavedModels."""

import pytest

import jflow as tf
from jflow.formats import protos


def export_with_a_vocabulary(folder):
    (folder / "words.txt").write_text("ant\nbee\n")
    with tf.Graph().as_default(), tf.Session() as session:
        word = tf.placeholder(tf.string, [None])
        table = tf.contrib.lookup.index_table_from_file(str(folder / "words.txt"))
        number = table.lookup(word) + tf.Variable(10, dtype=tf.int64)
        session.run(tf.global_variables_initializer())
        sides = {"word": word}, {"number": number}
        tf.saved_model.simple_save(session, folder / "model", *sides, tf.tables_initializer())
    (folder / "words.txt").unlink()
    return folder / "model"


def test_assets_move_with_the_model(tmp_path):
    moved = export_with_a_vocabulary(tmp_path).rename(tmp_path / "modèle [1]")
    predict = tf.contrib.predictor.from_saved_model(moved)
    assert predict({"word": ["bee", "ant"]})["number"].tolist() == [11, 10]
    with pytest.raises(ValueError, match="unexpected keys"):
        predict({"words": []})


def test_an_asset_outside_the_model_is_refused(tmp_path):
    path = export_with_a_vocabulary(tmp_path) / "saved_model.pb"
    stored = protos.SavedModel.FromString(path.read_bytes())
    packed = stored.meta_graphs[0].collection_def["saved_model_assets"].any_list.value[0]
    packed.value += protos.AssetFileDef(filename="../../words.txt").SerializeToString()
    path.write_bytes(stored.SerializeToString())
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside"):
        tf.saved_model.load(tf.Session(), ["serve"], path.parent)


def test_several_meta_graphs_as_text_under_a_scope(tmp_path):
    builder = tf.saved_model.Builder(tmp_path)
    for tag in ("train", "serve"):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.add(tf.Variable(4, name="v"), len(tag), "y")
            if tag == "train":
                session.run(tf.global_variables_initializer())
                builder.add_meta_graph_and_variables(session, [tag])
            else:
                builder.add_meta_graph([tag, "gpu"], strip_default_attrs=True)
    builder.save(as_text=True)
    with tf.Session() as session:
        tf.saved_model.loader.load(session, ["gpu", "serve"], tmp_path, import_scope="in")
        assert session.run("in/y:0") == 9
        with pytest.raises(RuntimeError, match=r"It has \[\['train'\]"):
            tf.saved_model.loader.load(session, ["serve"], tmp_path)
    with pytest.raises(AssertionError, match="isn't empty"):
        tf.saved_model.Builder(tmp_path)


def test_own_ops_are_left_out_unless_a_signature_needs_them(tmp_path):
    x = tf.placeholder(tf.float32, ())
    _, y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), [0, x])
    (second,) = tf.gradients(tf.gradients(y, x), x)
    with tf.Session() as session:
        tf.saved_model.simple_save(session, tmp_path / "plain", {"x": x}, {"y": y})
        with pytest.raises(ValueError, match=r"needs \w*History\w* 'gradients"):
            tf.saved_model.simple_save(session, tmp_path / "own", {"x": x}, {"y": second})
    assert b"HistoryWrite\x1a" not in (tmp_path / "plain" / "saved_model.pb").read_bytes()
    assert tf.contrib.predictor.from_saved_model(tmp_path / "plain")({"x": 2}) == {"y": 16}


def test_a_damaged_or_absent_model_is_named(tmp_path):
    with pytest.raises(OSError, match="does not exist"):
        tf.saved_model.load(tf.Session(), ["serve"], tmp_path)
    path = export_with_a_vocabulary(tmp_path) / "saved_model.pb"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.pb"):
        tf.saved_model.load(tf.Session(), ["serve"], path.parent)


def test_signatures():
    text, number = tf.placeholder(tf.string), tf.placeholder(tf.float32)
    utils = tf.saved_model.signature_def_utils
    assert utils.is_valid_signature(utils.regression_signature_def(text, number))
    assert utils.is_valid_signature(utils.classification_signature_def(text, None, number))
    assert not utils.is_valid_signature(utils.build_signature_def())
    with pytest.raises(ValueError, match="string"):
        utils.regression_signature_def(number, number)
    sparse = tf.sparse_placeholder(tf.float32)
    info = tf.saved_model.utils.build_tensor_info(sparse)
    assert tf.saved_model.utils.get_tensor_from_tensor_info(info).values is sparse.values
