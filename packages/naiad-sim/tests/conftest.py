import numpy as np
import pytest

from naiad import sim

HEADER = ".version 8.8\n.target sm_100\n.address_size 64\n"


def kernel_text(body, parameters=("x", "y"), before=""):
    """A kernel of 64-bit parameters, with each in a register of its name.

    `%t` is the thread, `%x_t` the address of word `%t` of `x`, and so on, and `%s_t` that of word
    `%t` of the 1024 shared words at `s`.
    """
    lines = [
        f".visible .entry test({', '.join(f'.param .u64 {name}' for name in parameters)}) {{",
        ".reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t, %s_t; .reg .b64 %d<16>;",
        ".shared .align 16 .b32 s[1024];",
        "mov.u32 %t, %tid.x; mov.u32 %s_t, s; mad.lo.u32 %s_t, %t, 4, %s_t;",
    ]
    for name in parameters:
        lines.append(f".reg .b64 %{name}, %{name}_t; ld.param.u64 %{name}, [{name}];")
        lines.append(f"mad.wide.u32 %{name}_t, %t, 4, %{name};")
    return "\n".join([HEADER, before, *lines, body, "ret;", "}"])


@pytest.fixture(scope="session")
def text():
    return kernel_text


@pytest.fixture(scope="session")
def kernel():
    return lambda *args, **kwargs: sim.load_ptx(kernel_text(*args, **kwargs)).kernel()


@pytest.fixture(scope="session")
def run(kernel):
    """Run a body with `x` = 0, 1, 2, ... and return `y`, of one word for each thread."""

    def run(body, threads=64, before="", **options):
        y = np.zeros(threads, np.int32)
        kernel(body, before=before).run(1, threads, np.arange(1024, dtype=np.int32), y, **options)
        return y.tolist()

    return run


@pytest.fixture(scope="session")
def apply(kernel):
    """Run instructions on arrays. `a`, `b` and `c` are their elements, and `d` is the result."""

    def apply(instructions, dtype, *arrays):
        out = np.zeros(len(arrays[0]), dtype)
        body = ["mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mad.lo.u32 %r0, %r0, %r1, %t;"]
        named = {**dict(zip("abc", arrays)), "d": out}
        for name, array in named.items():
            bits = 8 * array.itemsize
            body.append(f".reg .b{max(bits, 16)} {name};")
            body.append(f"mad.wide.u32 %d0, %r0, {array.itemsize}, %in_{name};")
            body.append(f"ld.global.b{bits} {name}, [%d0];")
        body.append(f"{instructions}; st.global.b{8 * out.itemsize} [%d0], d;")
        block = np.gcd(len(out), 128)
        loaded = kernel("\n".join(body), [f"in_{name}" for name in named])
        loaded.run(len(out) // block, block, *named.values())
        return out

    return apply


@pytest.fixture
def random():
    return np.random.default_rng(0)
