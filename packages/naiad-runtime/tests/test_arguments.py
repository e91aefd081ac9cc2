"""What a backend is handed for each kind of argument."""

import struct

import ml_dtypes
import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor

from .kernels import Address, CudaArray, make_add, make_idle, make_put, vectors

UNBOUNDED = (0, 2**64 - 1)


@pytest.fixture
def passed(backend):
    """Launches with one value, and gives its type, bits and bounds."""

    def launch(value):
        kernel = make_idle()[(1,)](value)
        ((bits, *bounds),) = backend.launches[-1].arguments
        return kernel.src.signature["value"], bits, tuple(bounds)

    return launch


def span(array):
    return array.ctypes.data, array.ctypes.data + array.nbytes


@pytest.mark.parametrize(
    ("value", "spelling", "bits"),
    [
        (True, "u1", 1),
        (-1, "i32", 2**32 - 1),
        (2**31 - 1, "i32", 2**31 - 1),
        (-(2**31), "i32", 2**31),
        (2**31, "i64", 2**31),
        (-(2**63), "i64", 2**63),
        (2**63, "u64", 2**63),
        (2**64 - 1, "u64", 2**64 - 1),
        (0.1, "pyfloat", struct.unpack("Q", struct.pack("d", 0.1))[0]),
        (np.int64(7), "i32", 7),
        (np.bool_(False), "u1", 0),
        (np.float32(2), "pyfloat", 0x4000_0000_0000_0000),
        (np.float64(2), "pyfloat", 0x4000_0000_0000_0000),
    ],
)
def test_numbers(passed, value, spelling, bits):
    assert passed(value) == (spelling, bits, UNBOUNDED)


def test_annotations_decide_the_format(backend):
    @naiad.jit
    def typed(a: tl.int8, b: tl.uint64, c: tl.float16, d: tl.bfloat16, e: tl.float32, f: tl.int1):
        pass

    typed[(1,)](-2, 3, 1.5, 1.5, 2, 7)
    bits = [argument[0] for argument in backend.launches[0].arguments]
    assert bits == [0xFE, 3, 0x3E00, 0x3FC0, 0x4000_0000, 1]
    with pytest.raises(OverflowError, match="'a' is 128, which does not fit in i8"):
        typed[(1,)](128, 3, 1.5, 1.5, 2, 7)
    with pytest.raises(OverflowError, match="'b' is -1"):
        typed[(1,)](0, -1, 1.5, 1.5, 2, 7)
    with pytest.raises(TypeError, match="'a' must be an integer"):
        typed[(1,)](0.5, 3, 1.5, 1.5, 2, 7)
    with pytest.raises(TypeError, match="'e' must be a number"):
        typed[(1,)](0, 3, 1.5, 1.5, np.zeros(1), 7)


def test_an_annotated_pointer_takes_an_address():
    @naiad.jit
    def put(out: tl.pointer_type(tl.int32)):
        tl.store(out, 9)

    out = np.zeros(1, np.int32)
    put[(1,)](out.ctypes.data)
    assert out[0] == 9


@pytest.mark.parametrize(
    ("numpy_dtype", "torch_dtype", "spelling"),
    [
        (np.bool_, torch.bool, "*u1"),
        (np.int8, torch.int8, "*i8"),
        (np.uint16, torch.uint16, "*u16"),
        (np.longlong, torch.int64, "*i64"),
        (np.float16, torch.float16, "*fp16"),
        (np.float64, torch.float64, "*fp64"),
        (ml_dtypes.bfloat16, torch.bfloat16, "*bf16"),
        (ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn, "*fp8e4nv"),
        (ml_dtypes.float8_e4m3fnuz, torch.float8_e4m3fnuz, "*fp8e4b8"),
        (ml_dtypes.float8_e5m2, torch.float8_e5m2, "*fp8e5"),
        (ml_dtypes.float8_e5m2fnuz, torch.float8_e5m2fnuz, "*fp8e5b16"),
    ],
)
def test_element_types(passed, numpy_dtype, torch_dtype, spelling):
    tensor = torch.empty(2, dtype=torch_dtype)
    assert passed(np.zeros(2, numpy_dtype))[0] == spelling
    assert passed(tensor)[0] == spelling
    assert passed(Exported(tensor))[0] == spelling


