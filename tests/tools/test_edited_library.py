"""A library that a kernel names by its path is no part of any key, and must not go stale."""

import numpy as np

import naiad
import naiad.language as tl
from naiad.language import core

LIBRARY = "define i32 @bump(i32 %x) {{\n  %y = add i32 %x, {}\n  ret i32 %y\n}}\n"


@core.extern
def bump(x, path, _semantic=None):
    symbols = {(tl.int32,): ("bump", tl.int32)}
    return core.extern_elementwise("bumps", path, [x], symbols, True, _semantic=_semantic)


def apply(x, PATH: tl.constexpr):
    tl.store(x, bump(tl.load(x), PATH))


def test_the_disk_cache_notices_an_edit(tmp_path):
    path, x = tmp_path / "bumps.ll", np.zeros(1, np.int32)
    for amount in (1, 10):
        path.write_text(LIBRARY.format(amount))
        naiad.jit(apply)[(1,)](x, str(path))
    assert x[0] == 11
