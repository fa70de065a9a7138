"""Choosing a release of each package, before anything is installed.

An old package's own requirements may be as impossible as the project's, so each is followed here
under the same rules. The first request for a package wins, as it did for the pip of 2019. What a
current package requires is left to pip.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import importlib.metadata
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from jflow.cli.installing import releases, stand_ins
from jflow.cli.installing.requests import Request
from jflow.cli.installing.wheels import InstallError, Pip, Wheel, needed

_DOWNLOADS = 4


def own_versions(name: str = "jflow", found: dict[str, str] | None = None) -> dict[str, str]:
    """Give the installed version of jflow and of everything that it depends on."""
    found = {} if found is None else found
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        distribution = importlib.metadata.distribution(name)
        found[name] = distribution.version
        for wanted in needed(distribution.requires or ()):
            if (key := canonicalize_name(wanted.name)) not in found:
                own_versions(key, found)
    return found


def installed_version(name: str) -> str | None:
    return next((each.version for each in importlib.metadata.distributions(name=name)), None)


@dataclasses.dataclass
class Plan:
    pip: Pip
    kept: dict[str, str]
    """The versions that must stay."""
    upgrades: bool = False
    asked: dict[str, Request] = dataclasses.field(default_factory=dict)
    """The request that won, by the package that answers it."""
    wheels: dict[Request, Wheel] = dataclasses.field(default_factory=dict)
    constraints: dict[str, Request] = dataclasses.field(default_factory=dict)
    extras: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    """The extras that any request has asked for."""

    def follow(self, requests: Sequence[Request]) -> None:
        self.constraints |= {name_of(each): each for each in requests if each.is_constraint}
        pending = [each for each in requests if not each.is_constraint]
        firsts: dict[str, Request] = {}
        for each in pending:  # The user's own requests for a package all count.
            _bounded(firsts.setdefault(name_of(each), each), each)
        with concurrent.futures.ThreadPoolExecutor(_DOWNLOADS) as pool:
            while pending:
                fresh = [_bounded(each, self.constraints.get(name_of(each))) for each in pending]
                wider = {name_of(each) for each in fresh if self._adds_extras(each)}
                fresh = [each for each in fresh if self._claim(each)]
                found = dict(zip(fresh, pool.map(self._find, fresh)))
                self.wheels |= found
                self.asked |= {wheel.name: each for each, wheel in found.items()}
                found |= {each: wheel for each, wheel in self.wheels.items() if wheel.name in wider}
                pending = [inner for pair in found.items() for inner in self._requests_of(*pair)]

    def _adds_extras(self, request: Request) -> bool:
        known = self.extras.setdefault(name_of(request) or str(request.source), set())
        new = set(_extras_of(request)) - known
        known |= new
        return bool(new)

    def extras_for(self, request: Request) -> list[str]:
        return sorted(self.extras[name_of(request) or str(request.source)])

    def _requests_of(self, request: Request, wheel: Wheel) -> list[Request]:
        if not is_followed(request, wheel):
            return []
        wanted = needed(wheel.requires, self.extras_for(request))
        return [Request(each, f"{wheel.name} {wheel.version}", each.url) for each in wanted]

    def _claim(self, request: Request) -> bool:
        """Record a request, and say whether it needs a wheel."""
        name = name_of(request)
        if name in self.asked:
            return False
        if name:
            self.asked[name] = request
        if name in stand_ins.NAMES or name in self.kept or releases.why_needless(name):
            return False
        if request.source or not request.requirement or self.extras_for(request):
            return True
        if self.upgrades and request.place not in self._packages():
            return True
        version = installed_version(name)
        wanted = request.requirement.specifier & releases.WORKING.get(name, "")
        return version is None or not wanted.contains(version, prereleases=True)

    def _packages(self) -> set[str]:
        return {f"{wheel.name} {wheel.version}" for wheel in self.wheels.values()}

    def _find(self, request: Request) -> Wheel:
        try:
            if request.source or not request.requirement:
                return self.pip.wheel(str(request.source), may_build=True)
            return self._release(name_of(request), request.requirement.specifier)
        except InstallError as error:
            wanted = request.source or request.requirement
            raise InstallError(
                f"pip cannot get {wanted}, which {request.place} asks for. Nothing was installed. "
                f"Remove or replace that requirement. pip said:\n{error}"
            ) from None

    def _release(self, name: str, pin: SpecifierSet) -> Wheel:
        working, preferred = (
            table.get(name, "") for table in (releases.WORKING, releases.PREFERRED)
        )
        moved = SpecifierSet() & working & preferred
        # Each lower bound is a version that the request would be content with.
        lowest = [each.version.removesuffix(".*") for each in pin if each.operator[0] in "=>~"]
        if any(each.operator == "==" for each in pin) and not _admits(working, lowest):
            pin = SpecifierSet()
        if name in releases.NEAREST and any(each.operator == "==" for each in pin):
            failing, nearest = releases.NEAREST[name]
            pin = nearest if _admits(failing, lowest) else pin
        pinned = pin & working & (preferred if _admits(preferred, lowest) else "")
        if preferred:
            # These are all Python, and some have wheels only of much older releases.
            with contextlib.suppress(InstallError):
                return self.pip.wheel(f"{name}{pinned}", may_build=True, takes_newest=True)
        return self._first_of(f"{name}{pinned}", f"{name}{moved}")

    def _first_of(self, pinned: str, moved: str) -> Wheel:
        if pinned != moved:
            with contextlib.suppress(InstallError):
                return self.pip.wheel(pinned, may_build=False)
            # Old C code takes minutes to fail to compile. Python code with no wheel is worth a try.
            with contextlib.suppress(InstallError):
                if (newest := self.pip.wheel(moved, may_build=False)).is_compiled:
                    return newest
            with contextlib.suppress(InstallError):
                return self.pip.wheel(pinned, may_build=True)
        return self.pip.wheel(moved, may_build=True)


def _admits(span: SpecifierSet | str, versions: Sequence[str]) -> bool:
    return all((SpecifierSet() & span).contains(each, prereleases=True) for each in versions)


def name_of(request: Request) -> str:
    name = canonicalize_name(request.requirement.name) if request.requirement else ""
    return releases.RENAMED.get(name, name)


def _bounded(request: Request, constraint: Request | None) -> Request:
    if request.requirement and constraint and constraint.requirement:
        request.requirement.specifier &= constraint.requirement.specifier
    return request


def is_followed(request: Request, wheel: Wheel) -> bool:
    return wheel.is_old or bool(request.source)


def _extras_of(request: Request) -> Iterable[str]:
    if request.requirement:
        return sorted(request.requirement.extras)
    return filter(None, str(request.source).partition("[")[2].rstrip("]").split(","))
