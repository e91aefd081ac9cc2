import numpy as np
import pytest

from naiad.ir import formats
from naiad.ir.types import Number, f64, i1
from naiad.llvm.targets import host_target, named_target


@pytest.fixture(
    params=[("host", 1), ("host", 3), ("host", 8), ("host", 32), ("baseline", 4)], ids=str
)
def variant(request):
    """A target that runs here, and a number of lanes. x86's baseline has neither F16C nor FMA."""
    name, lanes = request.param
    if name == "host":
        return host_target(), lanes
    return named_target("x86-64" if host_target().features.is_x86 else "cortex-a53"), lanes


@pytest.fixture(scope="session")
def samples():
    """Every value of a format of up to 16 bits, and the hard values of a wider one."""
    return {number: _samples(number) for number in Number}


@pytest.fixture(scope="session")
def assert_same():
    def check(actual, expected, number, *inputs, label="", any_zero=False):
        """Compare bit for bit, except that all NaNs are alike."""
        same = formats.to_bits(actual, number) == formats.to_bits(expected, number)
        if number.is_float and not same.all():
            a, b = (formats.convert(values, number, f64) for values in (actual, expected))
            same |= (np.isnan(a) & np.isnan(b)) | (any_zero & (a == b))
        at = np.flatnonzero(~same)[:4]
        given = [values[at] for values in inputs]
        assert same.all(), f"{label} of {given} is {actual[at]}, not {expected[at]}"

    return check


def _samples(number):
    if number is i1:
        return np.array([False, True])
    dtype, unsigned = formats.dtype_of(number), formats.bits_dtype(number)
    if number.bits <= 16:
        return np.arange(1 << number.bits).astype(unsigned).view(dtype)
    random = np.random.default_rng(number.bits).integers(0, 1 << number.bits, 4000, unsigned)
    if number.is_integer:
        # Powers of two, and the ties that rounding to 8, 11, 24 or 53 digits meets above them.
        marks = [
            sign * ((1 << power) + (odd << power >> digits))
            for sign in (1, -1)
            for power in range(number.bits)
            for digits in (8, 11, 24, 53)
            for odd in (0, 1, 3)
        ]
        centres = np.array([mark % (1 << number.bits) for mark in marks], unsigned)
        random >>= np.arange(random.size, dtype=unsigned) % number.bits
    else:
        with np.errstate(all="ignore"):
            marks = np.concatenate([_ties(narrow) for narrow in Number if _is_narrow(narrow)])
            powers = np.append(2.0 ** np.arange(-151, 130), [0, np.inf, np.nan, 2**128 - 2.0**103])
            marks = np.concatenate([marks, powers, -powers, np.arange(-300, 300, 0.5)])
            centres = marks.astype(dtype).view(unsigned)
    return np.concatenate([centres - 1, centres, centres + 1, random]).view(dtype)


def _is_narrow(number):
    return number.is_float and number.bits < 32


def _ties(number):
    """Values of a narrow format and the points between them, one step past the largest included."""
    values = formats.convert(_samples(number), number, f64)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    both = np.stack([values[1:], (values[1:] + values[:-1]) / 2])
    position = np.arange(both.shape[1])
    near_an_end = (abs(position - position.size // 2) < 1100) | (position > position.size - 20)
    return both[:, near_an_end | (position % 37 == 0)].ravel()
