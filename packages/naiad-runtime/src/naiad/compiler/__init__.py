"""Compiling a kernel for a target, ahead of any launch."""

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
