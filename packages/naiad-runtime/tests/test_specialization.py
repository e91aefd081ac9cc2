"""What causes a recompile, and what does not."""

import enum
import mmap
from collections import namedtuple

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.runtime.jit import get_device_key

from .kernels import Address, CudaArray, make_add, make_idle, make_put, vectors


class Mode(enum.IntEnum):
    TWO = 2


def test_constants_are_told_apart_by_type_and_bits(backend):
    idle = make_idle()
    values = [2, 2.0, 1, True, 0.0, -0.0, None, "2", (2,), (2.0,), ((2,),), (), 2**70, 2**71]
    values += [tl.float32, tl.int32, tl.pointer_type(tl.int32), float("nan"), Mode.TWO]
    first = [idle[(1,)](0, value) for value in values]
    assert len(set(first)) == len(backend.builds) == len(values)
    assert [idle[(1,)](0, value) for value in values] == first
    assert idle[(1,)](0, tl.constexpr(2)) is first[0]


def test_an_integer_recompiles_for_its_type_and_for_one(backend):
    put, out = make_put(), np.zeros(1, np.int64)
    kernels = {}
    for value in (2, 16, 1, 2**40, 1, 3):
        kernels[value] = put[(1,)](out, value)
        assert out[0] == value
    assert len(backend.builds) == 3
    assert kernels[1].src.signature["value"] == "i32"
    assert kernels[1].src.constants == {(1,): 1}


@pytest.mark.parametrize(
    ("settings", "builds"),
    [({}, 3), ({"do_not_specialize_on_alignment": ["value"]}, 2), ({"do_not_specialize": [0]}, 1)],
)
def test_divisibility_counts_where_the_backend_asks(backend, gpu, settings, builds):
    idle = make_idle(**settings)
    for value in (1, 3, 16, 8, 32, 17, 1):
        divisibility = idle[(1,)](value).metadata.divisibility
        assert divisibility == [16 if builds == 3 and value % 16 == 0 else 1]
    assert len(backend.builds) == builds


def test_a_misaligned_view_gets_its_own_code(gpu):
    put, out = make_put(), torch.zeros(8, dtype=torch.int32).numpy()
    seen = [put[(1,)](CudaArray(out[at:]), 7).metadata.divisibility[0] for at in (0, 1, 4, 2)]
    assert seen == [16, 1, 16, 1]


def test_options_recompile_only_if_they_matter(backend):
    idle = make_idle()
    plain = idle[(1,)](3)
    for same in ({"num_warps": 8}, {"num_stages": 1}, {"waves_per_eu": 2}, {"debug": False}):
        assert idle[(1,)](3, **same) is plain
    assert idle[(1,)](3, enable_fp_fusion=False) is not plain
    assert len(backend.builds) == 2
    with pytest.raises(ValueError, match="num_warps must be a power of 2"):
        idle[(1,)](3, num_warps=3)


def test_a_parameter_named_num_warps_sets_the_option_too(gpu):
    @naiad.jit
    def put(out, num_warps: tl.constexpr):
        tl.store(out, num_warps)

    out = np.zeros(1, np.int32)
    assert put[(1,)](CudaArray(out), num_warps=8).metadata.num_warps == out[0] == 8


def test_overlap_matters_only_where_an_argument_is_written(backend):
    add = make_add()
    x, y, out = vectors()

    def groups(*tensors):
        return add[(1,)](*tensors, 4, BLOCK=4).metadata.alias_groups[:3]

    assert groups(x, x, out) == groups(x, y, out) == groups(x[:4], x[4:], out) == [0, 1, 2]
    assert len(backend.builds) == 1
    assert groups(x, y, x) == [0, 1, 0]
    assert groups(x, y, y) == [0, 1, 1]
    assert groups(x, x, x) == [0, 0, 0]
    # Either slice's pointer may reach all of the storage.
    assert groups(x[:4], y, x[4:]) == [0, 1, 0]
    assert groups(x, Address(y), out) == [0, None, 2]


