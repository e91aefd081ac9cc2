"""`@jit`, which makes a kernel of a Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakSet

import naiad
from naiad import knobs
from naiad.frontend import (
    MISSING,
    ConstexprFunction,
    KernelFunction,
    KernelParam,
    constexpr_function,
)
from naiad.ir.errors import CompilationError
from naiad.language import constexpr, dtype
from naiad.runtime._dispatch import Dispatcher, subscript
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import Call, Choice, Parameter
from naiad.runtime.launching.mangling import mangle_type, native_specialize_impl
from naiad.runtime.signatures import native_spelling
from naiad.runtime.tensors import MockTensor, TensorWrapper, reinterpret

if TYPE_CHECKING:
    from naiad.compiler.compiled import CompiledKernel

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "TensorWrapper",
    "all_kernels",
    "constexpr_function",
    "get_device_key",
    "jit",
    "jit_source",
    "mangle_type",
    "native_specialize_impl",
    "reinterpret",
    "warmups",
]

#: Collects each warm-up's call and kernel. The autotuner sees through any wrapper with it.
warmups: ContextVar[list[tuple[Call, CompiledKernel]]] = ContextVar("warmups")

#: Where `preload` looks for a function that was passed as a constant.
all_kernels: WeakSet[JITFunction] = WeakSet()


def get_device_key() -> str:
    """The key of the active driver's current device in `JITFunction.device_caches`."""
    active = driver.active
    return f"{active.get_current_target().backend}:{active.get_current_device()}"


