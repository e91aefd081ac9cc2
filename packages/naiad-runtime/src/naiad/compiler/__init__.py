"""Compiling a kernel for a target, ahead of any launch."""

from typing import TYPE_CHECKING

from naiad.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from naiad.compiler.compiled import CompiledKernel, LazyDict
    from naiad.compiler.compiler import compile, get_cache_key, make_backend, max_shared_mem
    from naiad.compiler.errors import CompilationError
    from naiad.compiler.source import ASTSource, IRSource

__all__ = [
    "ASTSource",
    "CompilationError",
    "CompiledKernel",
    "IRSource",
    "LazyDict",
    "compile",
    "get_cache_key",
    "make_backend",
    "max_shared_mem",
]

__getattr__ = lazy_names(
    __name__,
    {
        "compiled": "CompiledKernel LazyDict",
        "compiler": "compile get_cache_key make_backend max_shared_mem",
        "errors": "CompilationError",
        "source": "ASTSource IRSource",
    },
)
