"""What the tests of compiling share."""

import re

import numpy as np

import naiad
import naiad.language as tl
from naiad import knobs, sim
from naiad.amd.architectures import architecture_of
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource

TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]


def compile_for(kernel, arch="gfx942", types=None, constants=None, **options):
    """Parameters are aligned pointers to fp32 unless `types` or `constants` name them."""
    constants = constants or {}
    signature = {name: "constexpr" if name in constants else "*fp32" for name in kernel.arg_names}
    signature |= types or {}
    pointers = (index for index, spelling in enumerate(signature.values()) if spelling[0] == "*")
    aligned = {(index,): [["tt.divisibility", 16]] for index in pointers}
    target = GPUTarget("hip", arch, architecture_of(arch).warp_size)
    return naiad.compile(ASTSource(kernel, signature, constants, aligned), target, options)


def instructions(kernel):
    """The machine instructions in order, with their operands."""
    return re.findall(r"(?m)^\t([a-z]\w+[^;\n]*)", kernel.asm["amdgcn"])


def count(kernel, pattern):
    return sum(bool(re.match(pattern, line)) for line in instructions(kernel))


def launch(arch, kernel, *arguments, grid=(1,), **options):
    """Run on the simulator. A new function forgets what was compiled under other knobs."""
    knobs.runtime.simulate = arch
    with sim.record() as reports:
        compiled = naiad.jit(kernel.fn)[grid](*arguments, **options)
    compiled.counts = reports[0].total
    return compiled


@naiad.jit
def scale_and_shift(x):
    cells = x + tl.arange(0, 512)
    tl.store(cells, tl.load(cells) * 3.0 + 1.0)


@naiad.jit
def product(
    a, b, out, K, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr, PRECISION: tl.constexpr
):
    rows, columns, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, STEP)
    total = tl.zeros((M, N), out.dtype.element_ty)
    for start in range(0, K, STEP):
        k = start + depth
        left = tl.load(a + rows * K + k[None, :], k[None, :] < K, 0.0)
        right = tl.load(b + k[:, None] * N + columns, k[:, None] < K, 0.0)
        total = tl.dot(left, right, total, PRECISION, out_dtype=total.dtype)
    tl.store(out + rows * N + columns, total)


def multiply(arch, shape=(64, 64, 64), dtypes=(np.float16,) * 2, precision="ieee", **options):
    """Check a product of small integers over three and a half steps, and give the kernel."""
    (m, n, step), random = shape, np.random.default_rng(0)
    depth = max(3 * step + step // 2 & -16, 16)
    low = 0 if np.uint8 in dtypes else -4
    a, b = (random.integers(low, 5, size) for size in ((m, depth), (depth, n)))
    total = {"i": np.int32, "u": np.int32}.get(np.dtype(dtypes[0]).kind, np.float32)
    out = np.zeros((m, n), np.float64 if dtypes[0] is np.float64 else total)
    operands = a.astype(dtypes[0]), b.astype(dtypes[1])
    kernel = launch(arch, product, *operands, out, depth, m, n, step, precision, **options)
    np.testing.assert_array_equal(out, a @ b)
    return kernel
