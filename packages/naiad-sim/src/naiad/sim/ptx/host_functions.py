"""The functions that CUDA's runtime gives to kernels: `vprintf` and `__assertfail`."""

from __future__ import annotations

import re
import struct
import sys
from itertools import count

from naiad.ir.errors import DeviceAssertionError
from naiad.ir.location import Location
from naiad.sim.code import HostCall, HostFunction

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?"
    r"(?P<length>hh|h|ll|l|z|j|t|)(?P<kind>[%cdiouxXpeEfFgGaAs])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, "": 32}


def _string(call: HostCall, address: int) -> str:
    addresses = count(address)
    return b"".join(iter(lambda: call.read(next(addresses), 1), b"\0")).decode(errors="replace")


class _Arguments:
    """The buffer of a `vprintf`, in which each value is aligned to its size."""

    def __init__(self, call: HostCall, address: int) -> None:
        self._call, self._address = call, address
        self.taken = 0

    def take(self, layout: str) -> int:
        size = struct.calcsize(layout)
        self._address += -self._address % size + size
        self.taken += 1
        value: int = struct.unpack(layout, self._call.read(self._address - size, size))[0]
        return value

    def format(self, conversion: re.Match[str]) -> str:
        flags, width, precision, length, kind = conversion.groups()
        if kind == "%":
            return "%"
        width = str(self.take("<i")) if width == "*" else width
        precision = str(max(self.take("<i"), 0)) if precision == "*" else precision
        padding = f"%{flags}{width}"
        layout = padding if precision is None else f"{padding}.{precision or 0}"
        if kind == "s":
            address = self.take("<Q")
            return f"{layout}s" % (_string(self._call, address) if address else "(null)")
        if kind == "p":
            return f"{padding}s" % hex(self.take("<Q"))
        if kind == "c":
            return f"{padding}s" % chr(self.take("<i") % 256)
        if kind in "aA":
            text = re.sub(r"\.?0*p", "p", float(self.take("<d")).hex())
            return f"{padding}s" % (text.upper() if kind == "A" else text)
        if kind in "eEfFgG":
            return f"{layout}{kind}" % self.take("<d")
        bits = _INTEGER_BITS.get(length, 64)
        lowest = -(2 ** (bits - 1)) if kind in "di" else 0
        value: int = (self.take("<q" if bits == 64 else "<i") - lowest) % 2**bits + lowest
        return f"{layout}{kind}" % value


def _print(call: HostCall) -> int:
    template, address = call.arguments
    arguments = _Arguments(call, address)
    sys.stdout.write(_CONVERSION.sub(arguments.format, _string(call, template)))
    return arguments.taken


def _fail_assertion(call: HostCall) -> int:
    message, file, line, _function, _character_size = call.arguments
    stated = Location(_string(call, file), line)
    # A `.loc` of the same line also knows the column and the callers.
    same_line = (call.location.file, call.location.line) == (stated.file, stated.line)
    location = call.location if same_line else stated
    raise DeviceAssertionError(location, call.program, _string(call, message))


#: Each function with the sizes of its results and of its parameters.
HOST_FUNCTIONS: dict[str, tuple[HostFunction, list[int], list[int]]] = {
    "vprintf": (_print, [4], [8, 8]),
    "__assertfail": (_fail_assertion, [], [8, 8, 4, 8, 8]),
}
