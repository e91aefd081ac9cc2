"""What only AMD's backend has, run on the simulator."""

import inspect

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.errors import DeviceAssertionError
from naiad.language.extra import hip

from .kernels import TARGETS, count, launch


@naiad.jit
def ask(out):
    tl.store(out, hip.memrealtime())
    tl.store(out + 1, hip.smid())
    tl.store(out + 2, hip.num_threads())
    tl.store(out + 3, tl.num_programs(1))
    tl.store(out + 4, hip.memrealtime())


@pytest.mark.parametrize("arch", TARGETS)
def test_the_extras_of_hip(arch):
    out = np.full(5, -1, np.int64)
    kernel = launch(arch, ask, out, num_warps=2)
    assert 0 <= out[0] < out[4] and 0 <= out[1] < 256
    assert out[2:4].tolist() == [2 * kernel.metadata.warp_size, 1]
    assert count(kernel, "s_memrealtime|s_sendmsg_rtn_b64.*REALTIME") == 2
    assert count(kernel, r"s_getreg_b32 .*HW_ID, 8, 8|s_getreg_b32 .*HW_ID1, 10, 4") == 1


@naiad.jit
def extremes(x, out, WIDTH: tl.constexpr):
    rows = tl.arange(0, 256 // WIDTH)
    tile = tl.load(x + rows[:, None] * WIDTH + tl.arange(0, WIDTH))
    tl.store(out + rows, tl.max(tile, 1) + tl.sum(tile, 1))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("width", [64, 256])
def test_reductions_use_dpp(arch, width):
    x = np.random.default_rng(0).integers(-99, 99, (256 // width, width)).astype(np.float32)
    out = np.zeros(len(x), np.float32)
    kernel = launch(arch, extremes, x, out, width, num_warps=1)
    assert out.tolist() == (x.max(1) + x.sum(1)).tolist()
    assert count(kernel, "v_add_f32_dpp") >= 4 and not count(kernel, "ds_")


@naiad.jit
def assembled(x):
    cells = x + tl.arange(0, 64)
    text = "v_add_f32 $0, $2, $2\n v_mul_f32 $1, $2, $2"
    twice, square = tl.inline_asm_elementwise(
        text, "=&v,=&v,v", [tl.load(cells)], (tl.float32, tl.float32), True, 1
    )
    tl.store(cells, square - twice)


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1201"])
@pytest.mark.system
def test_inline_assembly(arch):
    x = np.arange(64, dtype=np.float32)
    kernel = launch(arch, assembled, x)
    assert x.tolist() == [k * k - 2 * k for k in range(64)]
    assert count(kernel, "v_add_f32 ") == 1 and kernel.metadata.n_regs > 0


LIBRARY = """
declare float @__ocml_cbrt_f32(float)
define float @root_plus_one(float %x) {
  %root = call float @__ocml_cbrt_f32(float %x)
  %sum = fadd float %root, 1.0
  ret float %sum
}
"""


@naiad.jit
def call_library(x):
    cells, symbols = x + tl.arange(0, 4), {(tl.float32,): ("root_plus_one", tl.float32)}
    tl.store(cells, tl.core.extern_elementwise("mine", "", [tl.load(cells)], symbols, True))


@pytest.mark.system
def test_a_users_library_can_call_ocml(tmp_path):
    (path := tmp_path / "mine.ll").write_text(LIBRARY)
    x = np.float32([1, 8, 27, -64])
    launch("gfx1100", call_library, x, extern_libs={"mine": path})
    np.testing.assert_allclose(x, [2, 3, 4, -3], rtol=1e-6)


@naiad.jit
def show(x, y):
    tl.device_print('100%s "é"', tl.load(x + tl.arange(0, 2)))
    tl.device_print("bits", tl.load(y), hex=True)
    tl.device_print("number", tl.load(y))
    tl.device_print("nothing")


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_device_print_gives_each_element_once(arch, capfd):
    launch(arch, show, np.int8([-3, 4]), np.float16([1.5]), grid=(1, 2))
    lines = ['idx (0) 100%s "é": -3', 'idx (1) 100%s "é": 4', "nothing"]
    lines += ["idx () bits: 0x3e00", "idx () number: 1.500000"]
    expected = [f"pid (0, {program}, 0) {line}" for program in range(2) for line in lines]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


@naiad.jit
def guarded(x, indices):
    index = tl.load(indices + tl.program_id(0) * 256 + tl.arange(0, 256))
    tl.device_assert(index < 8, "beyond 100%")
    tl.store(x + index, 1.0)


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1100"])
def test_device_assert_stops_the_wave_before_the_access_and_never_traps(arch):
    x, indices = np.zeros(8, np.float32), np.zeros(512, np.int32)
    assert not launch(arch, guarded, x, indices).metadata.messages
    assert not count(launch(arch, guarded, x, indices, debug=True), "s_trap")
    indices[300], line = 10**6, inspect.getsourcelines(guarded.fn)[1] + 3
    with pytest.raises(DeviceAssertionError, match=rf"(?s)py:{line}.*\(1, 0, 0\): beyond 100%"):
        launch(arch, guarded, x, indices, grid=(2,), debug=True)
