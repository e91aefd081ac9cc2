"""What the tests of compiling share."""

import naiad
import naiad.language as tl
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource

CAPABILITIES = [80, 86, 89, 90, 100, 120]


def compile_for(kernel, capability=80, types=None, constants=None, **options):
    """Parameters are aligned pointers to fp32 unless `types` or `constants` name them."""
    constants = constants or {}
    signature = {name: "constexpr" if name in constants else "*fp32" for name in kernel.arg_names}
    signature |= types or {}
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, spelling in enumerate(signature.values())
        if spelling.startswith("*")
    }
    source = ASTSource(kernel, signature, constants, aligned)
    return naiad.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


@naiad.jit
def scale_and_shift(x):
    cells = x + tl.arange(0, 512)
    tl.store(cells, tl.load(cells) * 3.0 + 1.0)


@naiad.jit
def product(a, b, out, K, SIDE: tl.constexpr):
    lanes, depth = tl.arange(0, SIDE), tl.arange(0, 64)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for step in range(K):
        left = tl.load(a + step * SIDE * 64 + lanes[:, None] * 64 + depth[None, :])
        right = tl.load(b + step * SIDE * 64 + depth[:, None] * SIDE + lanes[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + lanes[:, None] * SIDE + lanes[None, :], total)


def compile_product(capability=80, side=64, **options):
    types = {"a": "*fp16", "b": "*fp16", "K": "i32"}
    return compile_for(product, capability, types, {"SIDE": side}, **options)
