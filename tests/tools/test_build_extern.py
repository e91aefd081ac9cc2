import runpy
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from llvmlite import binding

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.errors import CompilationError, TritonError
from naiad.ir import libdevice_table
from naiad.nvidia.toolkit import libdevice
from naiad.tools import build_extern, plugins
from naiad.tools.build_extern import ExternLibrary, Libdevice, LLVMDisassembler

LIBRARY = r"""
@counter = global i32 0
define float @halff(float %x) memory(none) { %r = fmul float %x, 0.5  ret float %r }
define double @half(double %x) memory(none) { %r = fmul double %x, 0.5  ret double %r }
define i32 @pick_i32(i32 %a) { ret i32 %a }
define i64 @pick_i64(i64 %a, i64 %b) { ret i64 %b }
define i32 @update(i32 %in, i32 %0) {
  %r = atomicrmw add ptr @counter, i32 %in monotonic
  ret i32 %r
}
define i32 @lambda() { ret i32 7 }
define i32 @"odd \22name\22"(i32 %_core) { %r = add i32 %_core, 1  ret i32 %r }
define internal i32 @hidden(i32 %a) { ret i32 %a }
define i32 @pointed(ptr %p) { ret i32 0 }
define i32 @many(i32 %a, ...) { ret i32 0 }
define <2 x float> @pair(<2 x float> %v) { ret <2 x float> %v }
declare float @sinf(float)
"""


@pytest.fixture
def bitcode(tmp_path):
    path = tmp_path / "own.bc"
    path.write_bytes(binding.parse_assembly(LIBRARY).as_bitcode())
    return path


def test_a_library_saved_on_windows_reads_the_same(bitcode):
    text = bitcode.with_suffix(".ll")
    text.write_text(LIBRARY, "utf-8-sig", newline="\r\n")
    libraries = [ExternLibrary("own", path) for path in (bitcode, text)]
    for library in libraries:
        library.parse_symbols(library.path)
    assert libraries[1].symbols == libraries[0].symbols != {}


def module_at(path):
    module = ModuleType(path.stem)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # noqa: S102
    return module


@pytest.fixture(scope="module")
def nvidias():
    library = Libdevice(libdevice())
    library.parse_symbols(library.path)
    return library


def test_the_committed_table_is_what_libdevice_gives(nvidias, tmp_path):
    written = nvidias.generate_table_file(tmp_path)
    assert written.read_text() == Path(libdevice_table.__file__).read_text()


def test_libdevices_names_and_signs(nvidias):
    def group(stub):
        symbols = nvidias.symbols.values()
        return {each.name[5:]: each.arg_types for each in symbols if each.op_name == stub}

    assert group("sin") == {"sinf": ["fp32"], "sin": ["fp64"]}
    assert set(group("add_rn")) == {"fadd_rn", "dadd_rn"}
    assert set(group("abs")) == {"abs", "llabs", "fabsf", "fabs"}
    assert group("sad") == {"sad": ["int32", "int32", "uint32"], "usad": ["uint32"] * 3}
    assert not [name for name in nvidias.symbols if "ieee" in name or "sincos" in name]


def test_libdevices_stubs_run_on_nvidia(nvidias, tmp_path):
    stubs = module_at(nvidias.generate_stub_file(tmp_path))

    @naiad.jit
    def kernel(x, bits):
        tl.store(x, stubs.cbrt(tl.load(x)))
        tl.store(bits, stubs.max(tl.load(bits), tl.load(bits + 1)))

    x, bits = np.array([27.0]), np.array([5, 2**31], np.uint32)
    with knobs.runtime.scope():
        knobs.runtime.simulate = "sm_80"
        kernel[(1,)](x, bits)
    assert (x[0], bits[0]) == (3, 2**31)


