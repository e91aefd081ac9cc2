import numpy as np
import pytest

import naiad
import naiad.language as tl


@naiad.jit
def show(x, SHAPE: tl.constexpr, SIZE: tl.constexpr, HEX: tl.constexpr):
    tl.device_print("x", tl.load(x + tl.arange(0, SIZE)).reshape(SHAPE), hex=HEX)


@pytest.mark.parametrize(
    ("array", "hex", "expected"),
    [
        (np.float32(3.14), False, ["3.140000"]),
        (np.int8([-100, 5]), False, ["[-100,    5]"]),
        (np.int16([-1, 5]), True, ["[0xffff, 0x0005]"]),
        (np.float16([0.5, -20, np.inf, 0]), False, ["[  0.5000, -20.0000,      inf,   0.0000]"]),
        (np.float64([1e-9, 1]), False, ["[1.0000e-09, 1.0000e+00]"]),
        (np.arange(16) % 9, False, ["[0, 1, 2, 3, 4, 5, 6, 7,", " 8, 0, 1, 2, 3, 4, 5, 6]"]),
        (np.arange(4).reshape(2, 1, 2), False, ["[[[0, 1]],", " [[2, 3]]]"]),
    ],
)
def test_a_value_is_printed_whole(capsys, array, hex, expected):
    show[(1,)](np.array(array), array.shape, array.size, hex)
    heading = "(0, 0, 0) x: "
    assert capsys.readouterr().out == heading + ("\n" + " " * len(heading)).join(expected) + "\n"


def test_each_value_has_its_own_line(capsys):
    @naiad.jit
    def kernel():
        if tl.program_id(1) == 1:
            print("", 1, tl.arange(0, 2))
            print("done")

    kernel[(1, 2)]()
    assert capsys.readouterr().out == "(0, 1, 0): 1\n(0, 1, 0): [0, 1]\n(0, 1, 0) done\n"
