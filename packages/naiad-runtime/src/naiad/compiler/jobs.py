"""The stages after the frontend, as a job that any process can run.

The frontend needs the user's Python objects, so it stays in their process. What follows needs only
the IR, the target, the options and the knobs, so a worker never imports the user's code.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from naiad import knobs
from naiad.backends import BackendError, BaseBackend, GPUTarget
from naiad.compiler.stages import Job, Product, run_stages
from naiad.ir.errors import InternalError, NaiadError
from naiad.knobs.descriptors import write_variable
from naiad.runtime import locks
from naiad.runtime.cache import triton_key

#: The groups of knobs that stages read.
_CARRIED_GROUPS = ("compilation", "language", "nvidia", "amd")
_IMPORT_TOKEN = os.urandom(8)


class WorkerError(Exception):
    """A worker could not do a job, through no fault of the kernel."""


class _Parcel(NamedTuple):
    sender: object
    variables: dict[str, str | None]
    backend_class: type[BaseBackend]
    target: GPUTarget
    compiler: tuple[str, str]
    #: Pickled apart, since only the same compiler can read it.
    job: bytes


def _this_process() -> object:
    return _IMPORT_TOKEN, os.getpid()


def pack(job: Job, backend: BaseBackend) -> bytes:
    groups = (getattr(knobs, name) for name in _CARRIED_GROUPS)
    variables = {
        knob.key: knob.text(group) for group in groups for knob in group.knob_descriptors.values()
    }
    compiler = triton_key(), backend.hash()
    try:
        content = pickle.dumps(job)
        return pickle.dumps(
            _Parcel(_this_process(), variables, type(backend), backend.target, compiler, content)
        )
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
        raise WorkerError(f"the job cannot be sent ({error})") from error


@contextlib.contextmanager
def _environment(variables: dict[str, str | None]) -> Iterator[None]:
    before = {variable: os.environ.get(variable) for variable in variables}
    try:
        for variable, text in variables.items():
            write_variable(variable, text)
        yield
    finally:
        for variable, text in before.items():
            write_variable(variable, text)


def run_packed(packed: bytes) -> bytes:
    """Run a job, and give what `unpack` takes: the product or the error, and all that was said."""
    printed = io.StringIO()
    heard: list[warnings.WarningMessage] = []
    outcome: Product | Exception
    with locks.compiling, contextlib.ExitStack() as stack:
        try:
            parcel: _Parcel = pickle.loads(packed)
            if parcel.sender != _this_process():
                stack.enter_context(_environment(parcel.variables))
                stack.enter_context(contextlib.redirect_stdout(printed))
                heard = stack.enter_context(warnings.catch_warnings(record=True))
            backend = parcel.backend_class(parcel.target)
            if (triton_key(), backend.hash()) != parcel.compiler:
                raise WorkerError("it has another version of naiad, other tools or another CPU")
            outcome = run_stages(pickle.loads(parcel.job), backend)
        except Exception as error:  # noqa: BLE001 - `unpack` raises it
            is_ours = isinstance(error, BackendError | InternalError)
            if isinstance(error, NaiadError | WorkerError) and not is_ours:
                outcome = error
            else:
                outcome = WorkerError(f"{type(error).__name__}: {error}")
    return pickle.dumps((outcome, printed.getvalue(), [warning.message for warning in heard]))


def unpack(answer: bytes) -> Product:
    """Raises the kernel's error, or `WorkerError` if the job should be run again elsewhere."""
    try:
        said: tuple[Product | Exception, str, list[Warning]] = pickle.loads(answer)
    except Exception as error:
        raise WorkerError(f"its answer cannot be read ({error})") from error
    outcome, printed, heard = said
    if printed:
        sys.stdout.write(printed)
    for warning in heard:
        warnings.warn(warning, stacklevel=1)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
