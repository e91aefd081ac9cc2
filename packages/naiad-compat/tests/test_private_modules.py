import os

import numpy as np
import pytest
import torch

import naiad.language as tl
from naiad import knobs
from naiad.backends.compiler import GPUTarget
from naiad.compat.private import _internal_testing as helpers
from naiad.compat.private import _utils
from naiad.testing import targets


def test_paths_address_the_leaves_of_nested_arguments():
    nest = [1, (2, [3, "text"]), ()]
    assert _utils.find_paths_if(nest, lambda _, leaf: leaf != 2) == [(0,), (1, 1, 0), (1, 1, 1)]
    assert _utils.find_paths_if(5, lambda *_: True) == [()]
    _utils.set_iterable_path(nest, (1, 1, 0), 30)
    assert _utils.get_iterable_path(nest, (1, 1)) == [30, "text"]


def test_block_shapes_are_counted_or_refused():
    assert _utils.validate_block_shape([1024, 1024]) == 2**20
    for shape in [3], [0], [-4], [2048, 1024]:
        with pytest.raises(ValueError):
            _utils.validate_block_shape(shape)
    with pytest.raises(TypeError):
        _utils.validate_block_shape([2.0])


@pytest.mark.parametrize("name", [*helpers.dtypes_with_bfloat16, *helpers.torch_float8_dtypes])
def test_spellings_agree_with_pytorch_and_the_language(name):
    bits = 8 * getattr(torch, name).itemsize
    assert _utils.get_primitive_bitwidth(_utils.canonicalize_dtype(getattr(torch, name))) == bits
    assert helpers.str_to_triton_dtype(name).primitive_bitwidth == bits


@pytest.mark.parametrize("name", [*helpers.dtypes_with_bfloat16, "bool"])
def test_random_data_survives_the_way_through_pytorch(name):
    data = helpers.numpy_random((3, 200), name)
    np.testing.assert_array_equal(data, helpers.numpy_random((3, 200), name))
    tensor = helpers.to_triton(data, "cpu", name)
    assert helpers.torch_dtype_name(tensor.dtype) == name
    np.testing.assert_array_equal(helpers.to_numpy(tensor), data, strict=True)


def test_random_integers_keep_to_their_range_and_avoid_zero():
    assert set(helpers.numpy_random(500, "int8", low=-2, high=3)) == {-2, -1, 1, 2}
    assert helpers.numpy_random((), "uint64", low=-5, high=2).item() == 1


def test_fp8_data_is_reinterpreted():
    tensor = helpers.to_triton(helpers.numpy_random(4, "float8e5"), "cpu", "float8e5")
    assert (tensor.dtype, helpers.unwrap_tensor(tensor).dtype) == (tl.float8e5, torch.int8)


def test_the_allocator_aligns():
    block = helpers.default_alloc_fn(100, 4096, None)
    assert (block.numel(), block.data_ptr() % 4096) == (100, 0)


@pytest.mark.parametrize(
    ("backend", "arch", "true"),
    [
        ("cpu", "znver3", "cpu"),
        ("cuda", 86, "cuda ampere_or_newer"),
        ("cuda", 90, "cuda ampere_or_newer hopper hopper_or_newer"),
        ("cuda", 100, "cuda ampere_or_newer hopper_or_newer blackwell"),
        ("cuda", 120, "cuda ampere_or_newer hopper_or_newer sm12x"),
        ("hip", "gfx942", "hip hip_cdna hip_cdna3"),
        ("hip", "gfx1100", "hip hip_gfx11 hip_rdna3"),
        ("hip", "gfx1201", "hip hip_gfx12 hip_rdna4"),
        ("hip", "gfx1250", "hip hip_gfx1250"),
    ],
)
def test_target_tests(monkeypatch, backend, arch, true):
    monkeypatch.setattr(targets, "get_current_target", lambda: GPUTarget(backend, arch, 32))
    answers = {name[3:] for name, ask in vars(helpers).items() if name[:3] == "is_" and ask()}
    assert answers == set(true.split())


def test_fresh_knobs_resets_and_restores(monkeypatch):
    monkeypatch.setenv("TRITON_KERNEL_DUMP", "1")
    monkeypatch.setenv("TRITON_REDIS_HOST", "kept")
    environment = dict(os.environ)
    reset, restore = helpers._fresh_knobs_impl(skipped_attr={"redis"})
    try:
        assert reset() is knobs
        assert (knobs.compilation.dump_ir, knobs.redis.host) == (False, "kept")
        knobs.runtime.debug = True
        knobs.runtime.launch_enter_hook.add(print)
    finally:
        restore()
    assert (knobs.compilation.dump_ir, knobs.runtime.debug) == (True, False)
    assert knobs.runtime.launch_enter_hook.calls == []
    assert dict(os.environ) == environment


def test_run_in_process_reports_errors_and_output():
    code = "import os; os.write(2, os.environ['WORD'].encode()); 1 / 0"
    result = helpers.run_in_process(exec, (code,), env={"WORD": "hello"})
    assert (type(result.exc), result.driver_stderr_output) == (ZeroDivisionError, "hello")
    assert helpers.run_in_process(exec, ("pass",)).exc is None
    assert "terminated" in str(helpers.run_in_process(os._exit, (3,)).exc)
