"""Puts one C function in front of the variants of a kernel that naiad.tools.compile wrote.

Variants that differ only in their hints are one algorithm, and a call runs the most specialised
one whose hints hold. Algorithms are numbered in the order of the headers.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from naiad.runtime.cache import digest
from naiad.tools import commands
from naiad.tools.c_code import spelling
from naiad.tools.c_code.building import build_library
from naiad.tools.c_code.platforms import Platform, platform_of
from naiad.tools.c_code.variants import Variant, read_variant
from naiad.tools.plugins import ToolError


def _strength(variant: Variant) -> tuple[int, ...]:
    """Knowing a value is worth more than knowing a divisor."""
    hints = [each.hint for each in variant.parameters if each.hint]
    return len(hints), hints.count(1), sum(hints)


class _Dispatcher:
    """The functions of one kernel."""

    def __init__(self, platform: Platform, name: str, variants: Sequence[Variant]) -> None:
        self.platform, self.name, self.variants = platform, name, variants
        types = dict.fromkeys(", ".join(p.type for p in each.parameters) for each in variants)
        if len(types) > 1:
            raise ToolError(
                f"the variants of {name} take ({') and ('.join(types)}); "
                "give those with other types another --out-name"
            )
        self.parameters = [
            replace(same[0], written=any(each.written for each in same))
            for same in zip(*(each.parameters for each in variants), strict=True)
        ]
        self.algorithms: dict[str, list[Variant]] = {each.algorithm: [] for each in variants}
        for variant in sorted(variants, key=_strength, reverse=True):
            self.algorithms[variant.algorithm].append(variant)

    def _prototypes(self, named: bool) -> list[str]:
        platform, name = self.platform, self.name
        return [
            platform.prototype(name, self.parameters, "int algo_id", named=named),
            platform.prototype(f"{name}_default", self.parameters, named=named),
            f"int {name}_get_num_algos(void)",
            f"{platform.status} load_{name}(void)",
            f"{platform.status} unload_{name}(void)",
        ]

    def declarations(self) -> list[str]:
        known = enumerate(self.algorithms)
        comments = [f"// algo_id {number}: {spelling.string(text)}" for number, text in known]
        return [*comments, *(f"{prototype};" for prototype in self._prototypes(named=True))]

    def definitions(self) -> list[str]:
        platform, lines = self.platform, []
        for each in self.variants:
            lines.append(f"{platform.prototype(each.symbol, each.parameters, named=False)};")
            lines += [f"{platform.status} {do}_{each.symbol}(void);" for do in ("load", "unload")]
        numbered = (f"arg{position}" for position in range(len(self.parameters)))
        passed = ", ".join([platform.context_name, *numbered])
        bodies = [
            self._choice(passed),
            [f"return {self.name}({passed}, 0);"],
            [f"return {len(self.algorithms)};"],
            self._for_each("load"),
            self._for_each("unload"),
        ]
        for prototype, body in zip(self._prototypes(named=False), bodies, strict=True):
            lines += ["", f"{prototype} {{", *(f"  {line}" for line in body), "}"]
        return [*lines, ""]

    def _choice(self, passed: str) -> list[str]:
        lines, refuse = [], self.platform.refusal
        for number, variants in enumerate(self.algorithms.values()):
            lines.append(f"if (algo_id == {number}) {{")
            for each in variants:
                test = f"if ({each.condition()}) " if each.condition() else ""
                lines.append(f"  {test}return {each.symbol}({passed});")
            if variants[-1].condition():
                needs = f"no variant fits; the most general needs that {variants[-1].promises()}"
                lines.append(f"  return {refuse(self.name, needs)};")
            lines.append("}")
        last = len(self.algorithms) - 1
        return [*lines, f"return {refuse(self.name, f'algo_id must be from 0 to {last}')};"]

    def _for_each(self, action: str) -> list[str]:
        status, success = self.platform.status, self.platform.success
        calls = [f"if (status == {success}) status = {action}_{v.symbol}();" for v in self.variants]
        return [f"{status} status = {success};", *calls, "return status;"]


def _build(platform: Platform, source: Path, headers: Sequence[Path]) -> Path:
    needs = platform.dependencies()
    name = source.stem
    with tempfile.TemporaryDirectory(prefix="naiad-") as folder:
        whole = Path(folder, f"{name}.c")
        sources = [*(header.with_suffix(".c") for header in headers), source]
        whole.write_bytes(b"\n".join(path.read_bytes() for path in sources))
        inputs = [path for h in headers if (path := h.with_suffix(".code.o")).exists()]
        inputs += [needs.archive] if needs.archive else []
        directories = list(dict.fromkeys(str(path.parent.resolve()) for path in inputs))
        libraries = [*(f":{path.name}" for path in inputs), *needs.libraries]
        built = build_library(name, str(whole), folder, directories, needs.include_dirs, libraries)
        # A rename leaves the old library intact for the programs that have it loaded.
        library = source.with_name(f"lib{name}.so")
        return Path(shutil.copy(built, f"{library}.{os.getpid()}")).replace(library)


def link(
    headers: Sequence[str | Path], out: str | Path, prefix: str = "", shared: bool = False
) -> list[Path]:
    """Write `out`.h, `out`.c and, if `shared`, a library of everything. Gives the files."""
    header, source = Path(out).with_suffix(".h"), Path(out).with_suffix(".c")
    # A second run of `link *.h` meets the first one's output.
    paths = [Path(path) for path in headers if Path(path).resolve() != header.resolve()]
    found = {(variant := read_variant(path)).symbol: (path, variant) for path in paths}
    variants = [variant for _, variant in found.values()]
    backends = dict.fromkeys(each.backend for each in variants)
    if len(backends) != 1:
        raise ToolError(
            f"link needs headers for one backend, got {' and '.join(backends) or 'none'}"
        )
    platform = platform_of(variants[0].backend)
    version = platform.version()
    if stale := [str(path) for path, each in found.values() if each.version != version]:
        raise ToolError(f"another build of naiad wrote {', '.join(stale)}; compile again")

    declarations, definitions = [], []
    for name in dict.fromkeys(each.name for each in variants):
        function = spelling.require_identifier(prefix + name, "the prefix and a kernel's name")
        dispatcher = _Dispatcher(platform, function, [v for v in variants if v.name == name])
        declarations += dispatcher.declarations()
        definitions += dispatcher.definitions()
    guard = f"NAIAD_LINKED_{digest(declarations)[:8]}_H"
    text = "// Generated by naiad.tools.link.\n"
    text += spelling.header(guard, platform.preamble(), declarations)
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(text, encoding="utf-8")
    source.write_text("\n".join([text, *definitions]), encoding="utf-8")
    if not shared:
        return [header, source]
    return [header, source, _build(platform, source, [path for path, _ in found.values()])]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("naiad.tools.link", description=__doc__)
    add = parser.add_argument
    add("headers", nargs="+", help="those that naiad.tools.compile wrote")
    add("--out", "-o", default="kernels", help="writes OUT.h and OUT.c (default: kernels)")
    add("--prefix", default="", help="goes before each kernel's name")
    add("--shared", action="store_true", help="also build libOUT.so, which holds every variant")
    given = vars(parser.parse_args(arguments))
    return commands.exit_status(parser, lambda: print(*link(**given), sep="\n"))


if __name__ == "__main__":
    sys.exit(main())
