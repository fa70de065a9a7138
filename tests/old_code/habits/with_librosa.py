"""librosa 0.6."""

import librosa
import numpy as np
from habit import show
from scipy.io import wavfile

wave = np.sin(np.arange(400) ** 1.5 / 50).astype("f4")
show("mel", lambda: librosa.filters.mel(8000, 16, 2)[0] * 1000)
show("stft", lambda: abs(librosa.stft(wave, 16, 8))[:3, 0].round(2))
show(
    "spectrogram", lambda: librosa.feature.melspectrogram(wave, 8000, n_fft=16, n_mels=2)[:, 0] * 10
)
show("mfcc", lambda: librosa.feature.mfcc(wave, 8000, n_mfcc=2, n_fft=64, n_mels=4).round(1))
show("rmse", lambda: librosa.feature.rmse(wave, frame_length=400))
show("trim", lambda: librosa.effects.trim(wave, 20)[1])
show("write", lambda: [librosa.output.write_wav("a.wav", wave, 8000), wavfile.read("a.wav")[1][5]])
show("resample", lambda: [len(librosa.resample(wave, 2, 1))])
