"""Fourier transforms, tf.signal and audio."""

import struct

import numpy as np
from probes import fed, row, run_error, static_shape, values_row
from support import evaluate, raised, sample, tolerance

SIGNAL, CUBE = sample(2, 11), sample(2, 3, 4, seed=1)


def parts(tf, *spectra):
    return [part(z) for z in spectra for part in (tf.real, tf.imag)]


def complex_row(function):
    return row(lambda tf, x, y: function(tf, tf.complex(x, y)), CUBE, sample(2, 3, 4, seed=2))


CASES = {
    "fft": complex_row(lambda tf, z: parts(tf, tf.fft(z), tf.fft2d(z), tf.fft3d(z))),
    "ifft": complex_row(lambda tf, z: parts(tf, tf.ifft(z), tf.ifft2d(z), tf.ifft3d(z))),
    "rfft": row(
        lambda tf, x, y: parts(
            tf, tf.signal.rfft(x), tf.signal.rfft(x, [16]), tf.spectral.rfft2d(y, [4, 5])
        ),
        SIGNAL,
        CUBE,
    ),
    "irfft": complex_row(
        lambda tf, z: [tf.signal.irfft(z), tf.signal.irfft(z, [9]), tf.signal.irfft2d(z)]
    ),
    "real_transforms_cut_and_3d": values_row(
        lambda tf, x: [
            tf.signal.rfft(x, [3]),
            tf.signal.rfft3d(x),
            tf.signal.irfft(tf.signal.rfft(x), [3]),
            tf.signal.irfft3d(tf.signal.rfft3d(x)),
            tf.signal.rfft(x[:0]),
        ],
        CUBE,
    ),
    "shifts": row(
        lambda tf, x: [tf.signal.fftshift(x), tf.signal.ifftshift(x), tf.signal.fftshift(x, 1)],
        CUBE,
    ),
    "dct": row(
        lambda tf, x: [
            [tf.signal.dct(x, kind) for kind in (1, 2, 3)],
            [tf.signal.idct(x, kind, norm="ortho") for kind in (2, 3)],
            [tf.signal.dct(x, n=n) for n in (3, 6)],
            tf.signal.mfccs_from_log_mel_spectrograms(x),
        ],
        sample(2, 5),
    ),
    "windows": values_row(
        lambda tf: [
            window(length, periodic)
            for window in (tf.signal.hann_window, tf.signal.hamming_window)
            for length in (1, 4, 5)
            for periodic in (False, True)
        ]
    ),
    "frame": row(
        lambda tf, x: [
            tf.signal.frame(x, 4, 3),
            tf.signal.frame(x, 4, 5, True, 9),
            tf.signal.frame(x, 2, 1, True, axis=0),
        ],
        SIGNAL,
    ),
    "frame_longer_than_signal": values_row(lambda tf, x: tf.signal.frame(x, 20, 3), SIGNAL),
    "overlap_and_add": row(
        lambda tf, x: [tf.signal.overlap_and_add(x, step) for step in (1, 3, 4, 5)], CUBE
    ),
    "stft": row(
        lambda tf, x: parts(
            tf, tf.contrib.signal.stft(x, 6, 2), tf.signal.stft(x[0], 4, 4, 5, None, True)
        ),
        SIGNAL,
    ),
    "inverse_stft": complex_row(
        lambda tf, z: [
            tf.signal.inverse_stft(z, 5, 2, 6, tf.signal.inverse_stft_window_fn(2)),
            tf.signal.inverse_stft(z, 8, 3, 6),
            tf.signal.inverse_stft(z, 6, 3),
        ]
    ),
    "mel_weights": values_row(
        lambda tf: [
            tf.signal.linear_to_mel_weight_matrix(3, 9),
            tf.signal.linear_to_mel_weight_matrix(
                2, tf.constant(5), 16000, 0.0, 8000.0, tf.float64
            ),
        ]
    ),
}


