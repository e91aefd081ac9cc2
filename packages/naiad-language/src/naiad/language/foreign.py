"""Scalar code applied to each element: assembly, library functions and kernel functions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from naiad.ir import ops
from naiad.language import dtypes, rules
from naiad.language.constants import as_tuple, unwrap
from naiad.language.context import Builtin, current
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, emit_all, tensor


def _spread(args: Any) -> list[tensor]:
    return rules.broadcast(*map(rules.to_tensor, args)) if args else []


def _pack(pack: Any) -> int:
    count = rules.require_int(pack, "pack")
    if count < 1:
        raise RuleError(f"pack must be positive, got {count}")
    return count


@Builtin
def inline_asm_elementwise(
    asm: str, constraints: str, args: Any, dtype: Any, is_pure: bool, pack: int
) -> Any:
    """Run the target's assembly on `pack` elements at a time.

    `constraints` are in LLVM's format. With a tuple of types as `dtype`, the result is a tuple.
    """
    if not isinstance(asm, str) or not isinstance(constraints, str):
        raise RuleError("the assembly and its constraints must be texts")
    wanted = as_tuple(dtype)
    returns = tuple(dtypes.require_dtype(each).element for each in wanted)
    handles = tuple(each.handle for each in _spread(args))
    results = emit_all(
        ops.InlineAsm(asm, constraints, handles, returns, bool(is_pure), _pack(pack))
    )
    return results if isinstance(dtype, tuple) else results[0]


@Builtin
def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Any,
    arg_type_symbol_dict: Mapping[tuple[dtypes.dtype, ...], tuple[str, dtypes.dtype]],
    is_pure: bool,
) -> tensor:
    """Call a bitcode library's function on each element.

    `arg_type_symbol_dict` maps the types of the arguments to a symbol and the type that it returns.
    """
    operands = _spread(args)
    given = tuple(each.dtype for each in operands)
    if given not in arg_type_symbol_dict:
        known = " or ".join(f"({', '.join(map(str, types))})" for types in arg_type_symbol_dict)
        raise RuleError(f"the function takes {known}, got ({', '.join(map(str, given))})")
    symbol, returns = unwrap(arg_type_symbol_dict[given])
    handles = tuple(each.handle for each in operands)
    op = ops.ExternCall(symbol, handles, returns.element, bool(is_pure), lib_path or "")
    return emit(op, returns)


@Builtin
def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Any:
    """Apply a function of scalars, which may branch and loop, to each element of `args`.

    It takes `pack` elements of the first argument, then of the second, and so on, and returns its
    results in the same order.
    """
    sources, count = _spread(args), _pack(pack)
    if not sources or sources[0].numel % count:
        raise RuleError(f"map_elementwise needs tensors of a size that pack, {count}, divides")

    def apply(scalars: list[tensor]) -> list[tensor]:
        returned = current().call(scalar_fn, scalars, {})
        given = as_tuple(returned)
        results = [rules.to_tensor(each) for each in given]
        if len(results) % count or any(result.shape for result in results):
            raise RuleError(f"the function must return scalars in groups of {count}, got {results}")
        return results

    body = current().scalar_region([each.dtype for each in sources for _ in range(count)], apply)
    results = emit_all(ops.Map(tuple(each.handle for each in sources), body, count))
    return results[0] if len(results) == 1 else results
