import ctypes

import pytest
from llvmlite import binding

from naiad.llvm.errors import LLVMError
from naiad.llvm.libraries import exported_functions
from naiad.llvm.loading import LoadedObject
from naiad.llvm.machine import Machine
from naiad.llvm.targets import host_target

LIBRARY = """
define internal i32 @helper(i32 %x) {
  %y = mul i32 %x, 3
  ret i32 %y
}
define i32 @triple(i32 %x) {
  %y = call i32 @helper(i32 %x)
  ret i32 %y
}
define i32 @unused(i32 %x, float %y) {
  ret i32 %x
}"""
CALLER = """
declare i32 @triple(i32)
define i32 @f(i32 %x) {
  %y = call i32 @triple(i32 %x)
  ret i32 %y
}"""


@pytest.fixture
def machine():
    return Machine(host_target())


@pytest.fixture(params=["library.ll", "library.bc"])
def library(request, tmp_path):
    path = tmp_path / request.param
    is_text = path.suffix == ".ll"
    path.write_bytes(LIBRARY.encode() if is_text else binding.parse_assembly(LIBRARY).as_bitcode())
    return path


def run(machine, text, x):
    loaded = LoadedObject(machine.to_object(text), ["f"])
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(loaded.address("f"))(x)


def test_only_what_is_called_is_linked_and_it_is_inlined(machine, library):
    linked = machine.link(CALLER, [library])
    assert "@unused" not in linked
    assert "@triple" not in linked
    assert run(machine, linked, 5) == 15


def test_signatures_lists_the_exports(library):
    offered = {
        each.name: (each.result, each.parameter_types) for each in exported_functions(library)
    }
    assert offered == {"triple": ("i32", ("i32",)), "unused": ("i32", ("i32", "float"))}


def test_a_call_with_other_types_is_refused(machine, library):
    with pytest.raises(LLVMError, match=r"called as i64 \(i64\), but .* as i32 \(i32\)"):
        machine.link(CALLER.replace("i32", "i64"), [library])


def test_a_library_may_use_a_later_one(machine, library, tmp_path):
    first = tmp_path / "first.ll"
    first.write_text(CALLER.replace("@f", "@outer"))
    assert run(machine, machine.link(CALLER.replace("triple", "outer"), [first, library]), 2) == 6


@pytest.mark.parametrize(
    "heading", ["(i32 range(i32 0, 9) %x) {", "(i32 %x) local_unnamed_addr nounwind memory(none) {"]
)
def test_definitions_with_attributes_are_inlined(machine, tmp_path, heading):
    path = tmp_path / "attributes.ll"
    path.write_text(LIBRARY.replace("(i32 %x) {", heading))
    assert "call" not in machine.link(CALLER, [path])


def test_a_library_compiled_without_optimisation_works(machine, tmp_path):
    path = tmp_path / "plain.ll"
    path.write_text(LIBRARY.replace("(i32 %x) {", "(i32 %x) noinline optnone {"))
    assert run(machine, machine.link(CALLER, [path]), 5) == 15


def test_a_library_for_another_architecture_is_refused(machine, tmp_path):
    path = tmp_path / "gpu.ll"
    path.write_text('target triple = "nvptx64-nvidia-gpulibs"\n' + LIBRARY)
    with pytest.raises(LLVMError, match="is built for nvptx64"):
        machine.link(CALLER, [path])


@pytest.mark.parametrize("content", [None, b"junk", b"\xff\xfe", b"BC\xc0\xde\x00\x00\x00\x00"])
@pytest.mark.parametrize("name", ["bad.ll", "bad.bc"])
def test_an_unreadable_library_is_named(machine, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(LLVMError, match=f"cannot read the library .*{name}"):
        machine.link(CALLER, [tmp_path / name])
