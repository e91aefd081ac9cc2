"""GPUs' peaks by their data sheets, for profiles that hold no measured ones. Clocks are in kHz."""

#: Dense matrix flops on 16-bit operands, for each multiprocessor and cycle.
_MATRIX_FLOPS = {
    "CUDA": {"80": 2048, "86": 1024, "89": 1024, "90": 4096, "100": 8192, "103": 8192, "120": 1024},
    "HIP": {"gfx90a": 1024, "gfx942": 2048, "gfx950": 4096, "gfx1100": 512, "gfx1201": 1024},
}
#: Transfers in a cycle of the memory clock that the driver reports, where that is not 2.
_TRANSFERS = {"gfx942": 4, "gfx950": 4}


def max_flops(device_type: str, arch: str, width: int, num_sms: int, clock_rate: float) -> float:
    """Flops a second on operands of `width` bits. The rate is taken to halve as that doubles."""
    known = _MATRIX_FLOPS.get(device_type, {})
    if str(arch) not in known:
        raise ValueError(f"the peak of the {device_type} device {arch} is not known")
    return known[str(arch)] * 16 / width * num_sms * clock_rate * 1e3


def max_bps(device_type: str, arch: str, bus_width: int, memory_clock_rate: float) -> float:
    """Bytes a second to and from the device's memory."""
    return _TRANSFERS.get(arch, 2) * bus_width / 8 * memory_clock_rate * 1e3