def case_signals_of_unknown_length(tf):
    x, length = tf.placeholder(tf.float32, [None, None]), tf.placeholder(tf.int32, [])
    spectra = tf.signal.stft(x, 6, 2, pad_end=True)
    shaped = [spectra, tf.signal.frame(x, 3, 2), tf.signal.rfft(x, [8]), tf.signal.rfft(x)]
    others = [
        tf.signal.inverse_stft(spectra, 6, 2),
        tf.signal.stft(fed(tf, SIGNAL), length, 3),
        tf.signal.dct(x),
        tf.gradients(tf.abs(spectra), x)[0],
    ]
    values = evaluate(tf, shaped + others, {x: SIGNAL, length: 5})
    return [static_shape(tensor) for tensor in shaped], values


def case_errors(tf):
    x = tf.constant(SIGNAL)
    mistakes = [
        lambda: tf.fft(x),
        lambda: tf.signal.rfft(tf.to_double(x)),
        lambda: tf.signal.rfft2d(x[0]),
        lambda: tf.signal.dct(x, 4),
        lambda: tf.signal.dct(x, axis=0),
        lambda: tf.signal.dct(x, 1, norm="ortho"),
        lambda: tf.signal.frame(x, [2], 1),
        lambda: tf.signal.overlap_and_add(x[0], 1),
        lambda: tf.signal.overlap_and_add(x, 1.5),
        lambda: tf.signal.hann_window(4, dtype=tf.int32),
        lambda: tf.signal.linear_to_mel_weight_matrix(0),
        lambda: tf.signal.linear_to_mel_weight_matrix(upper_edge_hertz=5000.0),
    ]
    too_short = run_error(tf, lambda: tf.raw_ops.RFFT(input=x, fft_length=[16]))
    return [raised(mistake) for mistake in mistakes], too_short


@tolerance(1e-4, 1e-4)
def case_spectrogram_and_mfcc(tf):
    audio = tf.placeholder(tf.float32, [None, 1])
    power = tf.raw_ops.AudioSpectrogram(
        input=audio, window_size=50, stride=30, magnitude_squared=True
    )
    results = [
        tf.raw_ops.AudioSpectrogram(input=audio[:9], window_size=5, stride=2),
        tf.raw_ops.AudioSpectrogram(input=audio[:3], window_size=5, stride=2),
        tf.raw_ops.Mfcc(spectrogram=power, sample_rate=16000),
        tf.raw_ops.Mfcc(
            spectrogram=power,
            sample_rate=8000,
            lower_frequency_limit=300,
            filterbank_channel_count=6,
            dct_coefficient_count=4,
        ),
    ]
    return [static_shape(r) for r in results], evaluate(tf, results, {audio: sample(100, 1)})


def case_wav_round_trip(tf):
    audio = np.float32([[0.5, -1.5], [1, 1.5 / 32768], [2.5 / 32768, -2.5 / 32768]])
    contents = tf.audio.encode_wav(audio, 8000)
    decoded = [list(tf.audio.decode_wav(contents, *n)) for n in [(-1, -1), (1, 2), (3, 4)]]
    return [static_shape(samples) for samples, _ in decoded], evaluate(tf, [contents, decoded])


def case_damaged_wav(tf):
    good = evaluate(tf, tf.audio.encode_wav(sample(4, 1), 8000))

    def patched(offset, layout, value):
        return good[:offset] + struct.pack(layout, value) + good[offset + struct.calcsize(layout) :]

    files = {
        "empty": b"",
        "another format": b"OggS" + good[4:],
        "cut in the header": good[:30],
        "cut before the data": good[:36],
        "cut in the data": good[:-2],
        "floats": patched(20, "<H", 3),
        "wrong frame size": patched(32, "<H", 4),
        "8 bits": patched(34, "<H", 8),
        "huge data": patched(40, "<I", 2**31 - 2),
        "wrong total": patched(4, "<I", 2**31),
        "extra chunk": good[:36] + b"LIST\2\0\0\0ab" + good[36:],
    }
    return {name: run_error(tf, lambda: tf.audio.decode_wav(data)) for name, data in files.items()}


def case_audio_that_cannot_be_encoded(tf):
    arguments = [(sample(0, 1), 8000), (sample(2, 1), 0), (sample(1, 70000), 8000)]
    return [run_error(tf, lambda: tf.audio.encode_wav(*pair)) for pair in arguments]
