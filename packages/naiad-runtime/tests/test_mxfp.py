import ml_dtypes
import numpy as np
import pytest
import torch

from naiad.tools.mxfp import MXFP4Tensor, MXScaleTensor, fp8e8m0_to_float32


def test_fp4_rounds_as_ml_dtypes_does():
    values = np.float32([-0.0, np.inf, -np.inf, *np.arange(-64, 65) / 8])
    expected = values.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    found = MXFP4Tensor(torch.from_numpy(values))
    assert found.data.tolist() == expected.view(np.uint8).tolist()
    assert found.to(torch.float32).numpy().tobytes() == expected.astype(np.float32).tobytes()


@pytest.mark.parametrize(
    ("dim", "packed"), [(0, [[0x41, 0x52, 0x63]]), (1, [[0x21, 0x03], [0x54, 0x06]])]
)
def test_packing_puts_the_first_code_low(dim, packed):
    tensor = MXFP4Tensor(torch.tensor([[0.5, 1, 1.5], [2, 3, 4]]))
    assert tensor.to_packed_tensor(dim).tolist() == packed
    unpacked = tensor.unpack_packed_tensor(tensor.to_packed_tensor(dim), dim, (2, 3))
    assert unpacked.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_scales():
    codes = np.arange(256, dtype=np.uint8)
    values = fp8e8m0_to_float32(torch.from_numpy(codes))
    np.testing.assert_array_equal(values, codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32))
    assert MXScaleTensor(values).data.tolist() == codes.tolist()
    assert MXScaleTensor(torch.tensor([1.99, 1e-45, 0, -1])).data.tolist() == [127, 0, 255, 255]


def test_random_tensors_cover_their_range():
    assert MXFP4Tensor(size=2000).random().data.unique().tolist() == list(range(16))
    scales = MXScaleTensor(size=(40, 50)).random(0.3, 2).to(torch.float32)
    assert scales.unique().tolist() == [0.25, 0.5, 1, 2]
