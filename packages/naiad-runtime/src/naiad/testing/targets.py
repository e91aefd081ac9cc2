"""Questions about the active target, for choosing which tests apply."""

from naiad import knobs
from naiad.backends.compiler import GPUTarget
from naiad.runtime.driver import driver

__all__ = [
    "get_arch",
    "get_current_target",
    "get_hip_lds_size",
    "is_ampere_or_newer",
    "is_blackwell",
    "is_cpu",
    "is_cuda",
    "is_hip",
    "is_hip_cdna",
    "is_hip_cdna2",
    "is_hip_cdna3",
    "is_hip_cdna4",
    "is_hip_gfx11",
    "is_hip_gfx12",
    "is_hip_gfx1250",
    "is_hopper",
    "is_hopper_or_newer",
    "is_interpreter",
    "is_sm12x",
    "is_xpu",
    "supports_tma",
    "tma_skip_msg",
]


def is_interpreter() -> bool:
    return knobs.runtime.interpret


def get_current_target() -> GPUTarget | None:
    """The active target, or None in the interpreter, which compiles for nothing."""
    return None if is_interpreter() else driver.active.get_current_target()


def get_arch() -> str:
    target = get_current_target()
    return "" if target is None else str(target.arch)


def _is_backend(name: str) -> bool:
    target = get_current_target()
    return target is not None and target.backend == name


def is_cpu() -> bool:
    return _is_backend("cpu")


def is_cuda() -> bool:
    return _is_backend("cuda")


def is_hip() -> bool:
    return _is_backend("hip")


def is_xpu() -> bool:
    return _is_backend("xpu")


def _cuda_generation() -> int:
    """The major compute capability, or 0 if the target is not NVIDIA's."""
    return int(get_arch()) // 10 if is_cuda() else 0


def is_ampere_or_newer() -> bool:
    return _cuda_generation() >= 8


def is_hopper() -> bool:
    return _cuda_generation() == 9


def is_hopper_or_newer() -> bool:
    return _cuda_generation() >= 9


def is_blackwell() -> bool:
    """Whether the GPU has tensor memory. The consumer chips, `is_sm12x`, have none."""
    return _cuda_generation() in (10, 11)


def is_sm12x() -> bool:
    return _cuda_generation() == 12


def _hip_arch() -> str:
    return get_arch() if is_hip() else ""


def is_hip_cdna2() -> bool:
    return _hip_arch() == "gfx90a"


def is_hip_cdna3() -> bool:
    return _hip_arch() == "gfx942"


def is_hip_cdna4() -> bool:
    return _hip_arch() == "gfx950"


def is_hip_cdna() -> bool:
    return is_hip_cdna2() or is_hip_cdna3() or is_hip_cdna4()


def is_hip_gfx11() -> bool:
    return _hip_arch().startswith("gfx11")


def is_hip_gfx12() -> bool:
    """Whether the GPU is RDNA 4, which gfx1250 is not."""
    return _hip_arch().startswith("gfx120")


def is_hip_gfx1250() -> bool:
    return _hip_arch() == "gfx1250"


def get_hip_lds_size() -> int:
    """The bytes of shared memory that one program may use."""
    active = driver.active
    return int(active.get_device_properties(active.get_current_device())["max_shared_mem"])


def supports_tma(byval_only: bool = False) -> bool:
    """Whether descriptors use a tensor memory accelerator, or the interpreter stands in for one.

    The answer is the same for descriptors made on the host (`byval_only`) and in a kernel.
    """
    return is_interpreter() or is_hopper_or_newer()


def tma_skip_msg(byval_only: bool = False) -> str:
    what = "descriptors passed by value" if byval_only else "tensor descriptors"
    return f"needs hardware for {what}: NVIDIA Hopper or newer"
