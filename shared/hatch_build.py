"""The hatch hook that puts compiled extensions into a wheel, or beside the sources if editable.

A package reaches this folder through its link `shared`, which its sdist holds as a copy.
"""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ExtensionHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Hatch loads this file by its path, so its neighbour is not importable.
        extensions = runpy.run_path(str(Path(__file__).with_name("extensions.py")))
        self._workspace = tempfile.TemporaryDirectory(prefix="naiad-build-")
        build_data.update(pure_python=False, infer_tag=True)
        for extension in extensions["find_extensions"](Path(self.root)):
            if version == "editable":
                extensions["build_in_place"](extension)
            else:
                built = extensions["build"](extension, Path(self._workspace.name))
                build_data["force_include"] |= {str(file): place for file, place in built.items()}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._workspace.cleanup()
