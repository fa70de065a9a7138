"""Which releases of a package serve a TensorFlow 1 project on today's Python.

A package that is not listed keeps its pin if that can be installed.
"""

from __future__ import annotations

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet


def _ranges(text: str) -> dict[str, SpecifierSet]:
    words = (word for line in text.splitlines() for word in line.partition("#")[0].split())
    return {wanted.name: wanted.specifier for wanted in map(Requirement, words)}


PREFERRED = _ranges("""
    keras<2.4  tensorflow-probability<0.9  tensorflow-hub<0.8  tensorflow-datasets<3.3
    tensorflow-metadata<0.23  tensorflow-gan<2.1  dm-sonnet<2  gpflow<2  tensorlayer<2
    keras-layer-normalization<0.15  keras-self-attention<0.47  deepxde<0.12
    gym<0.18  networkx<2.4  pydoe<0.4  moviepy<2  nltk<3.8.2  transformers<3  sentry-sdk<2
    overrides<4
""")
"""What a project gets unless it asks for more. Later releases have another interface."""

WORKING = _ranges("""
    # Earlier ones were compiled for NumPy 1.
    pandas>=2.2.2,<3  matplotlib>=3.8.4  scikit-learn>=1.4.2  scikit-image>=0.23.2
    opencv-python>=4.10.0.84,<5  opencv-python-headless>=4.10.0.84,<5
    opencv-contrib-python>=4.10.0.84,<5  opencv-contrib-python-headless>=4.10.0.84,<5
    numexpr>=2.10.1  bottleneck>=1.4  tables>=3.10  pyarrow>=16
    pywavelets>=1.6  statsmodels>=0.14.2  shapely>=2.0.4  gensim>=4.4  pycocotools>=2.0.8
    contourpy>=1.2.1  onnx>=1.17  spacy>=3.8  cython>=0.29.37  torch>=2.3  torchvision>=0.18

    # Earlier ones install, and then fail on Python 3.11 or beside the releases above.
    cloudpickle>=2.2  dill>=0.3.6  joblib>=1.3  future>=1  wrapt>=1.14.1  jinja2>=3.1
    requests>=2.31  urllib3>=1.26.18  python-dateutil>=2.8.2  pytz>=2020  pytest>=7.2  pluggy>=1
    attrs>=22  imageio>=2.33  seaborn>=0.13  librosa>=0.10.2  resampy>=0.4.3  sympy>=1.10
    ipython>=8.18  ipykernel>=6.25  notebook>=6.5  jupyter-client>=7.4  jupyter-core>=5.3
    traitlets>=5.9  tornado>=6.2  prompt-toolkit>=3.0.41  jedi>=0.19  parso>=0.8.4  pip>=23
    wheel>=0.40  pyparsing>=3  html5lib>=1.1  beautifulsoup4>=4.9  flask>=3  itsdangerous>=2.1

    # Earlier ones use inner names that TensorFlow 1.15 lacks.
    tensorflow-probability>=0.7

    # Later ones lack pkg_resources.
    setuptools>=65,<81
""")
"""What a project gets whatever it asks for."""

NEAREST = {"keras": (SpecifierSet(">=2.2,<2.2.3"), SpecifierSet("==2.2.4"))}
"""Releases that fail beside jflow's own dependencies, and the nearest one that works."""

RENAMED = {
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "pil": "pillow",
    "cv2": "opencv-python",
    "yaml": "pyyaml",
    "msgpack-python": "msgpack",
    "tensorflow-probability-gpu": "tensorflow-probability",
    "dm-sonnet-gpu": "dm-sonnet",
    "tensorflow-tensorboard": "tensorboard",
    "tb-nightly": "tensorboard",
}

NEEDLESS = {
    "part of Python": """
        argparse asyncio backports-functools-lru-cache backports-weakref configparser dataclasses
        enum enum34 funcsigs functools32 futures importlib ipaddress pathlib scandir subprocess32
        typing wsgiref
    """,
    "part of another installer's environment": """
        pkg-resources mkl-fft mkl-random mkl-service conda conda-package-handling python-apt
    """,
    "jflow stands in for it": "horovod",
}
"""By the reason, the packages that are left out."""


def why_needless(name: str) -> str | None:
    return next((reason for reason, names in NEEDLESS.items() if name in names.split()), None)
