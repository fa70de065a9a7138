"""Planning, installing, and saying what was changed."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jflow.cli.installing import releases, requests, stand_ins
from jflow.cli.installing.plan import Plan, installed_version, is_followed, own_versions
from jflow.cli.installing.wheels import InstallError, Pip
from jflow.platform import versions
from jflow_2019 import loading, origins


def install(arguments: argparse.Namespace) -> int:
    if real := stand_ins.real_ones():
        print(
            f"jflow pip: this environment has {', '.join(real)}, which jflow will not replace. "
            "Make a new virtual environment, or use `jflow run` here, which needs no installing.",
            file=sys.stderr,
        )
        return 1
    try:
        with tempfile.TemporaryDirectory() as folder:
            plan = _plan(arguments, Path(folder))
            _install(plan)
    except InstallError as error:
        print(f"jflow pip: {error}", file=sys.stderr)
        return 1
    importlib.invalidate_caches()
    _precompile(plan)
    print(*_changes(plan), "`import tensorflow` now gives jflow in this environment.", sep="\n")
    return 0


def _plan(arguments: argparse.Namespace, folder: Path) -> Plan:
    wanted = requests.from_arguments(arguments.packages, arguments.editable)
    options = list(arguments.options or ())
    for paths, is_constraint in (arguments.requirement, False), (arguments.constraint, True):
        for path in paths:
            listed, more = requests.from_file(path, is_constraint)
            wanted, options = wanted + listed, options + more
    print("Finding releases that install on this Python...", file=sys.stderr)
    found = Plan(Pip(options, folder), own_versions(), arguments.upgrade)
    found.follow(wanted)
    found.follow(requests.from_arguments(["tensorflow", *stand_ins.COMPANIONS], []))
    return found


def _install(plan: Plan) -> None:
    names = (name for name in plan.asked if name in stand_ins.NAMES)
    old = [str(stand_ins.write_wheel(name, plan.pip.folder)) for name in names]
    editable, current = [], {}
    for request, wheel in plan.wheels.items():
        if request.is_editable:
            editable.append(str(request.source))
        elif is_followed(request, wheel):
            old.append(str(wheel.path))
        else:
            current[f"{wheel.name}[{','.join(plan.extras_for(request))}]"] = wheel.version
    print(f"Installing {len(plan.wheels)} packages...", file=sys.stderr)
    plan.pip.install("--no-deps", *old)
    for source in editable:
        plan.pip.install_editable(source)
    if current:
        _install_current(plan, current)
        _put_back_preferred(plan)


def _put_back_preferred(plan: Plan) -> None:
    """Undo pip's upgrades to another interface, as of networkx for scikit-image's sake."""
    importlib.invalidate_caches()
    preferred = (wheel for wheel in plan.wheels.values() if wheel.name in releases.PREFERRED)
    if moved := [str(x.path) for x in preferred if installed_version(x.name) != x.version]:
        plan.pip.install("--no-deps", *moved)


def _install_current(plan: Plan, chosen: dict[str, str]) -> None:
    """Let pip find what these need, short of replacing jflow's dependencies or its stand-ins."""
    bounds = [f"{name}=={version}" for name, version in plan.kept.items()]
    bounds += [f"{name}=={versions.VERSION}" for name in stand_ins.NAMES]
    bounds += [f"{name}{span}" for name, span in releases.WORKING.items()]
    unmoved = plan.constraints.keys() - {*plan.asked, *plan.kept, *releases.WORKING, ""}
    bounds += [str(plan.constraints[name].requirement) for name in unmoved]
    (path := plan.pip.folder / "bounds.txt").write_text("\n".join(bounds))
    options = [f"--find-links={wheel.path.parent}" for wheel in plan.wheels.values()]
    options.append(f"--constraint={path}")
    try:
        plan.pip.install(*options, *map("==".join, chosen.items()))
    except InstallError:  # Those releases do not go together.
        plan.pip.install(*options, *chosen)


def _precompile(plan: Plan) -> None:
    """Rewrite the old packages now, since pip's bytecode does not serve them."""
    for wheel in plan.wheels.values():
        for distribution in (
            importlib.metadata.distributions(name=wheel.name) if wheel.is_old else ()
        ):
            for file in distribution.files or ():
                if file.suffix == ".py" and ".." not in file.parts:
                    path = str(file.locate())
                    loading.RewritingLoader(origins.module_at(path), path).precompile()


def _changes(plan: Plan) -> Iterator[str]:
    """Compare what is installed now with what was asked for."""

    for name, request in sorted(plan.asked.items()):
        wanted, version = request.requirement, installed_version(name)
        if wanted is None or request.source:
            continue
        if name in stand_ins.NAMES:
            outcome = "jflow stands in for it" if wanted.specifier else None
        elif reason := releases.why_needless(name):
            outcome = f"left out: {reason}"
        elif name != wanted.name.lower() and wanted.name.lower() in releases.RENAMED:
            outcome = f"installed {name} {version}"
        elif version and not wanted.specifier.contains(version, prereleases=True):
            outcome = f"{'kept at' if name in plan.kept else 'moved to'} {version}"
            outcome += ", which jflow uses" * (name in plan.kept)
        else:
            outcome = None
        if outcome:
            yield f"{wanted} ({request.place}): {outcome}"
