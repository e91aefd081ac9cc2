"""Any text gives a module or an error with its line."""

import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from naiad import sim
from naiad.ir.errors import NaiadError

RECURSIVE = "define void @f() {\ncall void @f()\nret void\n}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%v = va_arg ptr null, i32", "does not know the instruction `va_arg`"),
        ("call void @.s.dcache.inv()", "does not know the intrinsic `llvm.amdgcn.s.dcache.inv`"),
        ("%v = call float @llvm.sqrt.fast(float 1.0)", "does not know the intrinsic"),
        ("%v = call i32 @.wave.id()", "gfx942 has no `llvm.amdgcn.wave.id`"),
        ("%v = call i32 @.update.dpp.i32(i32 0, i32 0, i32 353, i32 1, i32 1, i1 0)", "no DPP"),
        ("%v = call i32 @.ds.swizzle(i32 %t, i32 %t)", "constant integer"),
        ("%v = call i32 @.ds.bpermute(i32 %t)", "signature"),
        ("%v = call float @__ocml_erf_f32(float 1.0)", "no function that the module defines"),
        ('call void asm "s_dcache_inv", ""()', "does not know the instruction `s_dcache_inv`"),
        ("%v = add i64 %t, 1", "`%t` has the type `i32`"),
        ("%v = add i32 %v, 1", "not defined"),
        ("%t = add i32 1, 1", "defined twice"),
        ("%v = add i32 1, 1 1", "expected the end of the line"),
        ("%v = load [999999999 x i32], global* %x", "too many values"),
        ("%v = alloca [999999 x i32]", "more local memory"),
        (f"%v = load {'[1 x ' * 99}i8{']' * 99}, global* %x", "nested"),
        ("br label %nowhere\nnext:", "no block `%nowhere`"),
    ],
)
def test_errors_give_the_line(text, body, message):
    with pytest.raises(sim.DecodeError, match=f"k.ll:9:1: error: .*{re.escape(message)}"):
        sim.load_amdgpu(text(body), "gfx942", "k.ll")


def test_recursion_is_refused(text):
    with pytest.raises(sim.DecodeError, match="calls itself"):
        sim.load_amdgpu(text("call void @f()", RECURSIVE), "gfx942")


def test_a_file_as_an_editor_saves_it(text):
    saved = "\ufeff" + text("%r = add\ti32 %t, /* one */ 1  ").replace("\n", "\r\n")
    y = np.zeros(64, np.int32)
    sim.load_amdgpu(saved, "gfx90a").kernel("test").run(1, 64, y, y)
    assert y.tolist() == [*range(1, 65)]


def test_types_are_named_in_any_order(text):
    def chain(length):
        return "\n".join(f"%t{n} = type {{ %t{n - 1}, {{}} }}" for n in range(1, length))

    sim.load_amdgpu(text("%v = load %t3, global* %x", f"{chain(4)}\n%t0 = type i8"), "gfx942")
    with pytest.raises(sim.DecodeError, match="nested"):
        sim.load_amdgpu(
            text("%v = load %t999, global* %x", f"%t0 = type i8\n{chain(1000)}"), "gfx942"
        )


def test_a_launch_keeps_to_the_stated_threads(text):
    stated = (
        text("").replace("%y) {", "%y) #0 {")
        + 'attributes #0 = { "amdgpu-flat-work-group-size"="64,64" }'
    )
    with pytest.raises(sim.LaunchError, match="at most 64 threads"):
        sim.load_amdgpu(stated, "gfx942").kernel().run(1, 128, 0, 0)
    with pytest.raises(sim.LaunchError, match="limit of .67108863"):
        sim.load_amdgpu(stated, "gfx942").kernel().run(2**26, 64, 0, 0)


def test_damaged_text_is_decoded_or_refused():
    """What is decoded also runs, and must not crash the engine."""
    original = Path(__file__).with_name("sample.ll").read_text()
    sim.load_amdgpu(original, "gfx950").kernel().run(1, 64, np.zeros(4096, np.int32), 3)
    words, generator, refused = (
        re.findall(r"<\d+ x \w+>|[\w.%@]+|\s+|.", original),
        random.Random(0),
        0,
    )
    for _ in range(300):
        damaged = list(words)
        for _ in range(generator.randint(1, 2)):
            damaged[generator.randrange(len(words))] = generator.choice(
                [*words, "", "-1", "9" * 30]
            )
        try:
            module = sim.load_amdgpu("".join(damaged), "gfx950")
        except sim.DecodeError as error:
            assert error.location.line > 0
            refused += 1
            continue
        with suppress(NaiadError):
            module.kernel().run(1, 64, np.zeros(4096, np.int32), 3, strict_loads=True)
    assert 100 < refused < 300
