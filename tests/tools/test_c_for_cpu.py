"""C programs, with no Python, call kernels that `compile` and `link` made for the CPU."""

import os
import runpy
import shlex
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from naiad import knobs
from naiad.llvm.targets import host_target, named_target
from naiad.tools import link
from naiad.tools.compile import CompileArgs, compile_kernel
from naiad.tools.plugins import ToolError

HERE = Path(__file__).parent
KERNELS = HERE / "c_for_cpu" / "kernels.py"
IS_X86 = host_target().features.is_x86
#: A processor with extensions that few have.
RARE = "znver4" if IS_X86 else ""


def write(folder, kernel, signature, grid, name=None, target="cpu", **options):
    args = CompileArgs(KERNELS, kernel, signature, grid, target, out_name=name, options=options)
    args.out_path = folder / (name or kernel)
    return compile_kernel(args)[1][0]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Gives a function that runs one case of main.c."""
    folder = tmp_path_factory.mktemp("c")
    library = folder / "table.ll"
    library.write_text(
        "@table = global [2 x i32] [i32 40, i32 2]\n"
        "define i32 @look_up(i32 %i) { %p = getelementptr i32, ptr @table, i32 %i\n"
        "%r = load volatile i32, ptr %p  ret i32 %r }"
    )
    printed = "*fp32, *fp16, *bf16, *fp8e4nv, *i8, fp64"
    product = "*fp32, *fp32, *fp32, i32, i32, i32, 32"
    headers = [
        write(folder, "matmul", product, "cdiv(M, BLOCK), (N + BLOCK - 1) / BLOCK"),
        write(folder, "fill", "*i32, i32, i32, 8", "cdiv(n, step)"),
        write(folder, "fill", "*i32:16, i32, i32:1, 8", "cdiv(n, step)"),
        write(folder, "fill", "*i32:16, i32:4, i32, 16", "1"),
        write(folder, "fill", "*i32, i32, i32, 8", "1", "rare", f"cpu:{RARE}"),
        write(folder, "mixed", "*i64, u1, i8, u64, fp32, (fp64, i16), None", "1"),
        write(folder, "block_sum", "*fp32, tensordesc<fp32[4, 4]>:16", "1"),
        write(folder, "check", "*i32, *i32, i32", "2", debug=True),
        write(folder, "show", printed, "1"),
        write(folder, "meet", "*i32, i32", "n", launch_cooperative_grid=True),
        *(
            write(folder, "external", f"*i32, {i}", "1", extern_libs={"table": str(library)})
            for i in (0, 1)
        ),
    ]
    assert link.main([*map(str, headers), "-o", str(folder / "all"), "--prefix", "k_"]) == 0
    # One unit saves starting the compiler a dozen times. The manual's test builds with --shared.
    (folder / "unit.c").write_text("".join(f'#include "{c.name}"\n' for c in folder.glob("*.c")))
    command = [
        *shlex.split(os.environ.get("CC", "cc")),
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Wextra",
    ]
    command += ["-Werror", "-I.", KERNELS.with_name("main.c"), "unit.c", *folder.glob("*.o")]
    command += ["libnaiad_cpu.a", "-lstdc++", "-lm", "-ldl", "-pthread", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)

    def run(case, data=b""):
        environment = {"OMP_NUM_THREADS": "3"}
        done = subprocess.run(
            [folder / "main", case], input=data, capture_output=True, env=environment, check=True
        )
        return done.stdout, done.stderr.decode()

    run.folder = folder
    return run


def test_a_ragged_matmul_on_several_threads(program):
    m, n, k = 150, 70, 45
    a, b = (np.random.default_rng(0).integers(-9, 9, size).astype("f") for size in ((m, k), (k, n)))
    output, errors = program("matmul", a.tobytes() + b.tobytes())
    np.testing.assert_array_equal(np.frombuffer(output, "f").reshape(m, n), a @ b)
    assert errors == ""


def test_variants_algorithms_and_grids(program):
    output, errors = program("choices")
    assert output.decode().splitlines() == [
        "2 algorithms",
        "general: SUCCESS 8",
        "algorithm 1: SUCCESS 16",
        "empty grid: SUCCESS 0",
        "unaligned: INVALID_VALUE 0",
        "algorithm 2: INVALID_VALUE 0",
        "negative grid: INVALID_VALUE 0",
        "zero divisor: INVALID_VALUE 0",
    ]
    assert (
        "k_fill: error: no variant fits; the most general needs that x is a multiple of 16"
        in errors
    )
    assert "algo_id must be from 0 to 1" in errors and errors.count("a size of the grid") == 2


def test_the_most_specialised_variant_is_tried_first(program):
    body = (program.folder / "all.c").read_text().partition("int algo_id) {")[2]
    assert "(algo_id == 0) {\n    if ((uintptr_t)arg0 % 16 == 0 && arg2 == 1) return fill_" in body


def test_arguments_of_every_width(program):
    assert program("arguments")[0] == b"1 -3 1099511627776 25 -7 -300 40 2 30\n"


def test_a_processor_without_the_instructions_is_refused(program):
    runs = not IS_X86 or named_target(RARE).runs_here and "sse4a" in host_target().features
    assert program("rare")[0] == (b"SUCCESS 8\n" if runs else b"UNSUPPORTED_PROCESSOR 0\n")


def test_faults_reach_the_caller(program):
    output, errors = program("faults")
    text = output.decode()
    assert errors == ""
    assert [line for line in text.splitlines() if line.startswith("->")] == [
        "-> ASSERTION_FAILED",
        "-> OUT_OF_BOUNDS, and the next word is 77",
        "-> SUCCESS 0",
        "-> SUCCESS 0",
    ]
    assert 'error: assertion failed in program (1, 0, 0): "n" is 100%s wrong??/ \\ é\n' in text
    assert "error: store outside the memory of `target` in program (0, 0, 0)" in text
    assert "|     tl.store(target + i, values)\n" in text and "byte 12 of a buffer of 12" in text
    assert text.count("[1] ") == text.count("warning: load outside the memory of `source`") == 1


def test_prints_are_those_of_python(program, capsys):
    values = np.array([0, -1.5, np.nan, -np.inf, 0.02, 3, 2**-9, 448] * 4)
    narrow = [values.astype(t) for t in (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn)]
    arrays = [np.arange(-16, 16, dtype="f") * 7.3, *narrow, np.arange(-16, 16, dtype=np.int8)]
    runpy.run_path(KERNELS)["show"][(1,)](*arrays, 1e20)
    expected = capsys.readouterr().out
    assert expected.count("\n") > 20
    assert program("print", b"".join(each.tobytes() for each in arrays))[0].decode() == expected


def test_cooperation_and_stopping(program):
    output, errors = program("threads")
    assert output == b"SUCCESS 8\nOUT_OF_RESOURCES\nSTOPPED\n"
    assert "needs 300 threads, and can have at most 256" in errors


def test_cxx_can_include_the_header(program):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    subprocess.run([*compiler, "-fsyntax-only", "-xc++", program.folder / "all.h"], check=True)


@pytest.mark.parametrize(
    ("signature", "grid", "name", "message"),
    [
        ("*i32, i32, i32", "1", None, "fill needs a value for BLOCK"),
        ("*i32, i32, i32, 8", "m / 2", None, r"has `m`.*\(n, step, BLOCK\)"),
        ("*i32, i32, i32, 8", "exit(1)", None, r"has `exit\(1\)`"),
        ("*i32, i32, i32, 8", "1; abort()", None, "a syntax error"),
        ("*i32, i32, i32, 8", "1, 1, 1, 1", None, "4 sizes"),
        ("*i32, i32, i32, 8", "1", "a-b", "--out-name must be an identifier"),
        ("*i32, fp16, i32, 8", "1", None, "n: C has no fp16"),
    ],
)
def test_mistakes_write_nothing(tmp_path, signature, grid, name, message):
    with pytest.raises(ToolError, match=message):
        write(tmp_path, "fill", signature, grid, name)
    assert not list(tmp_path.iterdir())


def test_another_architecture_is_refused(tmp_path):
    other = "cpu:neoverse-v2" if IS_X86 else "cpu:haswell"
    with pytest.raises(ToolError, match="on a machine of that architecture"):
        write(tmp_path, "fill", "*i32, i32, i32, 8", "1", target=other)


def test_link_refuses_what_does_not_belong_together(tmp_path):
    usual = write(tmp_path, "fill", "*i32, i32, i32, 8", "1")
    stale, foreign = tmp_path / "stale.h", tmp_path / "foreign.h"
    stale.write_text(usual.read_text().replace('"version": "', '"version": "0'))
    foreign.write_text("int f(void);")
    for other, message in [
        (write(tmp_path, "fill", "*i64, i32, i32, 8", "1"), "another --out-name"),
        (
            write(tmp_path, "fill", "*i32, i32, i32, 8", "1", target="sm_80"),
            "one backend, got cpu and cuda",
        ),
        (stale, "another build of naiad wrote .*stale.h"),
        (foreign, "no header that naiad.tools.compile wrote"),
    ]:
        with pytest.raises(ToolError, match=message):
            link.link([usual, other], tmp_path / "out")
    assert not list(tmp_path.glob("out*"))


def test_the_build_knobs(tmp_path):
    headers, out = [write(tmp_path, "fill", "*i32, i32, i32, 8", "1")], tmp_path / "out"
    calls = []

    def impl(name, src, srcdir, library_dirs, include_dirs, libraries):
        calls.append((name, include_dirs, "stdc++" in libraries))
        return src

    with knobs.build.scope():
        knobs.build.cudart_path, knobs.build.cudacrt_path = "/runtime", "/crt"
        knobs.build.cc = """sh -c 'echo "given $*" >&2; exit 1' --"""
        with pytest.raises(ToolError, match="failed:\ngiven .* -I/crt -I/runtime"):
            link.link(headers, out, shared=True)
        knobs.build.cc = "absent-compiler"
        with pytest.raises(ToolError, match=r"cannot run the C compiler absent-compiler \(CC\)"):
            link.link(headers, out, shared=True)
        knobs.build.impl = impl
        # The first run's header is among a second run's `*.h`.
        library = link.link(list(tmp_path.glob("*.h")), out, shared=True)[-1]
    assert calls == [("out", ["/crt", "/runtime"], True)]
    assert library == tmp_path / "libout.so" and "fill_default" in library.read_text()
