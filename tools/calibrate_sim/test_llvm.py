# mypy: ignore-errors
"""Whatever LLVM makes of libdevice and of its own operations decodes and runs with no alarm."""

from importlib.metadata import distribution

import llvmlite.binding as llvm
import numpy as np
import pytest

from naiad import sim

TRIPLE = "nvptx64-nvidia-cuda"
ARCHITECTURES = ["sm_80", "sm_90a", "sm_120a"]
INTEGERS = {"i1": "i1", "i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64"}
FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


def kernel(name, result, parameters, instruction):
    """`instruction` may use `%a0`, `%a1` and so on. A pointer among them is the thread's own."""
    lines = [f"define ptx_kernel void @{name}(ptr %in, ptr %out) {{"]
    lines.append("%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()")
    lines.append("%to = getelementptr [64 x i8], ptr %out, i32 %t")
    for index, type in enumerate(parameters):
        if type == "ptr":
            lines.append(f"%a{index} = getelementptr i64, ptr %to, i32 {index + 4}")
        else:
            lines.append(f"%p{index} = getelementptr [4 x [32 x i8]], ptr %in, i32 %t, i32 {index}")
            lines.append(f"%a{index} = load {type}, ptr %p{index}, align 16")
    stored = [f"%r = {instruction}", f"store {result} %r, ptr %to, align 16"]
    return "\n".join([*lines, *([instruction] if result == "void" else stored), "ret void }"])


def call(function, result, parameters):
    arguments = ", ".join(f"{type} %a{index}" for index, type in enumerate(parameters))
    return result, parameters, f"call {result} @{function}({arguments})"


def run_all(cases, arch, random, declarations=(), library=None):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    kernels = [kernel(f"case{index}", *case) for index, case in enumerate(cases)]
    module = llvm.parse_assembly(
        "\n".join([f'target triple = "{TRIPLE}"', *declarations, *kernels])
    )
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(cpu=arch, features="+ptx87")
    module.data_layout = str(machine.target_data)
    if library:
        library.triple, library.data_layout = TRIPLE, module.data_layout
        module.link_in(library)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(module, passes)
    loaded = sim.load_ptx(machine.emit_assembly(module))
    assert len(loaded.kernels) == len(cases)
    # Any bits in some lanes, and ordinary numbers in others.
    inputs = random.integers(0, 2**32, (32, 32), np.uint32)
    inputs[::2] = random.uniform(-9, 9, (16, 32)).astype(np.float32).view(np.uint32)
    for index, (_, parameters, instruction) in enumerate(cases):
        given = inputs.copy()
        # The integer of `norm` is the length of an array, and that of `jn` a number of steps.
        if declarations and "i32" in parameters and {*parameters} & {"float", "double", "ptr"}:
            given[:, 8 * parameters.index("i32")] = np.arange(32) % 3 + 1
        # Pointers are to the second half of a row, where `nan` needs an empty string.
        blank = np.tile(np.repeat(np.uint8([0xA5, 0]), 32), 32)
        out = blank.copy()
        loaded.kernel(f"case{index}").run(1, 32, given, out)
        assert (out != blank).any(), instruction


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_all_of_libdevice(random, arch):
    path = distribution("nvidia-nvvm").locate_file("nvidia/cu13/nvvm/libdevice/libdevice.10.bc")
    library = llvm.parse_bitcode(path.read_bytes())
    cases, declarations = [], []
    for function in library.functions:
        if function.name.startswith("__nv_") and not function.is_declaration:
            result, *parameters = map(str, function.global_value_type.elements)
            if not result.startswith("%"):
                declarations.append(f"declare {result} @{function.name}({', '.join(parameters)})")
                cases.append(call(function.name, result, parameters))
            function.linkage = "linkonce_odr"
    assert len(cases) > 300
    run_all(cases, arch, random, declarations, library)


@pytest.mark.parametrize("lanes", [1, 2, 4])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_operations_of_every_type(random, arch, lanes):
    def vector(type):
        return type if lanes == 1 else f"<{lanes} x {type}>"

    cases = []
    for element, suffix in (INTEGERS | FLOATS).items():
        type, suffix = vector(element), suffix if lanes == 1 else f"v{lanes}{suffix}"
        is_float = element in FLOATS
        if is_float:
            binary = ["fadd", "fsub", "fmul", "fdiv", "frem"]
            tests = ["fcmp olt", "fcmp une", "fcmp uno"]
            intrinsics = dict.fromkeys(["fabs", "sqrt", "floor", "round", "roundeven", "trunc"], 1)
            intrinsics |= dict.fromkeys(["minnum", "maximum", "copysign"], 2) | {"fma": 3}
        else:
            binary = ["add", "sub", "mul", "sdiv", "urem", "shl", "ashr", "lshr", "and", "xor"]
            tests = ["icmp slt", "icmp uge", "icmp eq"]
            intrinsics = {
                "ctpop": 1,
                "bitreverse": 1,
                "smax": 2,
                "umin": 2,
                "sadd.sat": 2,
                "fshl": 3,
            }
        cases += [(type, [type] * 2, f"{name} {type} %a0, %a1") for name in binary]
        cases += [(vector("i1"), [type] * 2, f"{name} {type} %a0, %a1") for name in tests]
        cases += [call(f"llvm.{name}.{suffix}", type, [type] * n) for name, n in intrinsics.items()]
        for other in FLOATS:
            wide = vector(other)
            if not is_float:
                cases += [
                    (wide, [type], f"{name} {type} %a0 to {wide}") for name in ("sitofp", "uitofp")
                ]
                cases += [
                    (type, [wide], f"{name} {wide} %a0 to {type}") for name in ("fptosi", "fptoui")
                ]
            elif int(FLOATS[other][-2:]) > int(FLOATS[element][-2:]):
                cases.append((wide, [type], f"fpext {type} %a0 to {wide}"))
                cases.append((type, [wide], f"fptrunc {wide} %a0 to {type}"))
        if lanes == 1 and element != "i1":
            for name in ["fadd", "fmax"] if is_float else ["add", "nand", "umin", "xchg"]:
                cases.append((type, ["ptr", type], f"atomicrmw {name} ptr %a0, {type} %a1 seq_cst"))
    run_all(cases, arch, random)
