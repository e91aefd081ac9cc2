"""Compiling in the background. The module has the name that it has in Triton."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self

from naiad.runtime import locks

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from naiad.compiler.building import Build
    from naiad.compiler.compiled import CompiledKernel


class Mode(Protocol):
    def submit(self, future: FutureKernel) -> None:
        """Start `future.build`, and set `future.wait`."""


#: While one is set, `warmup` hands it what is not in the cache, and gives a `FutureKernel`.
active_mode: ContextVar[Mode | None] = ContextVar("active_mode", default=None)


class FutureKernel:
    """A kernel that is being compiled. It has the attributes of its result, and waits for them."""

    def __init__(self, build: Build, settle: Callable[[CompiledKernel | None], object]) -> None:
        self.build = build
        #: Returns once the build is done, or is left for `result` to do.
        self.wait: Callable[[], object] = lambda: None
        #: Whether anyone has been given the result or the error.
        self.was_asked = False
        self._settle = settle
        self._kernel: CompiledKernel | None = None
        self._process = os.getpid()

    def result(self, ignore_errors: bool = False) -> CompiledKernel | None:
        """Wait for the kernel. If it cannot be compiled, raise the reason or give None."""
        if self._process == os.getpid():  # After a fork, nobody is left to finish it.
            self.wait()
        with locks.compiling:
            if not self.was_asked:
                with self.build.keeping_errors():
                    self.build.run()
                    self._kernel = self.build.kernel()
                self.was_asked = True
                self._settle(self._kernel)
        if self.build.error and not ignore_errors:
            raise self.build.error
        return self._kernel

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.result(), name)

    def __getitem__(self, grid: Any) -> Any:
        return resolved(self)[grid]


class AsyncCompileMode:
    """Within the block, `kernel.warmup(...)` compiles on `executor` and returns at once.

    A launch waits for just its own kernel. Leaving the block waits for all, and raises the first
    error that has not been raised yet, unless `ignore_errors` is set. A job that the executor
    fails to run is compiled in this process, after a warning.
    """

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self._futures: list[FutureKernel] = []
        self._cancellers: list[Callable[[], object]] = []
        self._token: Token[Mode | None] | None = None
        self._has_warned = False

    def submit(self, future: FutureKernel) -> None:
        from concurrent.futures import CancelledError

        from naiad.compiler import jobs

        self._futures.append(future)
        build = future.build
        job = None
        with build.keeping_errors():
            if build.reads_cache:
                job = build.lower()
            else:
                build.run()  # Hooks, dumps and edited stages belong to this process.
        if job is None:
            return
        try:
            answer = self.executor.submit(jobs.run_packed, jobs.pack(job, build.backend))
        except Exception as error:  # noqa: BLE001 - each executor has errors of its own
            self._warn(error)
            return
        self._cancellers.append(answer.cancel)

        def wait() -> None:
            try:
                packed = answer.result()
            except CancelledError:
                return
            except Exception as error:  # noqa: BLE001 - as above
                self._warn(error)
                return
            with locks.compiling, build.keeping_errors():
                try:
                    if not build.is_done:
                        build.store(jobs.unpack(packed))
                except jobs.WorkerError as error:
                    self._warn(error)

        future.wait = wait

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"the executor failed to compile a kernel, so this process does: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def __enter__(self) -> Self:
        if active_mode.get() is not None:
            raise RuntimeError("an AsyncCompileMode is active already")
        self._token = active_mode.set(self)
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._token is not None
        active_mode.reset(self._token)
        futures, self._futures = self._futures, []
        try:
            if exc_value is None or isinstance(exc_value, Exception):
                unasked = [future for future in futures if not future.was_asked]
                for future in unasked:
                    future.result(ignore_errors=True)
                for future in unasked:
                    future.result(self.ignore_errors)
        finally:
            while self._cancellers:
                self._cancellers.pop()()


class _Together:
    def __init__(self, title: str) -> None:
        self.title = title
        self.batch: Any = None

    def submit(self, future: FutureKernel) -> None:
        from naiad.compiler.batch import Batch

        self.batch = self.batch or Batch(self.title)
        future.wait = self.batch.defer(future.build)


@contextlib.contextmanager
def compiling_together(title: str) -> Iterator[None]:
    """Warm-ups in the block share the user's executor if there is one, and else the workers."""
    if active_mode.get() is not None:
        yield
        return
    mode = _Together(title)
    with locks.compiling:
        token = active_mode.set(mode)
        try:
            yield
            if mode.batch:
                mode.batch.finish()
        finally:
            active_mode.reset(token)
            if mode.batch:
                mode.batch.close()


def resolved(kernel: Any) -> Any:
    """The result of a `FutureKernel`. Anything else stands for itself."""
    return kernel.result() if isinstance(kernel, FutureKernel) else kernel