def test_any_library_is_grouped_and_named(bitcode):
    library = ExternLibrary("own", bitcode)
    library.parse_symbols(bitcode)
    assert {name: (s.op_name, s.arg_names, s.is_pure) for name, s in library.symbols.items()} == {
        "halff": ("half", ["x"], True),
        "half": ("half", ["x"], True),
        "pick_i32": ("pick_i32", ["a"], False),
        "pick_i64": ("pick_i64", ["a", "b"], False),
        "update": ("update", ["in_", "arg1"], False),
        "lambda": ("lambda_", [], False),
        'odd "name"': ("odd__name_", ["_core_"], False),
    }
    assert library.symbols["update"].arg_types == ["int32", "int32"]
    assert set(library.skipped) == {"pointed", "many", "pair"}

    ungrouped = ExternLibrary("own", bitcode, format=False, grouping=False)
    ungrouped.parse_symbols(bitcode)
    assert {"half", "halff"} <= runpy.run_path(ungrouped.generate_stub_file(bitcode.parent)).keys()


@pytest.mark.parametrize("simulated", [None, "sm_80"])
def test_a_kernel_calls_bitcode(bitcode, simulated):
    build_extern.build(None, bitcode, "own", bitcode.parent)
    own = module_at(bitcode.with_suffix(".py"))

    @naiad.jit
    def kernel(x):
        i = tl.arange(0, 4)
        tl.store(x + i, own.half(tl.load(x + i)) + own.odd__name_(i) * own.lambda_())

    with knobs.runtime.scope():
        knobs.runtime.simulate = simulated
        x = np.ones(4, np.float32)
        kernel[(1,)](x, extern_libs={"own": bitcode})
        assert x.tolist() == [7.5, 14.5, 21.5, 28.5]
        with pytest.raises(CompilationError, match=r"takes \(fp32\) or \(fp64\), got \(int32\)"):
            kernel[(1,)](np.ones(4, np.int32), extern_libs={"own": bitcode})
        with pytest.raises(TritonError, match="(?s)half.*extern_libs"):
            kernel[(1,)](x)


def test_an_impure_function_runs_at_every_call(bitcode):
    build_extern.build(None, bitcode, "own", bitcode.parent)
    own = module_at(bitcode.with_suffix(".py"))

    @naiad.jit
    def kernel(out):
        own.update(5, 0)
        tl.store(out, own.update(5, 0))

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, extern_libs={"own": bitcode})
    assert out[0] == 5


def test_a_disassembler_is_optional(bitcode, tmp_path):
    disassembler = LLVMDisassembler()
    disassembler.disasm(bitcode)
    program = tmp_path / "llvm-dis"
    program.write_text(f'#!/bin/sh\nsed s/update/renamed/ {disassembler.ll_file} > "$3"')
    program.chmod(0o755)
    build_extern.build(program, bitcode, "own", tmp_path)
    assert hasattr(module_at(tmp_path / "own.py"), "renamed")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lib-path", "absent.bc"], "cannot read the library absent.bc"),
        (["--lib-path", __file__], "cannot read the library"),
        (["--lib-name", "../up"], "one that Python can import"),
        (["--lib-name", "libdevice"], "defines no function"),
        (["--llvm-dis", sys.executable], "cannot read"),
    ],
)
def test_mistakes_write_nothing(bitcode, capsys, flags, message):
    out = bitcode.with_name("out")
    usual = ["--lib-path", str(bitcode), "--lib-name", "own", "--output", str(out)]
    assert build_extern.main(usual + flags) == 1
    assert message in capsys.readouterr().err and not out.exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bitcode", "this needs the package naiad-llvm"),
        ("sass", "this needs the package naiad-nvidia"),
        ("cpu.c", "this needs the package naiad-cpu"),
        ("other.c", "no installed package supports this"),
    ],
)
def test_a_missing_package_is_named(monkeypatch, name, message):
    monkeypatch.setattr(plugins, "entry_points", lambda **_: [])
    with pytest.raises(plugins.ToolError, match=message):
        plugins.load(name, "this")
