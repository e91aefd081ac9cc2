"""LLVM's own instructions give in the simulator what LLVM's code for the host gives."""

import ctypes
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

from naiad import sim

COUNT, STRIDE = 256, 32
INTEGERS = ("i1", "i8", "i24", "i32", "i64", "<2 x i16>")
FLOATS = ("float", "double", "<2 x float>")


def binary(types, *opcodes):
    return [(type, type, f"%r = {opcode} T %a, %b") for type in types for opcode in opcodes]


def calls(types, count, *names, extra=""):
    operands = ", ".join(f"T %{name}" for name in "abc"[:count])
    return [(t, t, f"%r = call T @llvm.{name}({operands}{extra})") for t in types for name in names]


def casts(opcode, *pairs):
    return [(old, new, f"%r = {opcode} T %a to R") for old, new in pairs]


#: The types of the operands and of the result, and the code.
CASES = [
    *binary((*INTEGERS, "i65", "i128"), "add", "sub", "mul", "and", "or", "xor"),
    *binary(FLOATS, "fadd", "fsub", "fmul", "fdiv", "frem"),
    *calls(INTEGERS[1:], 2, "smin", "umax", "sadd.sat", "usub.sat", "uadd.sat", "ssub.sat"),
    *calls(INTEGERS[1:], 3, "fshl", "fshr"),
    *calls(INTEGERS[1:], 1, "ctpop", "bitreverse"),
    *calls(INTEGERS[1:], 1, "ctlz", "cttz", "abs", extra=", i1 false"),
    *calls(INTEGERS[3:], 1, "bswap"),
    *calls(FLOATS, 1, "fabs", "sqrt", "floor", "ceil", "trunc", "round", "rint"),
    *calls(FLOATS, 2, "copysign", "minimum", "maximum", "minimumnum"),
    *calls(FLOATS, 3, "fma"),
    *casts("sext", ("i1", "i32"), ("i24", "i64"), ("i32", "i128"), ("i65", "i128")),
    *casts("zext", ("i1", "i8"), ("i24", "i64"), ("i64", "i65"), ("i65", "i128")),
    *casts("trunc", ("i64", "i24"), ("i128", "i64"), ("i128", "i65"), ("i8", "i1")),
    *casts("sitofp", ("i1", "float"), ("i64", "float"), ("i24", "double")),
    *casts("uitofp", ("i1", "float"), ("i64", "float"), ("i64", "double")),
    *casts("fptrunc", ("double", "float")),
    *casts("bitcast", ("<8 x i8>", "double"), ("<8 x i1>", "i8"), ("i128", "<2 x i64>")),
    *casts("bitcast", ("<3 x i16>", "<2 x i24>"), ("<5 x i8>", "i40")),
    ("float", "i8", "%r = call i8 @llvm.fptosi.sat(T %a)"),
    ("double", "i64", "%r = call i64 @llvm.fptoui.sat(T %a)"),
    ("i32", "i8", "%r = call i8 @llvm.scmp(T %a, T %b)"),
    ("<4 x i8>", "i8", "%r = call i8 @llvm.vector.reduce.smax(T %a)"),
    ("<4 x i8>", "<3 x i8>", "%r = shufflevector T %a, T %b, <3 x i32> <i32 5, i32 0, i32 7>"),
    ("<4 x i8>", "i8", "%n = and i32 %i, 3\n%r = extractelement T %a, i32 %n"),
    ("<4 x i8>", "<4 x i8>", "%n = and i32 %i, 3\n%r = insertelement T %a, i8 -7, i32 %n"),
    ("float", "float", "%n = sub i32 %i, 150\n%r = call T @llvm.ldexp(T %a, i32 %n)"),
    ("double", "double", "%p = call {T, i32} @llvm.frexp(T %a)\n%r = extractvalue {T, i32} %p, 0"),
    *[("float", "i1", f"%r = call i1 @llvm.is.fpclass(T %a, i32 {1 << n})") for n in range(10)],
]
for type in ("i8", "i24", "i64", "i65", "i128"):
    CASES += [(type, "i1", f"%r = icmp {p} T %a, %b") for p in ("eq", "ne", "slt", "uge", "sgt")]
    CASES += [(type, type, f"%r = {shift} T %a, 7") for shift in ("shl", "lshr", "ashr")]
