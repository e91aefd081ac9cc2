import ctypes
import gc
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from naiad.llvm.errors import LLVMError
from naiad.llvm.loading import LoadedObject, process_defines
from naiad.llvm.machine import Machine
from naiad.llvm.targets import host_target, named_target

UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
THROUGH_MEMORY = """
define double @f(double %x) {
  %slot = alloca double
  store double %x, ptr %slot
  %y = load double, ptr %slot
  %z = fmul double %y, 3.0
  ret double %z
}"""


def calling(symbol):
    return f"""
    declare double @"{symbol}"(double)
    define double @f(double %x) {{
      %y = call double @"{symbol}"(double %x)
      ret double %y
    }}"""


def run(text, x, machine=None, isolated=False, imports=None):
    code = (machine or Machine(host_target())).to_object(text, isolated=isolated)
    loaded = LoadedObject(code, ["f"], imports)
    return UNARY(loaded.address("f"))(x)


@pytest.mark.parametrize("level", [0, 1, 2, 3])
@pytest.mark.parametrize("pipeline", ["none", "light", "full"])
def test_every_setting_gives_working_code(pipeline, level):
    machine = Machine(host_target(), pipeline, level)
    assert run(THROUGH_MEMORY, 2, machine) == 6
    assert ("alloca" in machine.optimize(THROUGH_MEMORY)) == (pipeline == "none")


def test_libm_resolves():
    assert run(calling("atan"), 1) == math.atan(1)
    assert process_defines("atan")
    assert not process_defines("no_such_function")


def test_imports_come_before_the_process():
    callback = UNARY(lambda x: x + 40)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    assert run(calling("atan"), 2, imports={"atan": address}) == 42


def test_an_undefined_symbol_is_an_error_and_loading_goes_on():
    with pytest.raises(LLVMError, match="cannot load"):
        run(calling("no_such_function"), 1)
    assert run(THROUGH_MEMORY, 1) == 3


def test_a_damaged_object_is_an_error():
    code = Machine(host_target()).to_object(THROUGH_MEMORY)
    for damaged in (b"", b"not an object", code[: len(code) // 2]):
        with pytest.raises(LLVMError, match="cannot load"):
            LoadedObject(damaged, ["f"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_code_is_unmapped_with_its_handle():
    def is_executable(address):
        maps = Path("/proc/self/maps").read_text()
        ranges = re.findall(r"^(\w+)-(\w+) ..x", maps, re.MULTILINE)
        return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)

    loaded = LoadedObject(Machine(host_target()).to_object(THROUGH_MEMORY), ["f"])
    address = loaded.address("f")
    assert is_executable(address)
    del loaded
    gc.collect()
    assert not is_executable(address)


def test_threads_compile_and_load_at_once():
    def scaled(factor):
        text = THROUGH_MEMORY.replace("3.0", f"{factor}.0")
        return run(text, 2, Machine(host_target(), "light"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(scaled, range(64))) == list(range(0, 128, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("define void @f() { nonsense }", "expected instruction opcode"),
        ("define i32 @f() { %a = add i32 %b, 1\n%b = add i32 1, 1\nret i32 %a }", "dominate"),
        (calling("llvm.sqrtt.f64"), "no intrinsic llvm.sqrtt.f64"),
        ("declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()", "is for nvptx64"),
        ("declare <16 x i32> @llvm.x86.avx512.psrai.d.512(<16 x i32>, i32)", "needs avx512f"),
    ],
)
def test_bad_modules_are_errors(text, message):
    with pytest.raises(LLVMError, match=message):
        Machine(named_target("haswell")).to_object(text)


def test_isolated_compilation_gives_the_same_code():
    machine = Machine(host_target())
    assert machine.to_object(THROUGH_MEMORY, isolated=True) == machine.to_object(THROUGH_MEMORY)


def test_a_fatal_error_in_isolation_leaves_the_process_alive():
    text = """
    declare void @llvm.nvvm.wgmma.fence.sync.aligned()
    define void @f() {
      call void @llvm.nvvm.wgmma.fence.sync.aligned()
      ret void
    }"""
    with pytest.raises(LLVMError, match="Cannot select"):
        Machine(named_target("sm_80")).to_assembly(text, isolated=True)


@pytest.mark.parametrize(("cpu", "limit"), [("gfx942", 65536), ("gfx950", 163840)])
def test_too_much_lds_is_an_error(cpu, limit):
    text = """
    @shared = addrspace(3) global [SIZE x i8] undef
    define amdgpu_kernel void @f(i32 %i) {
      %place = getelementptr float, ptr addrspace(3) @shared, i32 %i
      store volatile float 0.0, ptr addrspace(3) %place
      ret void
    }"""
    machine = Machine(named_target(cpu))
    assert machine.to_object(text.replace("SIZE", str(limit))).startswith(b"\x7fELF")
    with pytest.raises(LLVMError, match=f"needs {limit + 1} bytes of LDS"):
        machine.to_object(text.replace("SIZE", str(limit + 1)))


def with_assembly(instruction):
    return f'define void @f() {{ call void asm sideeffect "{instruction}", ""()\nret void }}'


def test_inline_assembly_is_checked_without_being_asked():
    assert "nop" in Machine(host_target()).to_assembly(with_assembly("nop"))
    with pytest.raises(LLVMError, match="mnemonic"):
        Machine(host_target()).to_object(with_assembly("nonsense"))
    with pytest.raises(LLVMError, match="asm parser"):
        Machine(named_target("gfx942")).to_object(with_assembly("s_nop 0"))


def test_nvidia_gets_assembly_only():
    machine = Machine(named_target("sm_90a", "+ptx84"))
    assembly = machine.to_assembly(with_assembly("wgmma.fence.sync.aligned;"))
    assert all(part in assembly for part in (".version 8.4", ".target sm_90a", "wgmma.fence"))
    with pytest.raises(LLVMError, match="ptxas"):
        machine.to_object(THROUGH_MEMORY)
