"""Processors by name.

LLVM answers a name that it does not know with a generic target or by ending the process, and
llvmlite can neither list the names nor say what one implies. So the tables here do both.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from naiad.llvm.errors import LLVMError
from naiad.llvm.features import Architecture, Features

_V2 = "sse4.1"
_AVX = f"{_V2} avx"
_V3 = f"{_AVX} avx2 f16c fma"
_V4 = f"{_V3} avx512f avx512bw avx512dq avx512vl"
_V4_BF16 = f"{_V4} avx512vnni avx512bf16"
_V8_2 = "neon fullfp16 dotprod"

#: The extensions that lowering may ask about, and the processors that have just those.
_PROCESSORS: dict[Architecture, dict[str, str]] = {
    "x86_64": {
        "": "x86-64 core2",
        _V2: "x86-64-v2 nehalem westmere silvermont goldmont goldmont-plus tremont",
        _AVX: "sandybridge",
        f"{_AVX} f16c": "ivybridge btver2",
        _V3: "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3",
        f"{_V3} avxvnni": "alderlake raptorlake meteorlake arrowlake lunarlake sierraforest",
        _V4: "x86-64-v4 skylake-avx512 cannonlake",
        f"{_V4} avx512vnni": "cascadelake icelake-client icelake-server tigerlake rocketlake",
        _V4_BF16: "cooperlake znver4",
        f"{_V4_BF16} avxvnni": "znver5",
        f"{_V4_BF16} avxvnni avx512fp16": "sapphirerapids emeraldrapids graniterapids",
    },
    "aarch64": {
        "neon": "cortex-a53 cortex-a57 cortex-a72 cortex-a73 thunderx2t99",
        "neon fullfp16": "a64fx",
        _V8_2: "cortex-a55 cortex-a76 cortex-a77 cortex-a78 cortex-x1 neoverse-n1 apple-m1",
        f"{_V8_2} bf16 i8mm": (
            "cortex-a710 cortex-x2 neoverse-n2 neoverse-v1 neoverse-v2 grace ampere1 "
            "apple-m2 apple-m3 apple-m4"
        ),
    },
    "nvptx64": {
        "": "sm_70 sm_75",
        "bf16": "sm_80 sm_86 sm_87 sm_89 sm_90 sm_90a sm_100 sm_100a sm_120 sm_120a",
    },
    "amdgcn": {
        "": "gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1200 gfx1201",
        "bf16": "gfx950",
    },
}

PROCESSORS: dict[str, Features] = {
    name: Features(architecture, frozenset(flags.split()))
    for architecture, groups in _PROCESSORS.items()
    for flags, names in groups.items()
    for name in names.split()
}

_TRIPLES: dict[Architecture, str] = {
    "x86_64": "x86_64-unknown-linux-gnu",
    "aarch64": "aarch64-unknown-linux-gnu",
    "nvptx64": "nvptx64-nvidia-cuda",
    "amdgcn": "amdgcn-amd-amdhsa",
}
_HOST_ARCHITECTURES: dict[str, Architecture] = {
    "x86_64": "x86_64",
    "aarch64": "aarch64",
    "arm64": "aarch64",
}


@dataclass(frozen=True, slots=True)
class Target:
    """A processor to compile for. Get one from `host_target` or `named_target`."""

    triple: str
    cpu: str
    features: Features
    #: LLVM's feature string, such as "+avx2,-avx512f". It adjusts what `cpu` implies.
    attributes: str = ""

    @property
    def key(self) -> str:
        """Text that differs whenever the generated code may, for the keys of caches."""
        return f"{self.triple} {self.cpu} {self.attributes}"

    @property
    def runs_here(self) -> bool:
        """Whether the host has the architecture and every extension in `features`."""
        host = host_target()
        return self.triple == host.triple and self.features.flags <= host.features.flags


@functools.cache
def host_target() -> Target:
    """This machine's processor, less whatever a hypervisor or the kernel has switched off."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    architecture = _HOST_ARCHITECTURES.get(triple.partition("-")[0])
    if architecture is None:
        raise LLVMError(f"the CPU backend needs an x86-64 or AArch64 machine, and this is {triple}")
    cpu = binding.get_host_cpu_name()
    try:
        reported = binding.get_host_cpu_features()
    except RuntimeError:
        # Some systems, macOS among them, give only the name.
        return Target(triple, cpu, PROCESSORS.get(cpu, Features(architecture)))
    flags = frozenset(flag for flag, present in reported.items() if present)
    return Target(triple, cpu, Features(architecture, flags), reported.flatten())


@functools.cache
def named_target(cpu: str, attributes: str = "") -> Target:
    """The processor that LLVM calls `cpu`. `attributes` is for settings such as "+ptx90"."""
    host = host_target()
    features = PROCESSORS.get(cpu)
    if features is None and cpu == host.cpu and not attributes:
        return host
    if features is None:
        import difflib

        close = difflib.get_close_matches(cpu, PROCESSORS)
        advice = f"did you mean {' or '.join(close)}?" if close else f"use {', '.join(PROCESSORS)}"
        raise LLVMError(f"unknown processor {cpu!r}; {advice}")
    is_native = features.architecture == host.features.architecture
    triple = host.triple if is_native else _TRIPLES[features.architecture]
    return Target(triple, cpu, features, attributes)


@functools.cache
def initialize(triple: str) -> None:
    """Register the target's code generator. The host's alone is quicker than all of them."""
    from llvmlite import binding

    # Up to this many blocks, CodeGenPrepare starts over after each change, in quadratic time.
    binding.set_option("naiad", "-cgpp-huge-func=128")
    if triple == host_target().triple:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