def test_overlap_is_transitive(gpu):
    memory = np.zeros(12, np.float32)
    parts = [CudaArray(memory[a:b]) for a, b in [(0, 4), (6, 10), (3, 7)]]
    assert make_add()[(1,)](*parts, 4, BLOCK=4).metadata.alias_groups[:3] == [0, 0, 0]


def test_an_overlapping_launch_runs_the_frontend_once(capsys):
    def make():
        @naiad.jit
        def move(source, target):
            tl.static_print("lowered")
            tl.store(target, tl.load(source))

        return move

    x = np.zeros(2, np.int32)
    make()[(1,)](x, x[1:])
    make()[(1,)](x, x[1:])
    assert capsys.readouterr().out == "lowered\n"


def test_offsets_widen_from_two_to_the_31_elements():
    @naiad.jit
    def poke(out, row, pitch):
        tl.store(out + row * pitch, 7)

    # Only the pages that are touched take memory.
    def zeros(size, dtype):
        return np.frombuffer(mmap.mmap(-1, size), dtype)

    assert not poke[(1,)](zeros(2**31 - 1, np.int8), 2, 3).metadata.wide_offsets
    assert not poke[(1,)](zeros(2**31, np.int16), 2, 3).metadata.wide_offsets
    assert poke[(1,)](zeros(2**31, np.int8), 2, 3).metadata.wide_offsets
    large = zeros(2**31 + 8, np.int8)
    poke[(1,)](large, 2, 2**30 + 2)
    assert large[2**31 + 4] == 7


OFFSET = tl.constexpr(1)


@naiad.jit
def helper(value):
    return value + OFFSET


@naiad.jit
def other_helper(value):
    return -value


def test_rebinding_a_global_or_a_helper_recompiles(backend, monkeypatch):
    @naiad.jit
    def put(out, value):
        tl.store(out, helper(value))

    def result():
        out = np.zeros(1, np.int32)
        put[(1,)](out, 10)
        return out[0]

    assert result() == 11
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(5))
    assert result() == 15
    monkeypatch.setattr(OFFSET, "value", 6)
    assert result() == 16
    monkeypatch.setitem(globals(), "helper", other_helper)
    assert result() == -10
    monkeypatch.undo()
    assert result() == 11
    assert len(backend.builds) == 4


def test_rebinding_a_closure_variable_recompiles():
    amount = tl.constexpr(3)

    @naiad.jit
    def put(out):
        tl.store(out, amount)

    out = np.zeros(1, np.int32)
    put[(1,)](out)
    amount = tl.constexpr(4)
    put[(1,)](out)
    assert out[0] == 4


def test_a_function_argument_is_keyed_by_all_that_it_reaches(monkeypatch):
    @naiad.jit
    def apply(out, function: tl.constexpr):
        tl.store(out, function(10))

    def result(function):
        out = np.zeros(1, np.int32)
        apply[(1,)](out, function)
        return out[0]

    assert (result(helper), result(other_helper)) == (11, -10)
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(5))
    assert result(helper) == 15


def test_editing_a_helpers_source_recompiles():
    @naiad.jit
    def amount():
        return 3

    @naiad.jit
    def put(out):
        tl.store(out, amount())

    out = np.zeros(1, np.int32)
    put[(1,)](out)
    amount._unsafe_update_src(amount.src.replace("3", "4"))
    put[(1,)](out)
    assert out[0] == 4


def test_warmup_compiles_what_a_launch_then_finds(backend):
    add = make_add()
    kernel = add.warmup(torch.float32, naiad.MockTensor(tl.float32), np.dtype("f4"), 8, grid=(1,))
    assert not backend.launches
    assert add[(1,)](*vectors(), 8) is kernel
    assert add.warmup(np.float32, np.float32, np.float32, 8, grid=(1,)) is kernel


