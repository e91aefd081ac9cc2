"""The import hook that answers for `triton` and everything below it.

It never executes a module under Triton's name. It imports naiad's module and files that object in
`sys.modules` under both names, so there is one copy of every class, knob and cache.

Every Python process under `naiad run` imports this module, so it imports little.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

import naiad

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.metadata import Distribution, DistributionFinder

#: The release whose interface naiad presents. Libraries choose their code paths by it.
TRITON_VERSION = "3.7.1"

#: Holds the modules that exist only under the alias, laid out as Triton has them.
_PRIVATE_FOLDER = os.path.join(os.path.dirname(__file__), "private")

_RENAMED = {"triton.runtime._allocation": "naiad.runtime.allocation"}


def activate() -> None:
    """Put the hook ahead of all others, so that an installed Triton is never found."""
    imported = sys.modules.get("triton")
    if imported is not None and imported is not naiad:
        raise RuntimeError(
            f"Triton is already imported ({imported!r}), and naiad cannot replace it now. "
            "Call naiad.compat.install() before that import, or start the program with `naiad run`."
        )
    if _Alias not in sys.meta_path:
        sys.meta_path.insert(0, _Alias)


def _real_name(name: str) -> str:
    return _RENAMED.get(name) or "naiad" + name.removeprefix("triton")


class _Alias:
    """Both the finder and the loader."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "triton":
            return None
        real = find_spec(_real_name(name))
        if real is None:
            return None
        spec = ModuleSpec(name, cls, origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Let Python make a placeholder: it would overwrite the `__spec__` of the real module."""

    @staticmethod
    def exec_module(placeholder: ModuleType) -> None:
        name = placeholder.__name__
        real = _real_name(name)
        sys.modules[name] = import_module(real)
        if name == "triton":
            naiad.__version__ = TRITON_VERSION
            if _PRIVATE_FOLDER not in naiad.__path__:
                naiad.__path__.append(_PRIVATE_FOLDER)
                naiad._SUBMODULES.update(("_C", "_utils"))
        # Importing a submodule binds it in its parent. That would undo a package's own choice of
        # what the name means (`runtime.driver`, `runtime.jit`), so mark these as imported too.
        for loaded, module in sys.modules.copy().items():
            if loaded.startswith(real + "."):
                sys.modules.setdefault(name + loaded.removeprefix(real), module)
        # If the language was loaded first, it has just been marked and will never pass through here.
        if name in ("triton", "triton.language") and "triton.language" in sys.modules:
            from naiad.compat.language_names import adopt_language_names

            adopt_language_names()

    @staticmethod
    def find_distributions(context: DistributionFinder.Context) -> Iterator[Distribution]:
        # An installer searches folder by folder, and must see only what is really there.
        if context.path is sys.path and (context.name or "triton").lower() == "triton":
            from naiad.compat.metadata import TritonDistribution

            yield TritonDistribution(TRITON_VERSION)
