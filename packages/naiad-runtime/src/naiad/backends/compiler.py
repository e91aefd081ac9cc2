"""The half of the backend interface that turns IR into a binary."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar

from naiad import knobs

#: Takes the previous stage's result and the metadata, to which it may add JSON values.
#: Gives text, bytes or an IR function.
Stage = Callable[[Any, dict[str, Any]], Any]

#: Takes the stored stages and the metadata, and gives text that is made only when asked for.
View = Callable[[Mapping[str, Any], Mapping[str, Any]], str]

#: Tuning options of one vendor, which portable kernels pass whatever the target.
VENDOR_OPTIONS = frozenset(
    {
        "enable_reflect_ftz",
        "kpack",
        "matrix_instr_nonkdim",
        "ptx_options",
        "ptx_version",
        "schedule_hint",
        "waves_per_eu",
    }
)


@dataclass(frozen=True)
class GPUTarget:
    """What to compile for: ("cpu", "znver3", 1), ("cuda", 80, 32) or ("hip", "gfx942", 64)."""

    backend: str
    arch: int | str
    warp_size: int


class OptionError(ValueError, AssertionError):
    """An option has a bad value. Triton asserts it, and callers catch that."""


@dataclass(frozen=True)
class Options:
    """The keywords that a launch or `compile` accepts. A backend may subclass it to add more."""

    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    #: Pairs of a library's name and the path of its bitcode.
    extern_libs: tuple[tuple[str, str], ...] = ()
    #: Whether `device_assert` is compiled in.
    debug: bool = False
    #: Whether, under `debug`, signed overflow fails an assertion.
    sanitize_overflow: bool = True
    default_dot_input_precision: str = "ieee"
    #: Whether offsets are recomputed in 64 bits. A launch sets it for very large arguments.
    wide_offsets: bool = False
    #: Whether a load out of bounds is an error.
    enable_asan: bool = False
    disable_line_info: bool = False
    instrumentation_mode: str = ""
    #: A file that replaces the stage that its extension names.
    ir_override: str | None = None

    def __post_init__(self) -> None:
        warps = self.num_warps
        if not isinstance(warps, int) or warps < 1 or warps & (warps - 1):
            raise OptionError(f"num_warps must be a power of 2, got {warps!r}")


def options_from_knobs() -> dict[str, Any]:
    """The options whose defaults the knobs have changed."""
    chosen = {
        "debug": knobs.runtime.debug,
        "default_dot_input_precision": knobs.language.fp32_default,
        "enable_asan": knobs.compilation.enable_asan,
        "disable_line_info": knobs.compilation.disable_line_info,
        "instrumentation_mode": knobs.compilation.instrumentation_mode,
    }
    options: dict[str, Any] = {name: value for name, value in chosen.items() if value}
    if not knobs.language.default_fp_fusion:
        options["enable_fp_fusion"] = False
    return options


class BaseBackend(ABC):
    """Compiles for one target.

    Finding a kernel in the cache makes an instance and calls `hash` and `parse_options`, so import
    the code generator inside `add_stages` and `add_views`.
    """

    #: The last stage, whose bytes the driver loads.
    binary_ext: ClassVar[str]
    options_class: ClassVar[type[Options]] = Options
    #: Options that never change the code, and so cause no recompile.
    ignored_options: ClassVar[frozenset[str]] = frozenset()
    #: A launch notes which integers and addresses this power of two divides. 1 notes nothing.
    divisibility: ClassVar[int] = 1
    #: Whether `compile` takes pointer arguments to overlap unless it is told otherwise.
    assumes_overlap: ClassVar[bool] = True
    #: Whether a launch notes which tensors are small enough for 32-bit byte offsets.
    notes_pointer_range: ClassVar[bool] = False
    #: Stages that are views too, and run only to be dumped or replaced. The next does without them.
    optional_stages: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @classmethod
    def retarget(cls, target: GPUTarget, arch: str) -> GPUTarget:
        """The target that TRITON_OVERRIDE_ARCH=`arch` asks for."""
        return dataclasses.replace(target, arch=arch)

    @abstractmethod
    def hash(self) -> str:
        """Whatever decides the code besides the target and options: sources, features, tools."""

    @abstractmethod
    def add_stages(self, stages: dict[str, Stage], options: Any) -> None:
        """Append the stages from the optimised IR, which is `stages["ttir"]`, to the binary."""

    def add_views(self, views: dict[str, View]) -> None:
        """Name the entries of `CompiledKernel.asm` that are made on demand."""

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        """Fill in the defaults. None stands for the default, and unknown names are left out."""
        given = options_from_knobs()
        debug = bool(given.get("debug") or options.get("debug"))
        for member in dataclasses.fields(self.options_class):
            if options.get(member.name) is not None:
                given[member.name] = options[member.name]
        libraries = dict(given.get("extern_libs", ())).items()
        given["extern_libs"] = tuple((name, os.fspath(path)) for name, path in libraries)
        given["debug"] = debug
        return self.options_class(**given)

    def parse_attr(self, code: str) -> list[list[Any]]:
        """The attributes for `ASTSource` that PyTorch's code for an argument stands for."""
        attributes: list[list[Any]] = [["tt.divisibility", 16]] if "D" in code else []
        return attributes + [["tt.pointer_range", 32]] * ("S" in code and self.notes_pointer_range)

    # PyTorch calls these three on its way to `ASTSource.make_ir`, which needs nothing from them.

    def load_dialects(self, context: object) -> None:
        """Ops are declared by importing them, so there is nothing to load."""

    def get_codegen_implementation(self, options: Options) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}

    def significant_options(self, options: Options) -> dict[str, Any]:
        """The options that tell one binary from another."""
        return {
            name: value for name, value in vars(options).items() if name not in self.ignored_options
        }


@cache
def source_digest(*packages: str) -> str:
    """A digest of the Python sources of packages or modules, which it reads without importing them."""
    digest = hashlib.sha256()
    for package in packages:
        spec = find_spec(package)
        if spec is None:
            raise ModuleNotFoundError(f"there is no package {package}", name=package)
        if not spec.submodule_search_locations:
            with open(str(spec.origin), "rb") as source:
                digest.update(source.read())
        for root in spec.submodule_search_locations or ():
            for folder, subfolders, names in os.walk(root):
                subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
                for name in sorted(names):
                    if name.endswith(".py"):
                        with open(os.path.join(folder, name), "rb") as source:
                            digest.update(name.encode() + b"\0" + source.read())
    return digest.hexdigest()