VIEWS = {
    "slice": lambda base: base[5:9],
    "reversed": lambda base: base[20:3:-2],
    "view of a view": lambda base: base.reshape(4, 6).T[2:][1],
    "as_strided": lambda base: np.lib.stride_tricks.as_strided(base[3:], (2, 2), (8, 4)),
    "memoryview": lambda base: np.frombuffer(memoryview(base)[4:8], np.int32),
    "empty": lambda base: base[7:7],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_numpy_view_is_bounded_by_all_of_its_storage(passed, kind):
    base = np.zeros(24, np.int32)
    view = VIEWS[kind](base)
    assert passed(view) == ("*i32", view.ctypes.data, span(base))


def test_a_torch_view_is_bounded_by_all_of_its_storage(passed):
    base = torch.zeros(24)
    bounds = base.data_ptr(), base.data_ptr() + 96
    for view in (base[5:9], base[5:9].numpy(), torch.nn.Parameter(base[5:9])):
        assert passed(view) == ("*fp32", base.data_ptr() + 20, bounds)


class Exported:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class ExportedWithoutVersion:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("exporter", [Exported, ExportedWithoutVersion])
def test_dlpack_is_bounded_by_the_view(passed, exporter):
    base = np.zeros((4, 6), np.float32)
    view = base[2:0:-1, 1:4]
    start = base.ctypes.data
    assert passed(exporter(view)) == ("*fp32", start + 13 * 4, (start + 7 * 4, start + 16 * 4))


def test_data_ptr_has_no_bounds(passed):
    array = np.zeros(3, np.int16)
    assert passed(Address(array)) == ("*i16", array.ctypes.data, UNBOUNDED)


def test_reinterpret_changes_only_the_element_type(passed):
    array = np.zeros(8, np.int8)
    wrapped = naiad.reinterpret(array, tl.float8e4b15)
    assert passed(wrapped) == ("*fp8e4b15", array.ctypes.data, span(array))
    assert naiad.reinterpret(wrapped, tl.int8) is array
    with pytest.raises(TypeError, match="list"):
        naiad.reinterpret([1], tl.int8)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, np.complex64), "element type complex64"),
        (np.zeros(2, ">i4"), "element type >i4"),
        (np.zeros(9, np.uint8)[1:].view(np.int32), "not aligned"),
        (torch.zeros(2, device="meta"), "device 'meta'"),
        (torch.zeros(2).to_sparse(), "no dense tensor"),
        (torch.float32, "only stands for a tensor"),
        (np.float32, "only stands for a tensor"),
        (naiad.MockTensor(tl.float32), "only stands for a tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_memory_that_no_kernel_can_use(backend, value, message):
    with pytest.raises((TypeError, ValueError), match=f"argument 'value' .*{message}"):
        make_idle()[(1,)](value)
    assert not backend.launches


@pytest.mark.parametrize("show", [lambda array: array, Exported])
def test_a_read_only_array_is_refused_only_where_it_is_written(show):
    add = make_add()
    x, y, out = vectors()
    add[(1,)](x, y, show(out), 8)
    x.flags.writeable = False
    add[(1,)](show(x), y, out, 8)
    with pytest.raises(ValueError, match="'out' is read-only"):
        add[(1,)](out, y, show(x), 8)
    np.testing.assert_array_equal(x, np.arange(8))


def test_a_host_descriptor():
    @naiad.jit
    def corner(source, out):
        i = tl.arange(0, 2)
        tl.store(out + i[:, None] * 2 + i[None, :], source.load([2, 3]))

    source, out = np.arange(15, dtype=np.float32).reshape(3, 5), np.zeros((2, 2), np.float32)
    corner[(1,)](TensorDescriptor.from_tensor(source, [2, 2]), out)
    np.testing.assert_array_equal(out, [[13, 14], [0, 0]])
    corner[(1,)](TensorDescriptor.from_tensor(source, [2, 2], padding="nan"), out)
    np.testing.assert_array_equal(out, [[13, 14], [np.nan, np.nan]])


def test_the_tensors_choose_the_backend_and_device(backend, gpu):
    put, out = make_put(), np.zeros(6, np.int32)
    assert put[(1,)](CudaArray(out[1::2]), 5).metadata.target.backend == "device"
    assert backend.launches[-1].arguments[0][1:] == (out.ctypes.data + 4, span(out)[1])
    put[(1,)](Address(out, device="cuda:3"), 6)
    assert [launch.device for launch in backend.launches] == [0, 3]
    assert list(out[:2]) == [6, 5]
    assert list(put.device_caches) == ["device:0", "device:3"]


def test_tensors_on_different_devices_are_refused_unless_pinned(backend, gpu, monkeypatch):
    add = make_add()
    x, y, out = vectors()
    with pytest.raises(ValueError, match="'x' is on GPU 0, 'y' is on the host"):
        add[(1,)](CudaArray(x), y, CudaArray(out), 8)
    with pytest.raises(ValueError, match="'x' is on GPU 0, 'y' is on GPU 1"):
        add[(1,)](Address(x, device="cuda:0"), Address(y, device="cuda:1"), CudaArray(out), 8)
    monkeypatch.setattr(backend.DeviceDriver, "reaches_host_memory", lambda self, address: True)
    add[(1,)](CudaArray(x), y, CudaArray(out), 8)
    np.testing.assert_array_equal(out, x + y)


def test_a_host_descriptor_may_round_to_tf32():
    @naiad.jit
    def copy(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    bits = np.uint32([0x3F801000, 0x3F803000, 0xBF801001, 0x7FFFFFFF])
    rounded = [0x3F800000, 0x3F804000, 0xBF802000, 0x7FFFFFFF]
    out = np.zeros(4, np.float32)
    for rounds in (False, True):
        copy[(1,)](TensorDescriptor.from_tensor(bits.view(np.float32), [4], "zero", rounds), out)
        assert out.view(np.uint32).tolist() == (rounded if rounds else bits.tolist())
    with pytest.raises(ValueError, match="needs float32"):
        TensorDescriptor.from_tensor(bits, [4], round_f32_to_tf32=True)


def test_a_reinterpreted_tensor_follows_its_data():
    wrapper = naiad.reinterpret(torch.zeros(4, 6, dtype=torch.int16), tl.uint16)
    wrapper.data = wrapper.data[:, :5]
    assert (wrapper.shape, wrapper.stride()) == ((4, 5), (6, 1))
