"""A compiled kernel: its stages, its metadata and the ways to launch it."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.backends import BackendError, BaseBackend, DriverBase, LoadedKernel, Options, View
from naiad.knobs.hooks import is_armed
from naiad.runtime import locks
from naiad.runtime.driver import driver

if TYPE_CHECKING:
    from naiad.compiler.runner import Runner
    from naiad.compiler.source import Source
    from naiad.ir.errors import CompilationError


class LazyDict:
    """A launch's metadata. The costly parts are computed only if a hook calls `get`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._pending: list[tuple[Callable[..., Mapping[str, Any]], tuple[Any, ...]]] = []

    def add(self, func: Callable[..., Mapping[str, Any]], args: tuple[Any, ...]) -> None:
        self._pending.append((func, args))

    def get(self) -> dict[str, Any]:
        while self._pending:
            func, args = self._pending.pop(0)
            self.data.update(func(*args))
        return self.data


class Stages(Mapping[str, Any]):
    """The text or bytes of each stage, and the backend's views, which are made on first use."""

    def __init__(
        self, stored: Mapping[str, Any], backend: BaseBackend, metadata: Mapping[str, Any]
    ) -> None:
        self._stored = dict(stored)
        self._backend = backend
        self._metadata = metadata

    def _views(self) -> dict[str, View]:
        views: dict[str, View] = {}
        self._backend.add_views(views)
        return views

    def __getitem__(self, name: str) -> Any:
        if name not in self._stored:
            with locks.compiling:
                self._stored[name] = self._views()[name](self, self._metadata)
        return self._stored[name]

    def __contains__(self, name: object) -> bool:
        return name in self._stored or name in self._views()

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored | self._views())

    def __len__(self) -> int:
        return len(self._stored | self._views())


class _RuntimeHook:
    """A class attribute that reads the hook of the same name in `knobs.runtime`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(knobs.runtime, self.name)


@cache
def _metadata_type(fields: tuple[str, ...]) -> Any:
    return namedtuple("KernelMetadata", fields)


class CompiledKernel:
    """Launch it with `kernel[grid](*arguments)`, giving every parameter in order, or all but the
    `tl.constexpr` ones.

    PyTorch pickles the attributes after clearing `module`, `function` and `run`, so only those
    three may hold loaded code.
    """

    run: Runner
    n_regs: int
    n_spills: int
    is_interpreted = False
    #: Why an interpreted kernel would not compile.
    objection: CompilationError | None = None
    launch_enter_hook = _RuntimeHook()
    launch_exit_hook = _RuntimeHook()

    def __init__(
        self,
        src: Source,
        backend: BaseBackend,
        options: Options,
        metadata: dict[str, Any],
        stages: Mapping[str, Any],
        metadata_group: dict[str, str],
    ) -> None:
        self.src = src
        self.backend = backend
        self.options = options
        self.name: str = metadata["name"]
        self.hash: str = metadata["hash"]
        self.metadata = _metadata_type(tuple(sorted(metadata)))(**metadata)
        self.packed_metadata = (options.num_warps, options.num_ctas, metadata["shared"])
        self.metadata_group = metadata_group
        self.asm = Stages(stages, backend, metadata)
        #: The binary.
        self.kernel: bytes = stages[backend.binary_ext]
        self.module: object = None
        self.function: object = None

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {self.backend.target.arch}>"

    def __getattr__(self, name: str) -> Any:
        if name not in ("run", "n_regs", "n_spills"):
            raise AttributeError(f"'CompiledKernel' object has no attribute {name!r}")
        if hasattr(self.metadata, name):
            return getattr(self.metadata, name)
        self._init_handles()
        return vars(self)[name]

    def _init_handles(self) -> None:
        """Load the kernel on the current device, unless it is loaded."""
        if self.module is None:
            chosen = driver.for_target(self.backend.target)
            self.load(chosen, chosen.get_current_device())

    def load(self, on: DriverBase, device: int) -> LoadedKernel:
        """The kernel's code on a device. It is loaded once, and freed with this object."""
        from naiad.compiler.runner import Runner

        with locks.compiling:
            runner = vars(self).get("run") or Runner(self)
            if (on, device) not in runner.loaded:
                identity = self.name, self.metadata_group, self.hash
                if is_armed(starting := knobs.runtime.kernel_load_start_hook):
                    starting(None, None, *identity)
                metadata = self.metadata._asdict()
                loaded = runner.loaded[on, device] = on.load(self._code_for(on), metadata, device)
                module = getattr(loaded, "module", loaded)
                function = getattr(loaded, "function", loaded.entry)
                if self.module is None:
                    for name in ("n_regs", "n_spills"):
                        setattr(self, name, getattr(loaded, name, metadata.get(name, 0)))
                    self.run, self.function, self.module = runner, function, module
                if is_armed(ended := knobs.runtime.kernel_load_end_hook):
                    ended(module, function, *identity)
            return runner.loaded[on, device]

    def _code_for(self, on: DriverBase) -> bytes:
        stage = on.stage_to_load(self.backend.target) or self.backend.binary_ext
        if stage not in self.asm:
            raise BackendError(f"the driver needs {self.name}'s {stage}, which was not kept")
        code: str | bytes = self.asm[stage]
        return code.encode() if isinstance(code, str) else code

    def launch_metadata(self, grid: Any, stream: int | None, *args: Any) -> LazyDict | None:
        """What the launch hooks are given, or None if there are none."""
        hooks = knobs.runtime
        if not (is_armed(hooks.launch_enter_hook) or is_armed(hooks.launch_exit_hook)):
            return None
        metadata = LazyDict({"name": self.name, "function": self.function, "stream": stream})
        if describe := getattr(self.src.fn, "launch_metadata", None):
            named = dict(zip(self.src.signature, args, strict=False))
            metadata.add(describe, (grid, self.metadata, named))
        return metadata

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        self._init_handles()

        def launch(*args: Any, stream: int | None = None, **kwargs: Any) -> None:
            if not kwargs and len(args) < len(self.src.signature):
                args = self.run.with_constexprs(args)
            if stream is None:
                self.run.dispatcher(grid, *args, **kwargs)
            else:
                hooks = self.launch_enter_hook, self.launch_exit_hook
                metadata = self.launch_metadata(grid, stream, *args)
                self.run.launch(stream, grid, metadata, *hooks, args, kwargs)

        return launch
