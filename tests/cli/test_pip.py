"""`jflow pip install`, from a folder of wheels that the tests make."""

import os
import re
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import jflow
from jflow.cli.installing import install, plan, requests, stand_ins
from jflow.cli.installing.wheels import InstallError, Pip, Wheel, needed
from jflow.cli.main import main


class Index:
    """Plays pip. A release is a wheel of Python, a compiled wheel, source, or broken source."""

    RELEASES = {
        "keras": {"2.2.0": "python", "2.2.4": "python", "2.3.1": "python", "3.0": "python"},
        "networkx": {"1.11": "python", "2.3": "source", "2.5": "python", "3.0": "python"},
        "pandas": {"1.5.3": "compiled", "2.3.3": "compiled", "3.0": "compiled"},
        "scikit-learn": {"1.7": "compiled"},
        "regex": {"2017.4": "source", "2025.1": "compiled"},
        "tensorflow-probability": {"0.5": "python", "0.8": "python", "0.25": "python"},
        "gast": {"0.2": "python"},
        "fire": {"0.1": "source", "0.2": "broken", "0.7": "python"},
    }
    REQUIRES = {"gast": ("regex[tables]",), "regex": ("pandas; extra == 'tables'",)}

    def wheel(self, wanted, may_build, takes_newest=False):
        wanted, kinds = Requirement(wanted), ["python", "compiled", *["source"] * may_build]
        releases = reversed(self.RELEASES.get(wanted.name, {}).items())
        for version, kind in sorted(releases, key=lambda x: x[1] == "source" and not takes_newest):
            if version in wanted.specifier and kind in kinds:
                path = Path("x-linux.whl" if kind == "compiled" else "x-any.whl")
                return Wheel(path, wanted.name, version, self.REQUIRES.get(wanted.name, ()), True)
        raise InstallError("No matching distribution")


CHOICES = {
    "Keras": "2.3.1",
    "keras==2.2.0": "2.2.4",
    "keras==2.2.4": "2.2.4",
    "keras>=2.0,<4": "2.3.1",
    "networkx": "2.3",
    "networkx>=1.11": "2.3",
    "networkx==1.11": "1.11",
    "networkx>=2.5": "3.0",
    "networkx==2.5": "2.5",
    "pandas==1.5.3": "2.3.3",
    "pandas<1": "2.3.3",
    "sklearn==0.0": "1.7",
    "regex==2017.4": "2025.1",
    "tensorflow_probability==0.5": "0.8",
    "fire==0.1": "0.1",
    "fire==0.2": "0.7",
    "tensorflow>=1.12,<2": None,
    "numpy==1.16": None,
    "enum34": None,
}


@pytest.mark.parametrize("wanted, version", CHOICES.items())
def test_the_release_that_a_request_gets(wanted, version, monkeypatch):
    monkeypatch.setattr(plan, "installed_version", lambda name: None)
    found = plan.Plan(Index(), {"numpy": "2.3"})
    found.follow(requests.from_arguments([wanted], []))
    assert [wheel.version for wheel in found.wheels.values()] == [version] * bool(version)


@pytest.mark.parametrize("upgrades", [False, True])
def test_an_installed_release_that_serves_is_replaced_only_on_request(upgrades, monkeypatch):
    monkeypatch.setattr(plan, "installed_version", lambda name: "0.1")
    found = plan.Plan(Index(), {}, upgrades)
    found.follow(requests.from_arguments(["fire"], []))
    assert [wheel.version for wheel in found.wheels.values()] == ["0.7"] * upgrades


def test_every_request_for_a_package_counts(monkeypatch):
    monkeypatch.setattr(plan, "installed_version", lambda name: None)
    found = plan.Plan(Index(), {})
    found.follow(requests.from_arguments(["fire>=0.1", "gast", "fire<0.2", "regex"], []))
    versions = {wheel.name: wheel.version for wheel in found.wheels.values()}
    assert versions == {"fire": "0.1", "gast": "0.2", "regex": "2025.1", "pandas": "2.3.3"}


def test_folders_of_wheels_are_relative_to_their_file(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "r.txt").write_text("-f ${FOLDER}\n--no-index")
    monkeypatch.setenv("FOLDER", "wheels")
    options = requests.from_file(str(tmp_path / "r.txt"))[1]
    assert options == [f"--find-links={tmp_path / 'wheels'}", "--no-index"]


def test_a_package_that_is_nowhere_is_named_with_its_line(tmp_path):
    (tmp_path / "r.txt").write_text("# A comment.\nnowhere==1\n")
    with pytest.raises(InstallError, match=r"nowhere==1, which .*r.txt:2 asks for. Nothing was"):
        plan.Plan(Index(), {}).follow(requests.from_file(str(tmp_path / "r.txt"))[0])


