"""Bounds, alignment, uninitialised bytes, state spaces and atomics."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim
from naiad.ir.errors import OutOfBoundsError, OutOfBoundsWarning

STORE = "st.global.u32 [%y_t], %r0;"
LOCAL = ".local .align 8 .b32 own[4];"


@pytest.mark.parametrize(
    "path",
    [
        "mov.u64 %d0, %x_t;",
        "cvta.to.global.u64 %d0, %x_t;",
        "sub.u64 %d0, %x_t, 4000; add.u64 %d0, 4000, %d0;",
        "setp.lt.u32 %p0, %t, 99; selp.u64 %d0, %x_t, %y_t, %p0;",
        "sub.u64 %d1, %y_t, %y; add.u64 %d0, %d1, %x;",
    ],
)
def test_a_store_into_the_next_argument_is_out_of_bounds(kernel, path):
    memory = np.zeros(64, np.int32)
    with pytest.raises(OutOfBoundsError, match=r"(?s)memory of `x`.*byte 80 of a storage of 80"):
        kernel(f"{path} st.global.u32 [%d0], 1;").run(1, 32, memory[:20], memory[20:])
    assert not memory.any()


def test_ranges_are_found_by_address_too(kernel):
    memory = np.zeros(64, np.int32)
    ranges = [sim.MemoryRange(memory.ctypes.data + 128 * n, 128, f"half{n}") for n in (1, 0)]
    loaded = kernel("st.global.u32 [%x_t], 1;", ["x"])
    with pytest.raises(OutOfBoundsError, match="half0"):
        loaded.launch(1, 64, loaded.pack([memory]), ranges)


def test_a_load_outside_gives_zero_and_warns_once(kernel):
    body = (
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%x]; st.global.v4.u32 [%y], {%r0, %r1, %r2, %r3};"
    )
    memory, y = np.arange(1, 9, dtype=np.int32), np.full(4, 9, np.int32)
    with pytest.warns(OutOfBoundsWarning, match="`x`") as caught:
        kernel(body).run(3, 64, memory[:3], y)
    assert (len(caught), y.tolist()) == (1, [1, 2, 3, 0])
    with pytest.raises(OutOfBoundsError):
        kernel(body).run(1, 1, memory[:3], y, strict_loads=True)


def test_masked_lanes_touch_nothing(run):
    assert run("setp.gt.u32 %p0, %t, 99; @%p0 st.global.u32 [%y_t+99999], 1;") == [0] * 64


def test_a_pointer_from_memory_reaches_any_memory(kernel):
    hidden = np.zeros(1, np.int32)
    loaded = kernel("ld.global.u64 %d0, [%x]; st.global.u32 [%d0], 7;", ["x"])
    loaded.run(1, 1, np.array([hidden.ctypes.data]))
    assert hidden == 7
    with pytest.raises(sim.AddressError, match="address 0x40"):
        loaded.run(1, 1, np.array([64]))


def test_read_only_memory(kernel):
    with pytest.raises(sim.AddressError, match="read-only"):
        kernel("st.global.u8 [%x], 1;", ["x"]).run(1, 1, np.frombuffer(b"text", np.uint8))


@pytest.mark.parametrize(
    "body",
    [
        "ld.shared.u32 %r0, [s+4096];",
        "st.shared.u32 [%s_t+-4], 1;",
        "cp.async.ca.shared.global [%s_t+4000], [%x_t], 4;",
        "red.shared.add.u32 [s+4096], 1;",
        f"{LOCAL} st.local.u32 [own+16], 1;",
        "ld.param.u32 %r0, [y+8];",
    ],
)
def test_outside_the_other_spaces(run, body):
    with pytest.raises(sim.AddressError, match="out of bounds"):
        run(body)


@pytest.mark.parametrize(
    "body",
    [
        "ld.global.u32 %r0, [%x+2];",
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%x_t];",
        "st.shared.v2.u32 [%s_t], {%t, %t};",
        "atom.global.add.u64 %d0, [%x+4], 1;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s_t];",
        "cp.async.cg.shared.global [s], [%x+8], 16;",
    ],
)
def test_misaligned(run, body):
    with pytest.raises(sim.MisalignedError):
        run(body)


@pytest.mark.parametrize(
    "load", ["ld.shared.u32 %r0, [%s_t];", f"{LOCAL} ld.local.u32 %r0, [own];"]
)
@pytest.mark.parametrize(
    "use",
    [
        STORE,
        f"mul.f32 %r0, %r0, 0f00000000; {STORE}",
        f"max.f32 %r0, %r0, 0f3f800000; {STORE}",
        f"min.f32 %r0, %r0, 0f3f800000; {STORE}",
        "setp.eq.u32 %p0, %r0, -1; @%p0 bra end; end:",
        "and.b32 %r0, %r0, 0xfc; ld.shared.u32 %r0, [%r0];",
        f"shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; {STORE}",
        f"st.shared.u32 [%s_t+512], %r0; ld.shared.u32 %r0, [%s_t+512]; {STORE}",
        f"setp.eq.u32 %p0, %r0, -1; mov.u32 %r0, 1; @%p0 mov.u32 %r0, 2; {STORE}",
        "red.global.add.u32 [%y], %r0;",
    ],
)
def test_uninitialised_values_that_matter(run, load, use):
    with pytest.raises(sim.UninitialisedError):
        run(load + use)


@pytest.mark.parametrize(
    "discard",
    [
        "mov.u32 %r0, 5;",
        "setp.lt.u32 %p0, %t, 99; selp.u32 %r0, 5, %r0, %p0;",
        "and.b32 %r0, %r0, 0xffff;",
        "mov.b32 {%h0, %h1}, %r0; cvt.u32.u16 %r0, %h0;",
    ],
)
def test_uninitialised_values_that_are_discarded(run, discard):
    assert run(f"st.shared.u16 [%s_t], 5; ld.shared.u32 %r0, [%s_t]; {discard} {STORE}") == [5] * 64


def test_each_program_starts_with_unwritten_shared_memory(kernel):
    body = f"mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; @%p0 st.shared.u32 [s], 1; ld.shared.u32 %r0, [s]; {STORE}"
    with pytest.raises(sim.UninitialisedError, match=r"program \(1, 0, 0\)"):
        kernel(body, ["y"]).run(2, 1, np.zeros(1, np.int32))


def test_generic_addresses(run):
    body = f"""{LOCAL}
        cvta.local.u64 %d0, own; cvt.u64.u32 %d1, %s_t; cvta.shared.u64 %d1, %d1;
        st.u32 [%d0], %t; st.u32 [%d1], 100; ld.u32 %r0, [%x_t];
        ld.local.u32 %r1, [own]; cvta.to.shared.u64 %d2, %d1; ld.shared.u32 %r2, [%d2];
        add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2;
        isspacep.shared %p0, %d1; isspacep.global %p1, %d1; @!%p0 trap; @%p1 trap; {STORE}"""
    assert run(body) == [2 * t + 100 for t in range(64)]


def test_dynamic_shared_memory_follows_static(run):
    before = ".extern .shared .align 16 .b8 dynamic[];"
    body = (
        f"st.shared.u32 [s], 1; st.shared.u32 [dynamic+12], 2; ld.shared.u32 %r0, [s+4108]; {STORE}"
    )
    assert run(body, 1, before, shared_bytes=16) == [2]
    with pytest.raises(sim.AddressError):
        run(body, 1, before, shared_bytes=12)


def test_module_variables_last_between_launches(text):
    before = """.const .s16 table[3] = {7, -2}; .global .u32 total = 100;
        .global .u64 second = generic(table)+2;"""
    body = "ld.global.u64 %d0, [second]; ld.s16 %r0, [%d0]; red.global.add.s32 [total], %r0;"
    module = sim.load_ptx(text(body, [], before))
    for _ in range(2):
        module.kernel().run(1, 3)
    assert module.variables["total"].view(np.int32) == 88


@pytest.mark.parametrize(
    ("operation", "dtype", "before", "operand", "after"),
    [
        ("add.u32 d, [%in_a], b", "u4", 5, 3, 8),
        ("min.s32 d, [%in_a], b", "i4", 5, -3, -3),
        ("max.u64 d, [%in_a], b", "u8", 5, 2**63, 2**63),
        ("and.b32 d, [%in_a], b", "u4", 5, 3, 1),
        ("inc.u32 d, [%in_a], b", "u4", 5, 5, 0),
        ("dec.u32 d, [%in_a], b", "u4", 0, 5, 5),
        ("exch.b64 d, [%in_a], b", "u8", 5, 3, 3),
        ("cas.b16 d, [%in_a], b, 9", "u2", 5, 5, 9),
        ("cas.b32 d, [%in_a], b, 9", "u4", 5, 4, 5),
        ("add.noftz.f16 d, [%in_a], b", "f2", 1.5, 2, 3.5),
        ("add.f32 d, [%in_a], b", "f4", 0, 2.0**-130, 0),
        ("add.f64 d, [%in_a], b", "f8", 1.5, 2, 3.5),
    ],
)
def test_atomics(apply, operation, dtype, before, operand, after):
    memory, operands = np.array([before], dtype), np.array([operand], dtype)
    assert apply(f"atom.global.{operation}", dtype, memory, operands) == before
    assert memory == after


def test_vector_atomic(kernel):
    x = np.arange(4, dtype=np.float32)
    body = "mov.b32 %r0, 0f3f800000; mov.b32 %r1, 0f40000000; red.global.add.v2.f32 [%x+8], {%r0, %r1};"
    kernel(body, ["x"]).run(2, 5, x)
    assert_array_equal(x, [0, 1, 12, 23])
