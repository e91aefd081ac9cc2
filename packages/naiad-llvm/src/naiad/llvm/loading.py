"""Loads object files into this process."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Mapping, Sequence

from llvmlite import binding

from naiad.llvm.errors import LLVMError
from naiad.llvm.targets import host_target, initialize

_serial_numbers = itertools.count()
_creating_linker = threading.Lock()


@functools.cache
def _linker() -> binding.LLJIT:
    initialize(host_target().triple)
    # JITLink keeps an object's sections together, which the small code model relies on.
    return binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def process_defines(symbol: str) -> bool:
    """Whether loaded code can call `symbol`, as it can the functions of libc and libm."""
    with _creating_linker:
        _linker()
    return binding.address_of_symbol(symbol) is not None


class LoadedObject:
    """Machine code in this process. It is unmapped when this object is collected.

    Undefined symbols resolve to the addresses in `imports`, and then to the process's own.
    """

    def __init__(
        self, code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        with _creating_linker:
            linker = _linker()
        try:
            self._tracker = builder.link(linker, f"naiad{next(_serial_numbers)}")
        except RuntimeError as error:
            raise LLVMError(f"cannot load the object file: {error}") from None

    def address(self, symbol: str) -> int:
        """The address of one of `exports`."""
        found: int = self._tracker[symbol]
        return found
