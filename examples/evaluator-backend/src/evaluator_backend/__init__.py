"""A whole backend: a compiler with one stage, and a driver that launches in Python."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from naiad import ir
from naiad.backends import (
    BaseBackend,
    DriverBase,
    GPUTarget,
    LoadedKernel,
    Options,
    Plugin,
    Stage,
    source_digest,
)
from naiad.backends.python import PythonEntry, as_numpy
from naiad.ir import evaluator


def _pack(function: ir.Function, metadata: dict[str, Any]) -> bytes:
    metadata["op_counts"] = Counter(op.mnemonic for op in function.body.walk())
    return zlib.compress(ir.print_function(function, locations=True).encode())


class Compiler(BaseBackend):
    binary_ext = "packed"
    ignored_options = frozenset({"num_warps", "num_stages"})

    def hash(self) -> str:
        return source_digest(__name__)

    def add_stages(self, stages: dict[str, Stage], options: Options) -> None:
        stages["packed"] = _pack


class Driver(DriverBase):
    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("evaluator", "numpy", 1)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return {"multiprocessor_count": 1, "max_shared_mem": 0}

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        function = ir.parse_function(zlib.decompress(binary).decode())

        def launch(
            raw: list[tuple[int, int, int]], grid: tuple[int, ...], device: int, stream: int | None
        ) -> None:
            pairs = zip(function.body.arguments, raw, strict=True)
            arguments = [as_numpy(parameter.element, *words) for parameter, words in pairs]
            evaluator.run(function, grid, arguments, strict_loads=metadata["enable_asan"])

        return PythonEntry(launch)


plugin = Plugin(interface_version=1, compiler=Compiler, driver=Driver)
