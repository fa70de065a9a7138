"""How the source is arranged, beyond the order of folders that import-linter checks."""

import graphlib

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("jflow", exclude_type_checking_imports=True, cache_dir=None)


FOLDERS = "formats ops.variables serialization ir passes runtime distributed client layers train"


@pytest.mark.parametrize("folder", [*FOLDERS.split(), "estimator"])
def test_no_modules_import_each_other(imports, folder):
    """Imports inside functions count too."""
    modules = imports.find_descendants(f"jflow.{folder}") | {f"jflow.{folder}"}
    assert len(modules) > 1
    edges = {name: imports.find_modules_directly_imported_by(name) & modules for name in modules}
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))