def test_preload_compiles_what_a_hook_recorded(backend):
    @naiad.jit
    def put(pair, function: tl.constexpr, rest: tl.constexpr):
        tl.store(pair.out, function(pair.value).to(rest[0]) + rest[1][0])

    recorded, out = [], np.zeros(1, np.float32)
    arguments = namedtuple("Pair", "out value")(out, 1), helper, (tl.float32, (0.5,))
    knobs.runtime.jit_cache_hook = lambda compile, **_: recorded.append(compile) or True
    put[(1,)](*arguments)
    knobs.runtime.jit_cache_hook = None
    kernel = put.preload(recorded[0]["specialization_data"])
    assert put[(1,)](*arguments) is kernel
    assert (out[0], backend.builds) == (2.5, ["put"])
    with pytest.raises(RuntimeError, match=r"is for .*put, not for .*idle"):
        make_idle().preload(recorded[0]["specialization_data"])


def test_used_global_vals_holds_constants_and_no_functions():
    @naiad.jit
    def put(out):
        tl.store(out, helper(1))

    assert put.used_global_vals == {("OFFSET", id(globals())): (OFFSET, globals())}


def test_emptying_the_device_cache_forgets_the_kernel():
    idle = make_idle()
    first = idle[(1,)](3)
    idle.device_caches[get_device_key()][0].clear()
    second = idle[(1,)](3)
    idle.device_caches.clear()
    assert len({first, second, idle[(1,)](3)}) == 3


def test_a_warm_kernel_follows_knobs_and_their_variables(monkeypatch):
    idle = make_idle()
    plain = idle[(1,)](3)
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_OVERRIDE_ARCH", "fancy")
        assert idle[(1,)](3).metadata.target.arch == "fancy"
    assert idle[(1,)](3) is plain
    knobs.propagate_env = False
    with knobs.language.scope():
        knobs.language.default_fp_fusion = False
        assert not idle[(1,)](3).metadata.enable_fp_fusion
    assert idle[(1,)](3) is plain


def test_editing_a_constexpr_functions_source_recompiles():
    step = 10

    @naiad.constexpr_function
    def amount(times=2):
        return step * times

    @naiad.jit
    def put(out):
        tl.store(out, amount())

    original, out, seen = amount.src, np.zeros(1), []
    for text in (original, original.replace("*", "+"), original):
        amount._unsafe_update_src(text)
        put[(1,)](out)
        seen.append((out[0], amount.cache_key, put.cache_key))
    assert [value for value, *_ in seen] == [20, 12, 20]
    assert seen[0] == seen[2]
    assert set(seen[0]).isdisjoint(seen[1])


def test_a_binder_names_and_describes_the_arguments():
    @naiad.jit(do_not_specialize=["plain"])
    def kernel(x, one, plain, wide: tl.int64, BLOCK: tl.constexpr = 8):
        pass

    *_, target, backend, bind = kernel.create_binder()
    named, kinds, options = bind(np.zeros(4, "f2"), 1, 1, wide=32, num_warps=2)
    assert (backend.target, list(named), options) == (target, kernel.arg_names, {"num_warps": 2})
    assert kinds[0][0] == "*fp16"
    assert kinds[1:] == [("constexpr", 1), ("i32", None), ("i64", "D"), ("constexpr", 8)]


@pytest.mark.parametrize("device", [0, "cpu"])
def test_device_caches_takes_pytorchs_name_for_a_device(device):
    @naiad.jit
    def idle():
        pass

    compiled = idle.warmup(grid=(1,))
    assert list(idle.device_caches[device][0].values()) == [compiled]
    assert list(idle.device_caches) == [get_device_key()]


def test_a_bad_number_of_warps_is_an_assertion_error_as_in_triton():
    @naiad.jit
    def idle():
        pass

    with pytest.raises(AssertionError, match="power of 2"):
        idle.warmup(grid=(1,), num_warps=3)


def test_the_option_arch_chooses_the_architecture():
    @naiad.jit
    def idle():
        pass

    assert idle[(1,)](arch="fancy").metadata.target.arch == "fancy"
    assert idle[(1,)]().metadata.target.arch == "plain"
    compiled = naiad.compile(naiad.compiler.ASTSource(idle, {}), options={"arch": "fancy"})
    assert compiled.metadata.target.arch == "fancy"
