"""Compiles the packages' pybind11 extensions.

A package has at most one. Its sources are `native/**/*.cpp`, and its `pyproject.toml` names it in
the settings of the hatch hook. As a script, this rebuilds extensions in place for a developer and
compiles only what has changed:

    python shared/extensions.py [runtime cpu ...]

If the settings also name an `archive`, the same objects make a static library for programs without
Python. That has the sources in `native/standalone/`, which the extension lacks, in place of
`native/module.cpp`.

It needs pybind11 and a C++17 compiler (`CXX`, with `CXXFLAGS` and `LDFLAGS`), but not hatchling.
"""

import argparse
import hashlib
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pybind11

SHARED = Path(__file__).resolve().parent
SUFFIX: str = sysconfig.get_config_var("EXT_SUFFIX")


@dataclass(frozen=True)
class Extension:
    package: Path
    module: str
    #: Where the static library goes, if there is one.
    archive: str | None = None

    @property
    def file(self) -> str:
        """Where the library goes, relative to the folder that holds `naiad`."""
        return self.module.replace(".", "/") + SUFFIX


def find_extensions(root: Path) -> list[Extension]:
    """List the extension of the package at `root`, or those of all packages of the bundle."""
    found = []
    for project in [root / "pyproject.toml", *sorted(root.glob("packages/*/pyproject.toml"))]:
        settings = tomllib.loads(project.read_text(encoding="utf-8"))
        hooks = settings["tool"]["hatch"]["build"]["targets"]["wheel"].get("hooks", {})
        if module := hooks.get("custom", {}).get("module"):
            found.append(Extension(project.parent, module, hooks["custom"].get("archive")))
    return found


def build(extension: Extension, workspace: Path) -> dict[Path, str]:
    """Compile what is out of date in `workspace` and link. Give each library and where it goes."""
    native = extension.package / "native"
    sources = sorted(native.rglob("*.cpp"))
    if not sources:
        raise FileNotFoundError(f"{extension.module} has no sources in {native}")

    compiler = [*_words("CXX", "c++"), "-pthread"]
    flags = ["-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
    flags.append("-DNDEBUG")  # Or pybind11 checks for the GIL at each change of a reference count.
    # The simulator and the launchers depend on exactly the rounding that their source asks for.
    flags += ["-ffp-contract=off", f"-I{SHARED / 'include'}", *_words("CXXFLAGS")]
    # pybind11 counts by version: an isolated build finds it in a new folder each time.
    recipe = repr((compiler, flags, pybind11.__version__, SUFFIX))
    folder = workspace / extension.module / hashlib.sha256(recipe.encode()).hexdigest()[:12]
    flags += ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]

    def compile_one(source: Path) -> Path:
        target = folder / source.relative_to(native).with_suffix(".o")
        if _is_stale(target):
            # One write, so that the lines of two threads do not mix.
            sys.stdout.write(f"compiling {source.relative_to(extension.package.parent)}\n")
            target.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run([*compiler, *flags, "-MMD", "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = dict(zip(sources, pool.map(compile_one, sources), strict=True))

    library = folder / Path(extension.file).name
    system = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-ldl", "-lrt"]
    system += _words("LDFLAGS")
    inputs = [objects[source] for source in sources if native / "standalone" not in source.parents]
    subprocess.run([*compiler, "-shared", *inputs, *system, "-o", library], check=True)
    if not extension.archive:
        return {library: extension.file}

    archive = folder / Path(extension.archive).name
    archive.unlink(missing_ok=True)
    inputs = [objects[source] for source in sources if source != native / "module.cpp"]
    subprocess.run([*_words("AR", "ar"), "rcs", archive, *inputs], check=True)
    return {library: extension.file, archive: extension.archive}


def build_in_place(extension: Extension) -> None:
    for library, place in build(extension, extension.package / "build").items():
        # A rename leaves the old file intact for the processes that have it loaded.
        library.replace(extension.package / "src" / place)


def _words(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable, default))


def _is_stale(target: Path) -> bool:
    """Compare an object file with the inputs that the compiler listed for it, as a make rule."""
    try:
        rule = target.with_suffix(".d").read_text(encoding="utf-8").replace("\\\n", " ")
        names = re.split(r"(?<!\\)\s+", rule.partition(": ")[2].strip())
        newest = max(Path(name.replace("\\ ", " ")).stat().st_mtime_ns for name in names)
        return newest >= target.stat().st_mtime_ns
    except FileNotFoundError:
        return True


def main() -> None:
    known = {e.package.name.removeprefix("naiad-"): e for e in find_extensions(SHARED.parent)}
    parser = argparse.ArgumentParser(description="Rebuild native extensions in place.")
    parser.add_argument("packages", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    names = parser.parse_args().packages or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no extension in {', '.join(unknown)}; choose from {', '.join(known)}")
    try:
        for name in names:
            build_in_place(known[name])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # The compiler has said why.


if __name__ == "__main__":
    main()