class KernelInterface:
    """Anything that `kernel[grid](*arguments)` launches."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compile without launching. A dtype or a `MockTensor` may stand for a tensor."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self.run, grid=grid, warmup=False)

    def __class_getitem__(cls, item: object) -> type:
        return cls


class DeviceCaches(dict[Any, Any]):
    """Its keys are like "cuda:0". What `torch.cuda` or `torch.cpu` call a device finds one too."""

    def __missing__(self, device: int | str) -> tuple[dict[str, CompiledKernel]]:
        if isinstance(device, int):
            device = f"{driver.active.get_current_target().backend}:{device}"
        elif device == "cpu":
            device = f"{driver.host.get_target(0).backend}:0"
        caches: tuple[dict[str, CompiledKernel]] = self.setdefault(device, ({},))
        return caches


class JITFunction(KernelFunction, KernelInterface):
    """A kernel that is compiled for each new kind of arguments that it is launched with."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        super().__init__(fn, self.do_not_specialize, self.do_not_specialize_on_alignment)
        self.version = version
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., object]] = []
        #: For each device, a tuple whose first member holds the compiled kernels by key.
        self.device_caches = DeviceCaches()
        #: Which IR arguments each specialisation writes.
        self.written_arguments: dict[str, list[int]] = {}
        #: By position, whether PyTorch has seen a parameter to be a tensor that is written.
        self.restorable: dict[int, bool] = {}
        self._namer = repr
        # PyTorch saves and restores this around pickling.
        self._hash_lock: object = None
        all_kernels.add(self)

    @property
    def is_interpreted(self) -> bool:
        return knobs.runtime.interpret

    @cached_property
    def used_global_vals(self) -> dict[tuple[str, int], tuple[Any, Any]]:
        """The constants that the kernel takes from modules, as first seen, each with its holder."""
        return {
            (name, id(holder)): (value, holder)
            for holder, name, value in self.dependencies().bindings
            if isinstance(holder, dict) and "__name__" in holder and "__spec__" in holder
            if isinstance(value, constexpr | dtype | int | float | str | tuple)
        }

    def repr(self, specialization: Any) -> str:
        """The name of the compiled kernel."""
        return self._namer(specialization) if self._namer else self.__name__

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """Call `hook` with the arguments before each launch."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, got {hook!r}")
        self.pre_run_hooks.append(hook)

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        parameters = [
            Parameter(
                param.name,
                param.default if param.has_default else MISSING,
                "constexpr" if param.is_constexpr else native_spelling(param.annotation_type),
                notes_one=not param.do_not_specialize,
                notes_alignment=not (
                    param.do_not_specialize or param.do_not_specialize_on_alignment
                ),
            )
            for param in self.params
        ]
        return Dispatcher(self.__name__, parameters, self._choose)

    def _choose(self, call: Call) -> Choice | None:
        from naiad.compiler.building import drop_compiler_frames
        from naiad.runtime.launching.selection import choose

        try:
            return choose(self, call)
        except CompilationError as error:
            drop_compiler_frames(error)
            raise

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        """Launch, or with `warmup` only compile. Gives the `CompiledKernel`."""
        if not warmup:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            return self._dispatcher(grid, *args, **kwargs)

        from naiad.compiler.building import drop_compiler_frames
        from naiad.runtime.launching.selection import warm_up

        call = self._dispatcher.describe(*args, **kwargs)
        try:
            compiled = warm_up(self, call)
        except CompilationError as error:
            drop_compiler_frames(error)
            raise
        if compiled is not None:
            warmups.get([]).append((call, compiled))
        return compiled

    def create_binder(self) -> tuple[dict[str, Any], dict[Any, str], Any, Any, Callable[..., Any]]:
        """Two empty caches, the active target, its backend, and a function that binds arguments.

        That function gives the arguments by name, each one's type and specialisation as
        `native_specialize_impl` spells them, and the options. Launches do not use it.
        """
        from naiad.compiler.compiler import make_backend

        target = driver.active.get_current_target()
        backend = make_backend(target)

        def describe(param: KernelParam, value: Any) -> tuple[Any, Any]:
            if param.is_constexpr:
                return "constexpr", value
            by_value, align = not param.do_not_specialize, not param.do_not_specialize_on_alignment
            spelling, code = native_specialize_impl(backend, value, param.is_const, by_value, align)
            if param.annotation_type and spelling != "constexpr":
                spelling = param.annotation_type
            return spelling, code

        def bind(*args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
            call = self._dispatcher.describe(*args, **kwargs)
            named = dict(zip(self.arg_names, call.values, strict=True))
            return named, list(map(describe, self.params, call.values)), call.options

        return {}, {}, target, backend, bind

    def preload(self, specialization_data: str) -> Any:
        """Compile what the `specialization_data` that a jit hook was given describes."""
        from naiad.runtime.launching.selection import preload

        return preload(self, specialization_data)

    # `subscript` goes straight to the dispatcher for as long as `run` is the method above.
    _plain_run = staticmethod(run)
    __getitem__ = subscript

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = vars(self) | {
            "device_caches": DeviceCaches(),
            "_dependencies": None,
            "lowered_keys": {},
        }
        state.pop("_dispatcher", None)
        state.pop("_interpreted_body", None)
        return state


@overload
def jit(fn: Callable[..., Any]) -> JITFunction: ...
@overload
def jit(
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Make a kernel of `fn`, to launch with `kernel[grid](...)` or to call from another kernel.

    Args:
        version: Kept as the kernel's attribute of that name.
        repr: Names the compiled kernel, given an object with `signature` and `constants`.
        launch_metadata: Takes the grid, the kernel's metadata and the arguments by name, and gives
            more entries for the launch hooks.
        do_not_specialize: Names or positions of parameters whose values never cause a recompile.
        do_not_specialize_on_alignment: The same, for their divisibility alone.
        debug: Compile `device_assert` in, as TRITON_DEBUG does for all kernels.
        noinline: Kept as an attribute. Every call is inlined, with the same result.
    """
    decorate = partial(
        JITFunction,
        version=version,
        repr=repr,
        launch_metadata=launch_metadata,
        do_not_specialize=do_not_specialize,
        do_not_specialize_on_alignment=do_not_specialize_on_alignment,
        debug=debug,
        noinline=noinline,
    )
    return decorate if fn is None else decorate(fn)


def jit_source(text: str, scope: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """Make a kernel of the last function that `text` defines.

    The text runs as a Python module does, with `naiad`, `tl` and the names in `scope` already
    defined. Each of its functions that has no decorator gets `jit(**options)`.
    """
    from naiad.frontend.texts import define

    return define(text, jit(**options), {"naiad": naiad, **(scope or {})})
