"""A mistake in a launch gives a clear error, runs nothing, and leaves the kernel usable."""

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl

from .checks import filled, same


@naiad.jit
def copy(source, target, length, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i, i < length), i < length)


@pytest.fixture
def vectors():
    """A source and a target, which a failed launch must leave fit for a good one."""
    source, target = torch.arange(1.0, 9.0), torch.zeros(8)
    copy[(1,)](source, torch.zeros(8), 8, BLOCK=8)  # So that errors meet the warm path too.
    yield source, target
    same(target, [0] * 8)
    copy[(1,)](source, target, 8, BLOCK=8)
    same(target, source)


@pytest.mark.parametrize(
    ("rest", "keywords", "named"),
    [
        ((), {"BLOCK": 8}, "length"),
        ((8,), {}, "BLOCK"),
        ((8, 8, 8), {}, "argument"),
        ((8, 8), {"BLOCK": 8}, "BLOCK"),
        ((8,), {"BLOCK": 8, "BLOK": 8}, "BLOK"),
    ],
    ids=["missing", "missing constant", "too many", "twice", "unknown"],
)
def test_arguments_that_do_not_fit_the_signature(vectors, rest, keywords, named):
    with pytest.raises((TypeError, KeyError), match=named):
        copy[(1,)](*vectors, *rest, **keywords)


UNUSABLE = {
    "list": [1.0] * 8,
    "dict": {},
    "object": object(),
    "complex tensor": torch.zeros(8, dtype=torch.complex64),
    "sparse tensor": torch.zeros(8).to_sparse(),
    "meta tensor": torch.zeros(8, device="meta"),
    "object array": np.zeros(8, object),
    "text array": np.array(["a"] * 8),
    "big-endian array": np.zeros(8, ">f4"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_a_value_that_is_no_kernel_argument_is_named(vectors, kind):
    with pytest.raises((TypeError, ValueError), match="source"):
        copy[(1,)](UNUSABLE[kind], vectors[1], 8, BLOCK=8)


@pytest.mark.parametrize("length", [2**64, -(2**63) - 1])
def test_an_integer_beyond_64_bits(vectors, length):
    with pytest.raises(OverflowError, match="length"):
        copy[(1,)](*vectors, length, BLOCK=8)


def test_a_number_in_place_of_a_tensor(vectors):
    with pytest.raises(naiad.CompilationError, match="pointer"):
        copy[(1,)](3, vectors[1], 8, BLOCK=8)


@pytest.mark.parametrize(
    "grid", [1, None, (), (1, 1, 1, 1), (-1,), (1, -1), (1.5,), ("1",), (2**31,), (2**70,)], ids=str
)
@pytest.mark.parametrize("computed", [False, True], ids=["given", "computed"])
def test_a_bad_grid(vectors, grid, computed):
    with pytest.raises((TypeError, ValueError), match="grid"):
        copy[(lambda _: grid) if computed else grid](*vectors, 8, BLOCK=8)


def test_an_error_in_the_grid_function_reaches_the_caller(vectors):
    with pytest.raises(KeyError, match="BLOCK_SIZE"):
        copy[lambda meta: (meta["BLOCK_SIZE"],)](*vectors, 8, BLOCK=8)


def test_calling_a_kernel_without_a_grid(vectors):
    with pytest.raises(RuntimeError, match="grid"):
        copy(*vectors, 8, BLOCK=8)


@pytest.mark.cpu_only
@pytest.mark.parametrize("grid", [(70_000,), (1, 70_000), (2, 1, 70_000)], ids=str)
def test_a_grid_beyond_the_limits_of_a_gpu_runs_in_full(grid):
    @naiad.jit
    def visit(seen):
        plane = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
        tl.atomic_add(seen + plane * tl.num_programs(0) + tl.program_id(0), 1)

    seen = filled(grid, 0, torch.int32)
    visit[grid](seen)
    same(seen, torch.ones(grid))


def frozen(array):
    array.flags.writeable = False
    return array


READ_ONLY = {
    "flag": lambda: frozen(np.zeros(8, np.float32)),
    "bytes": lambda: np.frombuffer(bytes(32), np.float32),
    "broadcast": lambda: np.broadcast_to(np.zeros(8, np.float32), (2, 8)),
}


@pytest.mark.parametrize("kind", READ_ONLY)
def test_a_read_only_array_may_be_read_but_not_written(kind):
    fixed, free = READ_ONLY[kind](), np.ones(8, np.float32)
    copy[(1,)](free, np.zeros(8, np.float32), 8, BLOCK=8)
    with pytest.raises(ValueError, match=r"(?s)target.*read-only|read-only.*target"):
        copy[(1,)](free, fixed, 8, BLOCK=8)
    assert not fixed.any()
    copy[(1,)](fixed, free, 8, BLOCK=8)
    assert not free.any()


def test_a_read_only_file_mapping_is_safe_from_atomics_in_a_helper(tmp_path):
    @naiad.jit
    def bump(cell):
        tl.atomic_add(cell, 1)

    @naiad.jit
    def bump_one(first, second, which):
        bump(tl.where(which == 0, first, second))

    (tmp_path / "data").write_bytes(bytes(4))
    mapped = np.memmap(tmp_path / "data", np.int32, mode="r")
    with pytest.raises(ValueError, match="second"):
        bump_one[(1,)](np.zeros(1, np.int32), mapped, 2)


@pytest.mark.catches_faults
def test_a_failed_device_assert_names_its_program():
    @naiad.jit
    def check(x):
        tl.device_assert(tl.load(x + tl.program_id(0)) >= 0, "negative 100%s")

    x = torch.tensor([1, 1, -1, 1])
    with pytest.raises(RuntimeError, match=r"negative 100%s") as caught:
        check[(4,)](x, debug=True)
    assert "(2, 0, 0)" in str(caught.value)
    check[(4,)](x.abs(), debug=True)