CASES += [("i128", "i128", f"%r = {shift} T %a, 70") for shift in ("shl", "lshr", "ashr")]
for name in ("udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"):
    small = f"%m = and T %b, 6\n%n = or T %m, 1\n%r = {name} T %a, %n"
    CASES += [(type, type, small) for type in ("i8", "i24", "i64")]
for name in ("oeq", "one", "olt", "oge", "ord", "uno", "ueq", "une", "ule", "ugt"):
    CASES.append(("float", "i1", f"%r = fcmp {name} T %a, %b"))
for name in ("sadd", "uadd", "ssub", "usub", "smul", "umul"):
    code = f"%p = call {{T, i1}} @llvm.{name}.with.overflow(T %a, T %b)"
    CASES += [(type, "i1", f"{code}\n%r = extractvalue {{T, i1}} %p, 1") for type in ("i8", "i64")]


def body(type, result, code):
    """Works on element `%i` of arrays whose elements lie `STRIDE` bytes apart."""
    lines = [f"%at = mul i32 %i, {STRIDE}"]
    for name in "abc":
        lines.append(f"%p{name} = getelementptr i8, ptr %in_{name}, i32 %at")
        # The bits that a type does not fill must be zero in memory.
        lines.append(f"%w{name} = load iW, ptr %p{name}, align 8")
        lines += [f"%n{name} = trunc iW %w{name} to iN", f"%{name} = bitcast iN %n{name} to T"]
    lines += [code, "%bits = bitcast R %r to iM", "%wide = zext iM %bits to iW"]
    lines += ["%out = getelementptr i8, ptr %in_r, i32 %at", "store iW %wide, ptr %out, align 8"]
    names = {
        "T": type,
        "R": result,
        "iN": f"i{width(type)}",
        "iM": f"i{width(result)}",
        "iW": "i192",
    }
    return re.sub(r"\b(T|R|i[NMW])\b", lambda found: names[found[0]], "\n".join(lines))


def width(type):
    length, element = re.fullmatch(r"(?:<(\d+) x )?(\w+)>?", type).groups()
    return int(length or 1) * ({"float": 32, "double": 64}.get(element) or int(element[1:]))


PARAMETERS = "ptr %in_a, ptr %in_b, ptr %in_c, ptr %in_r"


@pytest.fixture(scope="module")
def host():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    functions = [
        f"define void @f{index}({PARAMETERS}, i32 %i) {{\n{body(*case)}\nret void\n}}"
        for index, case in enumerate(CASES)
    ]
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("\n".join(functions)), machine)
    engine.finalize_object()
    return engine


def operands():
    """Random bytes, with many runs of those that make extreme numbers, and some equal pairs."""
    random = np.random.default_rng(0)
    arrays = random.integers(0, 256, (3, COUNT, STRIDE), np.uint8)
    extremes = random.choice(np.array([0, 0, 0, 0x7F, 0x80, 0xFF], np.uint8), arrays.shape)
    arrays[:, ::2] = extremes[:, ::2]
    arrays[1, ::8] = arrays[0, ::8]
    arrays[0, :6, :4] = (
        np.float32([np.inf, -np.inf, 0, -0.0, 2.5, -0.5]).view(np.uint8).reshape(6, 4)
    )
    return arrays


def test_each_instruction(host):
    inputs, wrong = operands(), []
    for index, case in enumerate(CASES):
        expected, found = np.zeros((2, COUNT, STRIDE), np.uint8)
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int)
        function = prototype(host.get_function_address(f"f{index}"))
        addresses = [each.ctypes.data for each in (*inputs, expected)]
        for element in range(COUNT):
            function(*addresses, element)
        text = f"define amdgpu_kernel void @f({PARAMETERS}) {{\n"
        text += f"%i = call i32 @llvm.amdgcn.workitem.id.x()\n{body(*case)}\nret void\n}}"
        sim.load_amdgpu(text, "gfx942").kernel().run(1, COUNT, *inputs, found)
        if "float" in case[1] or "double" in case[1]:
            # The payload of a NaN is free.
            for each in (expected, found):
                numbers = each.view(np.float32 if "float" in case[1] else np.float64)
                numbers[np.isnan(numbers)] = np.nan
        if (expected != found).any():
            wrong.append(case)
    assert wrong == []