def test_old_metadata_with_bounds_that_are_now_refused_keeps_its_names():
    requires = ["six (>=1.0.*)", 'a>=1.x; extra == "tests"', 'b; python_version < "3"']
    assert [each.name for each in needed(requires, ["tests"])] == ["six", "a"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("numpy=1.16.4=py37_0", "r.txt:1: .* It looks like conda's"),
        ("six==1 --hash=sha256:ab", "r.txt:1: --hash cannot be checked"),
        ("-r missing.txt", "missing.txt"),
        ("-r r.txt", "r.txt"),
    ],
)
def test_a_bad_file_is_refused(text, message, tmp_path, capsys):
    (tmp_path / "r.txt").write_text(text)
    assert main(["pip", "install", "-r", str(tmp_path / "r.txt")]) == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_real_tensorflow_is_left_alone(tmp_path, monkeypatch, capsys):
    (info := tmp_path / "tensorflow_gpu-2.4.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tensorflow-gpu\nVersion: 2.4.0\nSummary: Real.\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["pip", "install", "tensorflow==1.15"]) == 1
    assert "has tensorflow-gpu 2.4.0, which jflow will not replace" in capsys.readouterr().err


def test_packages_may_come_between_options(monkeypatch):
    monkeypatch.setattr(install, "install", lambda found: (found.packages, found.options))
    line = "pip install -U a -e . b --no-cache-dir -q c"
    assert main(line.split()) == (["a", "b", "c"], ["--no-cache-dir"])
    with pytest.raises(SystemExit):
        main(["pip", "install", "a", "--target", "there"])


def write_wheel(folder, name, version, *fields):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *fields]
        wheel.writestr(f"{info}/METADATA", "\n".join(lines))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", f"{name}.py,,\n")
        wheel.writestr(
            f"{name}.py", f"version = {version!r}" + " # numpy" * (name in ("old", "new"))
        )


BACKEND = """
import shutil, numpy, Cython.Compiler.Options as options
assert options.get_directive_defaults() == {"language_level": 2}
def build_wheel(folder, *more, **options):
    return shutil.copy("built-1-py3-none-any.whl", folder).rpartition("/")[2]
"""


def test_a_build_may_import_numpy_and_cython_without_declaring_them(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in "setuptools", "wheel", "cython":
        write_wheel(tmp_path, name, "70")
    with zipfile.ZipFile(tmp_path / "cython-70-py3-none-any.whl", "a") as wheel:
        source = "def get_directive_defaults(found={}): return found"
        wheel.writestr("Cython/Compiler/Options.py", source)
    (project := tmp_path / "project").mkdir()
    write_wheel(project, "built", "1")
    (project / "backend.py").write_text(BACKEND)
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    pip = Pip(["--no-index", "--no-cache-dir", f"--find-links={tmp_path}"], tmp_path)
    assert pip.wheel(str(project), may_build=True).name == "built"


def test_after_installing_every_python_of_the_environment_has_tensorflow(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "_outer.pth").write_text(
        f"{Path(jflow.__file__).parents[1]}\n{sysconfig.get_path('purelib')}"
    )
    for name in stand_ins.COMPANIONS:
        (info := site / f"{name.replace('-', '_')}-70.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 70\n")
    write_wheel(tmp_path, "old", "1", "Requires-Dist: tensorflow<1.13", "Requires-Dist: new==1")
    write_wheel(tmp_path, "new", "2", "Requires-Python: >=3.11", "Requires-Dist: inner")
    write_wheel(tmp_path, "inner", "3", "Requires-Dist: networkx>=3")
    write_wheel(tmp_path, "networkx", "2.3")
    write_wheel(tmp_path, "networkx", "3.0")
    text = "--no-index\n-f .\ntensorflow-gpu==1.14.0 # or the CPU's\nnumpy==1.16.4\nold\nnetworkx\n"
    (tmp_path / "requirements.txt").write_text(text, "utf-16", newline="\r\n")
    (tmp_path / "program.py").write_text(PROGRAM)

    def python(*arguments):
        settings = {"PIP_CONFIG_FILE": os.devnull, "XDG_CACHE_HOME": str(tmp_path)}
        command = [tmp_path / "venv/bin/python", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout.splitlines()

    assert python("-m", "jflow", "pip", "install", "-r", "requirements.txt")[:-1] == [
        "new==1 (old 1): moved to 2",
        f"numpy==1.16.4 (requirements.txt:4): kept at {np.__version__}, which jflow uses",
        "tensorflow<1.13 (old 1): jflow stands in for it",
        "tensorflow-gpu==1.14.0 (requirements.txt:3): jflow stands in for it",
    ]
    assert list(site.glob("__pycache__/old.*jflow.pyc")) and not list(site.glob("*/new.*jflow.pyc"))
    assert python("program.py") == ["1.15.5 1.15.5 3 (2,)", "TensorFlow 1.x selected.", "jflow"]
    assert (site / "networkx.py").read_text() == "version = '2.3'"


PROGRAM = """
from importlib.metadata import version
import inner, numpy as np
from IPython.core.interactiveshell import InteractiveShell
print(version("tensorflow"), version("tensorflow-gpu"), inner.version, np.array([[1], []]).shape)
cell = "%tensorflow_version 1.x\\nimport tensorflow as t; print(t.__name__)"
InteractiveShell.instance().run_cell(cell)
"""
