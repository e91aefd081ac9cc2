"""Each function of `tl.extra.libdevice` reaches the right code on a GPU, for every signature."""

from collections import defaultdict

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.ir import formats
from naiad.ir.evaluator import math_functions
from naiad.ir.functions import CONVERSIONS, FUNCTIONS, ROUNDED
from naiad.language.extra import libdevice

COUNT = 128
#: Beside a zero of these, only the absolute error is small.
WITH_ZEROS = {"j0", "j1", "y0", "y1", "yn", "lgamma"}

GROUPS = defaultdict(list)
for function, signatures in FUNCTIONS.items():
    for signature in signatures:
        takes_small_integers = function in ("jn", "yn", "pow", "ldexp", "scalbn")
        GROUPS[signature, takes_small_integers and signature[0] != signature[1]].append(function)


@naiad.jit
def apply_each(sources, targets, FUNCTIONS: tl.constexpr, COUNT: tl.constexpr):
    i = tl.arange(0, COUNT)
    values = [tl.load(source + i) for source in sources]
    for which in tl.static_range(len(FUNCTIONS)):
        tl.store(targets[which] + i, FUNCTIONS[which](*values))


def random_values(random, element, small):
    dtype = formats.dtype_of(element)
    if element.is_float:
        return (random.uniform(-1, 1, COUNT) * random.choice([1, 6], COUNT)).astype(dtype)
    return random.integers(0, 8 if small else 1 << element.bits, COUNT, np.uint64).astype(dtype)


def is_right(name, found, expected):
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    if found.dtype.kind != "f" or name in ROUNDED or name in CONVERSIONS:
        return same
    if name == "jn":  # The CUDA C++ Programming Guide bounds only its absolute error.
        return same | (abs(found - expected) <= (5e-12 if found.itemsize == 8 else 2.2e-6))
    # The least accurate of the rest err by about 10 ulp, and the rough ones keep 19 bits or so.
    is_rough = name.startswith("fast_") or name == "rcp64h"
    bound = 2.0**-18 if is_rough else 12 * np.finfo(found.dtype).eps
    scale = np.maximum(abs(expected), 1 if is_rough or name in WITH_ZEROS else 0)
    return same | (abs(found - expected) <= bound * scale)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("group", GROUPS, ids=lambda group: "-".join(map(str, group[0])))
@pytest.mark.parametrize("target", ["sm_80", pytest.param("gfx942", marks=pytest.mark.system)])
def test_against_the_evaluator(target, group):
    (elements, small), names, random = group, GROUPS[group], np.random.default_rng(0)
    sources = tuple(random_values(random, element, small) for element in elements)
    expected = [math_functions.apply(name, sources, FUNCTIONS[name][elements]) for name in names]
    targets = tuple(np.zeros_like(values) for values in expected)
    with knobs.runtime.scope():
        knobs.runtime.simulate = target
        apply_each[(1,)](sources, targets, tuple(getattr(libdevice, n) for n in names), COUNT)
    faults = [
        f"{name}({', '.join(str(x[at]) for x in sources)}) is {found[at]}, not {wanted[at]}"
        for name, found, wanted in zip(names, targets, expected, strict=True)
        for at in np.flatnonzero(~is_right(name, found, wanted))[:2]
    ]
    assert not faults, "\n".join(faults)
