"""Fourier transforms, spectrograms and audio."""
