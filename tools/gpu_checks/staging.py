"""Installs naiad from the source tree into a temporary folder, without pip or hatchling."""

import os
import runpy
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock


def install(root: Path, scratch: Path, simulate: bool) -> dict[str, str]:
    """Give the environment variables with which a process finds that naiad, and no other."""
    settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    site = scratch / "site"
    built_before = shutil.ignore_patterns("__pycache__", "*.so")
    for source in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["sources"]:
        shutil.copytree(root / source, site, ignore=built_before, dirs_exist_ok=True)

    unused = None if simulate else "sim"
    # A rehearsal measures nothing, so its build may as well be quick.
    flags = os.environ.get("CXXFLAGS", "") + (" -O0" if simulate else "")
    with mock.patch.dict(os.environ, CXXFLAGS=flags):
        _build_extensions(root, scratch / "build", site, unused)
    _write_metadata(settings["project"], site, unused)
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, [site, root / "tools"])),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TRITON_CACHE_DIR": str(scratch / "cache"),
    }


def with_alias(environment: dict[str, str], scratch: Path) -> dict[str, str]:
    """The same variables, under which `import triton` gives naiad."""
    startup = scratch / "site" / "naiad" / "compat" / "startup"
    return environment | {"PYTHONPATH": f"{startup}{os.pathsep}{environment['PYTHONPATH']}"}


def _build_extensions(root: Path, workspace: Path, site: Path, unused: str | None) -> None:
    builder = runpy.run_path(str(root / "shared" / "extensions.py"))

    def build(extension: Any) -> None:
        if extension.package.name != f"naiad-{unused}":
            for library, place in builder["build"](extension, workspace).items():
                library.replace(site / place)

    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(build, builder["find_extensions"](root)))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"building naiad's extensions failed: {error}")


def _write_metadata(project: dict[str, Any], site: Path, unused: str | None) -> None:
    folder = site / f"{project['name']}-{project['version']}.dist-info"
    folder.mkdir()
    metadata = f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
    (folder / "METADATA").write_text(metadata, encoding="utf-8")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{k} = {v}" for k, v in points.items() if k != unused), ""]
    (folder / "entry_points.txt").write_text("\n".join(lines), encoding="utf-8")
