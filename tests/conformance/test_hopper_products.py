"""Products on sm_90, through every way of loading tiles and of overlapping their loops."""

import itertools
import re

import pytest
import torch

import naiad

from .hopper_kernels import WAYS, attention, matmul, options_for, run

pytestmark = pytest.mark.hopper

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(autouse=True)
def allocator():
    naiad.set_allocator(lambda size, _, __: torch.empty(size, dtype=torch.int8))


def cases(default, *axes):
    """Every combination, of which only those in `default` run unless asked for."""
    rest = (case for case in itertools.product(*axes) if case not in default)
    return [*default, *(pytest.param(*case, marks=pytest.mark.exhaustive) for case in rest)]


def small_integers(rows, columns, dtype, transposed):
    """Their products are exact in every type. Beside each row lie numbers that must not be read."""
    height, width = (columns, rows) if transposed else (rows, columns)
    storage = torch.full((height + 1, width // 16 * 16 + 32), 7.0)
    storage[:height, :width] = torch.randint(0 if dtype == torch.uint8 else -2, 3, (height, width))
    exact = storage[:height, :width].double()
    return storage.to(dtype), exact.T if transposed else exact


def check_matmul(way, sizes, block, dtype=torch.float16, flips=(False, False), **options):
    (m, n, k), kinds = sizes, dtype if isinstance(dtype, tuple) else (dtype, dtype)
    a, left = small_integers(m, k, kinds[0], flips[0])
    b, right = small_integers(k, n, kinds[1], flips[1])
    c = torch.full((m + 1, n), -9, dtype=torch.half if dtype == torch.half else torch.float)
    numbers = m, n, k, a.stride(0), b.stride(0)
    arguments = a, b, c, *numbers, *block, way, *flips
    kernel = run(matmul, (2,), *arguments, **options_for(way), **options)
    assert torch.equal(c[:m].double(), left @ right)
    assert (c[m] == -9).all()
    assert "wgmma.mma_async" in kernel.asm["ptx"] and "mma.sync" not in kernel.asm["ptx"]
    return kernel


@pytest.mark.parametrize(
    ("way", "stages", "outer"),
    cases(
        [
            ("copies", 1, "plain"), ("copies", 2, "flat"), ("copies", 5, "plain"),
            ("pointers", 3, "flat"), ("pointers", 4, "roles"), ("block pointer", 2, "plain"),
            ("descriptor", 1, "plain"), ("descriptor", 1, "roles"), ("descriptor", 4, "flat"),
            ("descriptor", 2, "roles"), ("made in the kernel", 5, "roles"),
            ("made in the kernel", 3, "plain"),
        ],
        WAYS, range(1, 6), ("plain", "flat", "roles"),
    ),
)  # fmt: skip
def test_loops_of_any_length_with_ragged_edges(way, stages, outer):
    options = {"num_stages": stages, "FLATTEN": outer == "flat", "ROLES": outer == "roles"}
    for sizes in [(150, 144, 0), (150, 144, 32), (150, 144, 48), (150, 144, 240), (3, 16, 64)]:
        kernel = check_matmul(way, sizes, (64, 64, 32), **options)
    uses_tma = way in ("descriptor", "made in the kernel") or (way != "copies" and stages > 1)
    assert ("cp.async.bulk.tensor" in kernel.asm["ptx"]) == uses_tma
    assert ("setmaxnreg" in kernel.asm["ptx"]) == (uses_tma and outer == "roles")
    assert "stmatrix" in kernel.asm["ptx"]
    assert bool(kernel.metadata.global_scratch_size) == (way == "made in the kernel")
    assert ("wgmma.wait_group.sync.aligned 1" in kernel.asm["ptx"]) == (stages > 1)


FLIPS = list(itertools.product((False, True), repeat=2))


@pytest.mark.parametrize(
    ("dtype", "flips", "way"),
    cases(
        [
            (torch.half, (True, True), "copies"), (torch.bfloat16, (True, False), "descriptor"),
            (torch.float, (False, False), "copies"), (torch.float, (True, True), "descriptor"),
            ((E4M3, E5M2), (False, True), "pointers"), (E5M2, (True, False), "copies"),
            (torch.int8, (False, True), "descriptor"), (torch.uint8, (False, False), "pointers"),
        ],
        [torch.half, torch.bfloat16, torch.float, E4M3, E5M2, (E4M3, E5M2), torch.int8, torch.uint8],
        FLIPS, ("copies", "pointers", "descriptor"),
    ),
    ids=str,
)  # fmt: skip
def test_types_and_transposes(dtype, flips, way):
    check_matmul(way, (80, 48, 144), (64, 32, 64), dtype, flips)


@pytest.mark.parametrize(
    ("block", "warps", "flips", "way"),
    cases(
        [
            ((64, 16, 16), 4, (True, False), "descriptor"),
            ((128, 256, 32), 8, (False, False), "descriptor"),
            ((64, 128, 128), 8, (True, False), "copies"),
            ((64, 32, 32), 16, (False, True), "copies"),
            ((512, 16, 16), 8, (False, True), "descriptor"),
        ],
        [(64, 16, 16), (64, 32, 32), (64, 128, 128), (128, 256, 32), (512, 16, 16), (64, 512, 16)],
        (8, 16), FLIPS, ("copies", "descriptor"),
    ),
    ids=str,
)  # fmt: skip
def test_shapes_and_groups_of_warps(block, warps, flips, way):
    sizes = block[0] + 16, block[1] + 16, 2 * block[2] + 16
    check_matmul(way, sizes, block, flips=flips, num_warps=warps)


def test_one_group_of_consumers_becomes_two():
    kernel = check_matmul("descriptor", (200, 272, 80), (128, 256, 32), ROLES=True)
    assert (kernel.metadata.num_warps, kernel.n_regs, kernel.n_spills) == (12, 168, 0)


@pytest.mark.parametrize(("columns", "registers"), [(128, 128), (256, 248)])
def test_small_specialised_programs_leave_room_for_another(columns, registers):
    kernel = check_matmul("descriptor", (70, 272, 80), (64, columns, 32), ROLES=True)
    assert (kernel.metadata.num_warps, kernel.n_regs, kernel.n_spills) == (8, registers, 0)


@pytest.mark.parametrize("ctas", [2, 4])
def test_several_blocks_to_a_program_change_nothing(ctas):
    check_matmul("descriptor", (150, 144, 48), (64, 64, 32), num_ctas=ctas)


@pytest.mark.parametrize(("terms", "waits"), [(None, 2), (128, 1), (64, 2), (32, 4), (0, 4)])
def test_imprecise_sums_are_as_short_as_asked(terms, waits):
    options = {"IMPRECISE": terms, "dtype": E4M3, "flips": (False, True)}
    ptx = check_matmul("pointers", (64, 32, 272), (64, 32, 128), **options).asm["ptx"]
    assert ptx.count("wgmma.wait_group") == waits
    assert ("add.rn.f32" in ptx) == (terms is not None)


@pytest.mark.parametrize(
    ("way", "stages", "roles", "dtype"),
    cases(
        [
            ("copies", 2, False, torch.half), ("copies", 4, False, torch.bfloat16),
            ("pointers", 3, False, torch.half), ("descriptor", 2, False, torch.half),
            ("descriptor", 1, True, torch.half), ("descriptor", 2, True, torch.half),
            ("copies", 3, False, torch.float),
        ],
        ("copies", "pointers", "descriptor", "made in the kernel"), range(1, 6), (False, True),
        (torch.half, torch.float),
    ),
    ids=str,
)  # fmt: skip
def test_attention(way, stages, roles, dtype):
    for keys in (5, 33, 64, 215):
        q, (k, v) = torch.randn(2, 70, 32).to(dtype), torch.randn(2, 2, keys, 32).to(dtype)
        out, options = torch.empty_like(q), {"num_stages": stages, **options_for(way)}
        kernel = run(attention, (2, 2), q, k, v, out, 70, keys, 32, 64, 32, way, roles, **options)
        exact = (q.double() @ k.double().mT * 0.6931471805599453).softmax(-1) @ v.double()
        # tf32 truncates the operands of both products.
        tolerance = 2**-8 if dtype == torch.half else 2**-5
        torch.testing.assert_close(out.double(), exact, rtol=0, atol=tolerance)
    is_overlapped = "wgmma.wait_group.sync.aligned 1" in kernel.asm["ptx"]
    assert is_overlapped or stages == 1 or dtype == torch.float


@pytest.mark.parametrize("roles", [False, True])
def test_the_softmax_runs_between_the_waits_for_its_scores_and_for_the_older_product(roles):
    q, k, v, out = torch.randn(4, 1, 128, 64).half()
    kernel = run(attention, (1, 1), q, k, v, out, 128, 128, 64, 128, 64, "descriptor", roles)
    between = re.findall(r"gsb0, 0x1 ?;(.*?)gsb0, 0x0 ?;", kernel.asm["sass"], re.DOTALL)
    scores_of_a_thread = 128 * 64 // (256 if roles else 128)
    assert len(between) == 2
    assert all(part.count("MUFU.EX2") >= scores_of_a_thread for part in between)
