"""The bundle says what its members say, and the members agree with each other."""

import ast
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUNDLE = SETTINGS["project"]
MEMBERS = {
    path.parent.name: tomllib.loads(path.read_text())["project"]
    for path in sorted(ROOT.glob("packages/*/pyproject.toml"))
}
each_member = pytest.mark.parametrize("name", MEMBERS)


def requirements(project):
    return {Requirement(text) for text in project["dependencies"]}


def entry_points(project):
    groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    return {(group, *entry) for group, entries in groups.items() for entry in entries.items()}


def test_the_bundle_holds_every_package():
    sources = sorted(f"packages/{folder.name}/src" for folder in (ROOT / "packages").iterdir())
    wheel = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]
    for key in "only-include", "sources", "dev-mode-dirs":
        assert sorted(wheel[key]) == sources
    assert set(sources) <= set(SETTINGS["tool"]["mypy"]["mypy_path"])


def test_the_bundle_has_the_entry_points_of_its_members():
    assert entry_points(BUNDLE) == set().union(*map(entry_points, MEMBERS.values()))


def test_the_bundle_offers_the_outside_dependencies_of_its_members():
    def outside(project):
        extras = project.get("optional-dependencies", {}).values()
        every = requirements(project).union(*(map(Requirement, extra) for extra in extras))
        return {requirement for requirement in every if requirement.name not in MEMBERS}

    assert outside(BUNDLE) == set().union(*map(outside, MEMBERS.values()))


def test_the_bundle_requires_what_the_cpu_needs():
    needed = {r for name in closure("naiad-cpu") for r in requirements(MEMBERS[name])}
    assert requirements(BUNDLE) == {r for r in needed if r.name not in MEMBERS}


@each_member
def test_ranges_are_bounded_and_admit_the_current_versions(name):
    assert MEMBERS[name]["requires-python"] == BUNDLE["requires-python"]
    for requirement in requirements(MEMBERS[name]):
        if requirement.name in MEMBERS:
            assert MEMBERS[requirement.name]["version"] in requirement.specifier
            assert {part.operator for part in requirement.specifier} == {">=", "<"}


@each_member
def test_a_member_has_its_documents_and_type_markers(name):
    folder = ROOT / "packages" / name
    assert MEMBERS[name]["name"] == name
    assert name in (folder / "README.md").read_text()
    assert MEMBERS[name]["version"] in (folder / "CHANGELOG.md").read_text()
    top = folder / "src" / "naiad"
    owned = [top] if (top / "__init__.py").exists() else top.glob("[a-z]*")
    assert [package for package in owned if not (package / "py.typed").exists()] == []


def closure(name):
    needed = {r.name for r in requirements(MEMBERS[name]) if r.name in MEMBERS}
    return {name}.union(*map(closure, needed))


@each_member
def test_what_a_member_imports_at_the_top_of_a_module_is_installed_with_it(name):
    declared = {canonicalize_name(r.name) for m in closure(name) for r in requirements(MEMBERS[m])}
    imported = set()
    for path in (ROOT / "packages" / name / "src").rglob("*.py"):
        for statement in ast.parse(path.read_bytes()).body:
            if isinstance(statement, ast.Import):
                imported.update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom) and not statement.level:
                imported.add(statement.module)
    outside = {module.partition(".")[0] for module in imported} - {
        "naiad",
        *sys.stdlib_module_names,
    }
    assert set(map(canonicalize_name, outside)) <= declared
