"""GPUs' peaks by their data sheets, for profiles that hold no measured ones. Clocks are in kHz."""

from naiad.backends.data_sheets import MATRIX_FLOPS, memory_bandwidth


def max_flops(device_type: str, arch: str, width: int, num_sms: int, clock_rate: float) -> float:
    """Flops a second on operands of `width` bits. The rate is taken to halve as that doubles."""
    known = MATRIX_FLOPS.get(device_type.lower(), {})
    if str(arch) not in known:
        raise ValueError(f"the peak of the {device_type} device {arch} is not known")
    return known[str(arch)] * 16 / width * num_sms * clock_rate * 1e3


def max_bps(device_type: str, arch: str, bus_width: int, memory_clock_rate: float) -> float:
    """Bytes a second to and from the device's memory."""
    return memory_bandwidth(arch, bus_width, memory_clock_rate)
