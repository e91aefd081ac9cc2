"""A vendor's driver library, called through ctypes."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

from naiad.backends.registry import BackendError
from naiad.ir.errors import NaiadError


class Status(IntEnum):
    """The errors that have one name and number for every vendor."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NO_DEVICE = 100
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    STREAM_CAPTURE_IMPLICIT = 906


class PointerAttribute(IntEnum):
    """The same holds for these."""

    DEVICE_POINTER = 3
    DEVICE_ORDINAL = 9


class SharedFunctions(NamedTuple):
    """A vendor's names for the functions whose parameters are the same for all."""

    count_devices: str
    allocate: str
    free: str
    fill_words: str
    create_event: str
    destroy_event: str
    record_event: str
    elapsed_time: str
    is_capturing: str
    wait_for_stream: str
    wait_for_device: str
    pointer_attribute: str
    unload: str


class DriverError(NaiadError, RuntimeError):
    """The vendor's driver refused a call. `status` is its code."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class NoDeviceError(BackendError):
    """The machine has no driver of this vendor, or no GPU that this process may use."""


class Library(ABC):
    """The initialised driver."""

    names: ClassVar[SharedFunctions]
    error_type: ClassVar[type[DriverError]]
    #: What a user can do about each status.
    advice: ClassVar[Mapping[int, str]]

    def __init__(self, functions: Mapping[str, Any]) -> None:
        """`functions` have their `argtypes`."""
        self._functions = functions

    @abstractmethod
    def describe(self, status: int) -> tuple[bytes | None, bytes | None]:
        """The name and the meaning of a status."""

    def initialise(self, name: str, argument: object) -> None:
        if status := self.attempt(name, argument):
            error = self.error(status, name)
            raise NoDeviceError(str(error)) if status == Status.NO_DEVICE else error

    def address_of(self, name: str) -> int:
        return ctypes.cast(self._functions[name], ctypes.c_void_p).value or 0

    def attempt(self, name: str, *arguments: object) -> int:
        """Call a function and give its status."""
        status: int = self._functions[name](*arguments)
        return status

    def call(self, name: str, *arguments: object) -> None:
        if status := self.attempt(name, *arguments):
            raise self.error(status, name)

    def get(self, name: str, *arguments: object) -> Any:
        """Call a function whose first parameter points to its result, and give that."""
        result = self._functions[name].argtypes[0]._type_()
        self.call(name, result, *arguments)
        return result.value

    def error(self, status: int, action: str) -> DriverError:
        name, meaning = self.describe(status)
        message = f"{action} failed with {(name or b'error %d' % status).decode()}"
        if meaning and meaning != name:
            message += f": {meaning.decode()}"
        if status in self.advice:
            message += f"\nhelp: {self.advice[status]}"
        return self.error_type(message, status)
