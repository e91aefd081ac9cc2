"""naiad's code objects beside what `lld` links from the same object, and under LLVM's tools."""

import re
import shutil
import subprocess

import pytest

import naiad
import naiad.language as tl
from naiad.amd import elf, linking, toolkit
from naiad.amd.architectures import architecture_of
from naiad.amd.stages import machine_for
from naiad.language.extra import libdevice
from naiad.llvm.machine import llvm_release

from .kernels import TARGETS, compile_for, instructions

#: A call, a table, a table of pointers, and a variable that is reached through the offset table.
LIBRARY = """
@numbers = internal addrspace(4) constant [2 x float] [float 2.0, float 3.0]
@counter = addrspace(1) global float 0.0
@places = internal addrspace(4) constant [2 x ptr addrspace(4)] [ptr addrspace(4) @numbers,
  ptr addrspace(4) getelementptr (i8, ptr addrspace(4) @numbers, i32 4)]
define float @look_up(i32 %i) noinline {
  %place = getelementptr ptr addrspace(4), ptr addrspace(4) @places, i32 %i
  %pointer = load ptr addrspace(4), ptr addrspace(4) %place
  %number = load float, ptr addrspace(4) %pointer
  %old = atomicrmw fadd ptr addrspace(1) @counter, float %number monotonic
  ret float %old
}
"""


@naiad.jit
def with_tables(x, PATH: tl.constexpr):
    i = tl.arange(0, 64)
    value = libdevice.j0(tl.load(x + i))
    if PATH:
        symbols = {(tl.int32,): ("look_up", tl.float32)}
        value += tl.core.extern_elementwise("mine", PATH, [i % 2], symbols, False)
    tl.store(x + i, value)


def run(program, *arguments):
    lld = shutil.which(f"ld.lld-{llvm_release()}") or "ld.lld"
    path = lld if program == "lld" else toolkit.find_program(program)
    assert path, f"these tests need {program}"
    done = subprocess.run([path, *arguments], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def by_name(image):
    return {section.name.decode(): section for section in elf.read(image)[1] if section.name}


def symbol_table(image, kind):
    sections = elf.read(image)[1]
    return {
        (symbol.name, symbol.value, symbol.size, symbol.info & 15, symbol.is_exported)
        for symbol in elf.symbols(sections, kind)
        if symbol.name not in (b"", b"_DYNAMIC")
    }


@pytest.mark.parametrize(
    ("arch", "has_library"), [*((arch, False) for arch in TARGETS), ("gfx942", True)]
)
@pytest.mark.system
def test_agreement_with_lld(arch, has_library, tmp_path):
    library, given, linked = (tmp_path / name for name in ("mine.ll", "given.o", "linked.so"))
    library.write_text(LIBRARY)
    kernel = compile_for(with_tables, arch, constants={"PATH": str(library) * has_library})
    ours = kernel.asm["hsaco"]
    given.write_bytes(machine_for(architecture_of(arch)).to_object(kernel.asm["llir"]))
    assert linking.link(given.read_bytes()) == ours

    # At the same addresses, every byte that is loaded must be the same.
    sections = by_name(ours)
    loaded = [name for name in sections if re.match(r"\.(text|rodata|data|bss|got|note|eh_)", name)]
    placed = sorted(loaded, key=lambda name: sections[name].address)
    script = "".join(f"{name} {sections[name].address:#x} : {{ *({name}) }}\n" for name in placed)
    (tmp_path / "script").write_text(f"SECTIONS {{\n{script}. = 0x100000;\n}}")
    run(
        "lld",
        "-shared",
        "-Bsymbolic",
        "-z",
        "norelro",
        "-T",
        tmp_path / "script",
        given,
        "-o",
        linked,
    )
    theirs = linked.read_bytes()
    others = by_name(theirs)
    assert {".text", ".rodata", ".note"} <= set(loaded) and (".got" in loaded) == has_library
    for name in [*loaded, ".debug_line"]:
        assert (sections[name].address, sections[name].data) == (
            others[name].address,
            others[name].data,
        ), name
    for kind in (elf.DYNSYM, elf.SYMTAB):
        assert symbol_table(ours, kind) == symbol_table(theirs, kind)
    left = [
        sorted(elf.RELOCATION.iter_unpack(each[".rela.dyn"].data)) if ".rela.dyn" in each else []
        for each in (sections, others)
    ]
    assert left[0] == left[1] and len(left[0]) == 3 * has_library
    headers = [elf.read(image)[0] for image in (ours, theirs)]
    assert len({(h.identity, h.kind, h.machine, h.flags) for h in headers}) == 1


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.system
def test_llvms_tools_read_them(arch, tmp_path):
    kernel, path = compile_for(with_tables, arch, constants={"PATH": ""}), tmp_path / "kernel.hsaco"
    path.write_bytes(kernel.asm["hsaco"])
    report, metadata = run("llvm-readelf", "--all", "--hash-symbols", path), kernel.metadata
    assert re.findall(r"LOAD .* (R  |R E|RW ) 0x1000", report) == ["R  ", "R E", "RW "]
    assert re.search(r"(?s)Symbol table of \.hash.*with_tables\.kd", report)
    assert f"amdgcn-amd-amdhsa--{arch}" in report
    assert re.search(rf"\.vgpr_count: +{metadata.n_regs}\n", report)
    assert re.search(rf"\.wavefront_size: +{metadata.warp_size}\n", report)

    listing = run("llvm-objdump", "--disassemble", "--line-numbers", path)
    decoded = re.findall(r"(?m)^\t([a-z]\w+)", listing)
    written = [line.split()[0] for line in instructions(kernel)]
    assert [name for name in decoded if name not in ("s_nop", "s_code_end")] == [
        name for name in written if name != "s_nop"
    ]
    assert "test_code_objects.py:" in listing


def test_an_undefined_symbol_is_named():
    text = """@absent = external addrspace(1) global i32
    define amdgpu_kernel void @k() {
      store i32 1, ptr addrspace(1) @absent
      ret void
    }"""
    with pytest.raises(linking.LinkError, match="absent, which no library defines"):
        linking.link(machine_for(architecture_of("gfx942")).to_object(text))
