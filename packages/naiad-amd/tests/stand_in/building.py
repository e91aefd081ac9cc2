"""Builds the stand-in's library from HIP's headers."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from naiad.amd import libhip
from naiad.backends.gpu import library

FOLDER = Path(__file__).parent
_CONSTANT = re.compile(
    r"\b(?:hip(?:Error|DeviceAttribute|StreamCapture|MemcpyDef|HostMallocCo)|HIP_POINTER_)\w+"
)


def _camel(name):
    return name.title().replace("_", "")


def naiads_constants():
    """By their names in the headers."""
    found = {f"hipError{_camel(s.name)}": s for s in (*library.Status, *libhip.Status)}
    found |= {f"hipDeviceAttribute{_camel(each.name)}": each for each in libhip.DeviceAttribute}
    found |= {f"HIP_POINTER_ATTRIBUTE_{each.name}": each for each in library.PointerAttribute}
    return found | {
        "hipMemcpyDefault": libhip.COPY_BY_ADDRESS,
        "hipHostMallocCoherent": libhip.COHERENT,
        "hipStreamCaptureModeRelaxed": libhip.RELAXED_CAPTURE,
    }


def build(folder):
    """The headers are those under `HIP_PATH`, ROCm's or the system's."""
    used = _CONSTANT.findall((FOLDER / "__init__.py").read_text())
    names = sorted({*naiads_constants(), *used})
    (folder / "constants.inc").write_text("".join(f"CONSTANT({name})\n" for name in names))
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-Wall", "-Werror"]
    command += ["-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__"]
    command += ["-isystem", Path(os.environ.get("HIP_PATH", "/opt/rocm"), "include")]
    command += ["-I", folder, "-I", FOLDER.parents[1] / "native", FOLDER / "libamdhip64.cpp"]
    built = subprocess.run([*command, "-o", folder / "libamdhip64.so"], check=False)
    assert not built.returncode, "the tests need HIP's headers, as in Debian's libamdhip64-dev"
    return folder / "libamdhip64.so"
