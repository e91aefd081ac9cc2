"""GPUs' peak rates by their vendors' data sheets. Clocks are in kHz."""

#: Dense flops on 16-bit operands in a cycle of one multiprocessor. A multiply-add is two.
MATRIX_FLOPS = {
    "cuda": {
        "70": 1024,
        "75": 1024,
        "80": 2048,
        "86": 1024,
        "89": 1024,
        "90": 4096,
        "100": 8192,
        "103": 8192,
        "120": 1024,
    },
    "hip": {"gfx90a": 1024, "gfx942": 2048, "gfx950": 4096, "gfx1100": 512, "gfx1201": 1024},
}
#: Transfers in a cycle of the memory clock that the driver reports, where that is not 2.
_TRANSFERS = {"gfx942": 4, "gfx950": 4}


def memory_bandwidth(arch: int | str, bus_bits: int, clock: float) -> float:
    """Bytes a second to and from the device's memory."""
    return _TRANSFERS.get(str(arch), 2) * bus_bits / 8 * clock * 1e3
