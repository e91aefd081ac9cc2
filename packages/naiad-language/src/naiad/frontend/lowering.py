"""The frontend's entry point: from a kernel and the types of its arguments to an IR function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from naiad.frontend.calls import Inliner
from naiad.frontend.errors import diagnose
from naiad.frontend.kernel import KernelFunction, KernelParam
from naiad.ir import Facts, Function, Type, Value
from naiad.language import dtypes, rules
from naiad.language.constants import Tuple, tuple_like, unwrap
from naiad.language.descriptors import str_to_ty, tensor_descriptor, tensor_descriptor_type
from naiad.language.errors import RuleError
from naiad.language.options import Options
from naiad.language.tensors import tensor

#: In a signature, a Python float: the kernel sees fp32, and the IR function takes an f64.
PYTHON_FLOAT = "pyfloat"

#: A parameter's index, then an index into each tuple on the way to one of its leaves.
Path = tuple[int, ...]


class Parameters:
    """Adds the arguments of an IR function, and makes the values that the kernel's body sees."""

    def __init__(
        self, function: Function, constants: Mapping[Path, Any], facts: Mapping[Path, Facts]
    ) -> None:
        self.function, self.constants, self.facts = function, constants, facts

    def declare(self, param: KernelParam, spelling: Any) -> Any:
        if param.is_constexpr and param.do_not_specialize:
            raise RuleError(f"{param.name} marked as constexpr and listed in do_not_specialize")
        path = (param.num,)
        if spelling == "constexpr" and path not in self.constants and param.has_default:
            return unwrap(param.default)
        if param.is_constexpr and not isinstance(spelling, tuple):
            spelling = "constexpr"
        return self._value(param.name, path, spelling)

    def _value(self, name: str, path: Path, spelling: Any) -> Any:
        if isinstance(spelling, tuple | list):
            if path in self.constants:
                return unwrap(self.constants[path])
            parts = (self._value(f"{name}.{n}", (*path, n), s) for n, s in enumerate(spelling))
            return tuple_like(spelling, parts)
        if spelling == "constexpr":
            if path not in self.constants:
                raise RuleError(f"neither a type nor a value is given for the parameter `{name}`")
            return unwrap(self.constants[path])
        if spelling == PYTHON_FLOAT:
            double = self._argument(name, dtypes.float64)
            rounded = rules.cast(double, dtypes.float32)
            rounded.double = double.handle
            return rounded
        declared = str_to_ty(spelling)
        if isinstance(declared, tensor_descriptor_type):
            return self._descriptor(name, path, declared.block_type, spelling.endswith(",tf32>"))
        argument = self._argument(name, declared, path)
        if path not in self.constants:
            return argument
        known = unwrap(self.constants[path])
        return rules.constant(known, declared) if isinstance(known, int | float) else known

    def _descriptor(
        self, name: str, path: Path, block: dtypes.block_type, rounds: bool
    ) -> tensor_descriptor:
        axes = range(len(block.shape))
        base = self._argument(name, dtypes.pointer_type(block.element_ty), path)
        shape = Tuple(self._argument(f"{name}.shape.{n}", dtypes.int32) for n in axes)
        strides = [self._argument(f"{name}.stride.{n}", dtypes.int64) for n in axes]
        # A descriptor's last axis is contiguous, and saying so lets backends use vectors.
        strides[-1] = rules.constant(1, dtypes.int64)
        padding = self._argument(f"{name}.padding", dtypes.int1)
        return tensor_descriptor(base, shape, Tuple(strides), block, padding, rounds)

    def new_value(self, type: Type, name: str) -> Value:
        return Value(type, name=name)

    def _argument(self, name: str, dtype: dtypes.dtype, path: Path | None = None) -> tensor:
        value = self.new_value(Type(dtype.element), name)
        self.function.body.arguments.append(value)
        if path is not None and path in self.facts:
            self.function.facts[value] = self.facts[path]
        return tensor(value, dtype)


def lower(
    kernel: KernelFunction | Callable[..., Any],
    signature: Mapping[str, Any],
    constants: Mapping[Any, Any] | None = None,
    facts: Mapping[Path, Facts] | None = None,
    options: Options | None = None,
    *,
    inliner: type[Inliner] = Inliner,
) -> Function:
    """Lower `kernel` for one specialisation. A mistake in it raises `CompilationError`.

    `signature` gives each parameter's type: a spelling such as "*fp32" or "i64", `PYTHON_FLOAT`,
    "tensordesc<fp16[64, 64]>", "constexpr", or a tuple of these. A "constexpr", which is also what
    an absent parameter is, takes its value from `constants` and has no IR argument. A number that
    is in `constants` keeps its type and its argument, and its uses read the constant. A key of
    `constants` is a parameter's name or a `Path`.

    The IR function's arguments are the other leaves in order. A descriptor is its base pointer,
    its i32 sizes, its i64 strides, and an i1 that is true to pad with NaN. One that is spelt
    "tensordesc<fp32[64],tf32>" rounds what it loads to TF32.
    """
    if not isinstance(kernel, KernelFunction):
        kernel = KernelFunction(kernel)
    options, source = options or Options(), kernel.source
    location = source.locate(source.definition, kernel.__name__, None)
    function = Function(kernel.__name__, location=location)
    lowering = inliner(function.body, location, options)
    paths = {param.name: (param.num,) for param in kernel.params}
    by_path = {paths.get(key, key): value for key, value in (constants or {}).items()}
    parameters = Parameters(function, by_path, facts or {})
    try:
        with lowering.activate():
            if unknown := [name for name in signature if name not in kernel.arg_names]:
                raise RuleError(f"the signature names `{unknown[0]}`, which is not a parameter")
            if unknown := [key for key in by_path if isinstance(key, str)]:
                raise RuleError(f"the constants name `{unknown[0]}`, which is not a parameter")
            arguments = {
                param.name: parameters.declare(param, signature.get(param.name, "constexpr"))
                for param in kernel.params
            }
            lowering.run(kernel, arguments, None)
    except Exception as error:  # noqa: BLE001  Compile-time Python may raise anything.
        diagnostic = diagnose(error, lowering.builder.location)
        if options.front_end_debugging:
            raise diagnostic from (None if diagnostic is error else error)
    else:
        return function
    diagnostic.__context__ = None
    raise diagnostic.with_traceback(None)
