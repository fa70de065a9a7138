"""What jflow adds to decoding: a limit on size, checks for damage, and messages."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import jflow as tf
from jflow.formats import jpeg, png

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)


def saved(kind):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, kind)
    return file.getvalue()


def patched(data, start, replacement):
    return data[:start] + replacement + data[start + len(replacement) :]


def claiming_to_be_huge(kind):
    data, side = saved(kind), 30_000
    if kind == "JPEG":
        return patched(data, data.index(b"\xff\xc0") + 5, struct.pack(">HH", side, side))
    if kind == "GIF":
        return patched(data, 6, struct.pack("<HH", side, side))
    if kind == "BMP":
        return patched(data, 18, struct.pack("<II", side, side))
    data = patched(data, 16, struct.pack(">II", side, side))
    return patched(data, 29, struct.pack(">I", zlib.crc32(data[12:29])))


@pytest.fixture
def decode():
    contents = tf.placeholder(tf.string, [])
    image = tf.image.decode_png(contents)
    with tf.Session() as session:
        yield lambda data: session.run(image, {contents: data})


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_huge_image_is_refused_from_its_header(decode, kind):
    with pytest.raises(tf.errors.InvalidArgumentError, match="the limit is 536,870,912"):
        decode(claiming_to_be_huge(kind))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_file_cut_anywhere_is_an_invalid_argument(decode, kind):
    data = saved(kind)
    for length in range(0, len(data) - 8, 5):
        with pytest.raises(tf.errors.InvalidArgumentError, match="DecodePng"):
            decode(data[:length])
    assert decode(data).shape == PIXELS.shape


def test_a_changed_byte_in_a_png_fails_its_checksum(decode):
    data = saved("PNG")
    with pytest.raises(tf.errors.InvalidArgumentError, match="IDAT chunk fails its checksum"):
        decode(patched(data, 90, bytes([data[90] ^ 1])))


def test_a_name_in_place_of_contents_says_to_read_the_file(decode):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tf\.read_file"):
        decode(b"cat.png")


def test_pillow_reads_what_encode_png_writes():
    with tf.Session() as session:
        data = session.run(tf.image.encode_png(PIXELS))
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), PIXELS)


def png_of_filtered(rows, width, bits, kind):
    header = struct.pack(">IIBBBBB", width, len(rows), bits, kind, 0, 0, 0)
    return png.SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    )


@pytest.mark.parametrize("levels", [4, 256])
def test_each_png_filter_is_undone_as_pillow_undoes_it(decode, levels):
    rows = np.random.default_rng(0).integers(0, levels, (40, 1 + 90), np.uint8)
    rows[:, 0] = [4, 3, 4, 2, 4, 1, 4, 0] * 5
    for layout in (30, 8, 2), (90, 8, 0), (15, 16, 2):
        data = png_of_filtered(rows, *layout)
        np.testing.assert_array_equal(decode(data).squeeze(), Image.open(io.BytesIO(data)))
    rows[7, 0] = 5
    for data in png_of_filtered(rows, 30, 8, 2), png_of_filtered(rows[:2], 99, 8, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode this PNG"):
            decode(data)


def noisy_jpeg(mode="RGB", **options):
    file, noise = io.BytesIO(), np.random.default_rng(0).integers(0, 256, (13, 21, len(mode)), "u1")
    Image.frombytes(mode, (21, 13), noise).save(file, "JPEG", **options)
    return file.getvalue()


def with_luma_factors(data, factors):
    return patched(data, data.index(b"\xff\xc0") + 11, factors)


JPEGS = {
    "4:2:0": noisy_jpeg(),
    "4:2:2": noisy_jpeg(subsampling="4:2:2"),
    "4:4:0": with_luma_factors(noisy_jpeg(subsampling="4:2:2"), b"\x12"),
    "progressive": noisy_jpeg(progressive=True),
    "inks": noisy_jpeg("CMYK"),
}


@pytest.mark.parametrize("data", JPEGS.values(), ids=JPEGS)
def test_a_jpeg_has_the_same_pixels_without_simplejpeg(data, loop_tier, monkeypatch):
    pytest.importorskip("simplejpeg")
    decoded = [tf.image.decode_jpeg(data, n, ratio) for n in (1, 3) for ratio in (1, 2, 8)]
    decoded += [tf.image.decode_and_crop_jpeg(data, window) for window in ([1, 2, 5, 9], [2] * 4)]
    if data is JPEGS["4:2:0"]:
        rough = {"fancy_upscaling": False, "dct_method": "INTEGER_ACCURATE"}
        decoded.append(tf.image.decode_jpeg(data, **rough))
    expected = tf.Session().run(decoded)
    monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    np.testing.assert_equal(tf.Session().run(decoded), expected)


def test_options_that_no_library_has_are_refused(monkeypatch):
    monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    data, method = JPEGS["4:2:2"], "INTEGER_ACCURATE"
    rough = tf.image.decode_jpeg(data, 3, 1, False, dct_method=method)
    for image in rough, tf.image.decode_and_crop_jpeg(data, [0, 16, 4, 4], dct_method=method):
        with pytest.raises(tf.errors.UnimplementedError, match="simplejpeg"):
            tf.Session().run(image)


def test_a_flaw_in_a_jpeg_does_not_hide_a_failure_after_it(decode):
    data = JPEGS["progressive"]
    scan = data.rindex(b"\xff\xda")
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode this JPEG"):
        decode(data[:scan] + b"stray" * 4 + patched(data[scan:], 5, b"\x09"))
