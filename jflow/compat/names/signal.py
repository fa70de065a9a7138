"""Fourier transforms, spectrograms and audio."""

_SIGNAL = "tf.signal tf.contrib.signal"
_SPECTRAL = "tf.signal tf.spectral tf.python.ops.spectral_ops"
_AUDIO_OPS = "tf.contrib.framework.python.ops.audio_ops tf.python.ops.gen_audio_ops"
_MODULES = """
    dct_ops fft_ops mel_ops mfcc_ops reconstruction_ops shape_ops signal spectral_ops window_ops
"""

NAMES = {
    "ops.signal.fft": {
        f"tf {_SPECTRAL}": "fft fft2d fft3d ifft ifft2d ifft3d",
        _SPECTRAL: "irfft irfft2d irfft3d rfft rfft2d rfft3d",
        "tf.signal": "fftshift ifftshift",
        "tf": """
            batch_fft=fft batch_fft2d=fft2d batch_fft3d=fft3d batch_ifft=ifft batch_ifft2d=ifft2d
            batch_ifft3d=ifft3d
        """,
    },
    "ops.signal.cosines": {_SPECTRAL: "dct idct"},
    "ops.signal.framing": {
        _SIGNAL: """
            frame hamming_window hann_window inverse_stft inverse_stft_window_fn overlap_and_add
            stft
        """,
    },
    "ops.signal.mel": {_SIGNAL: "linear_to_mel_weight_matrix mfccs_from_log_mel_spectrograms"},
    "ops.signal.speech": {_AUDIO_OPS: "audio_spectrogram mfcc"},
    "ops.signal.wav": {f"tf.audio {_AUDIO_OPS}": "decode_wav encode_wav"},
}

ALIASES = {f"tf.python.ops.signal.{module}": "tf.signal" for module in _MODULES.split()}
ALIASES["tf.contrib.signal.python.ops.window_ops"] = "tf.contrib.signal"
