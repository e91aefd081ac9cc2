"""Liger Kernel, unmodified, against plain PyTorch, forward and backward."""

from importlib import import_module

import pytest
import torch
import torch.nn.functional as F

from .gradients import agree

pytestmark = [pytest.mark.libraries, pytest.mark.usefixtures("alias", "backend")]

R = torch.randn


def op(module, name):
    return getattr(import_module("liger_kernel.ops." + module), f"Liger{name}Function").apply


def rms(x, w):
    return (x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)).to(
        x.dtype
    ) * w


def test_rms_norm():
    agree(lambda x, w: op("rms_norm", "RMSNorm")(x, w, 1e-6), rms, R(2, 5, 100), R(100))


def test_rms_norm_bf16():
    agree(
        lambda x, w: op("rms_norm", "RMSNorm")(x, w, 1e-6),
        rms,
        R(4, 100).bfloat16(),
        R(100).bfloat16(),
        tol=5e-2,
    )


def test_fused_add_rms_norm():
    agree(
        lambda x, r, w: op("fused_add_rms_norm", "FusedAddRMSNorm")(x, r, w, 1e-6),
        lambda x, r, w: (rms(x + r, w), x + r),
        R(6, 72),
        R(6, 72),
        R(72),
    )


def test_layer_norm():
    agree(
        lambda x, w, b: op("layer_norm", "LayerNorm")(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, (100,), w, b),
        R(7, 100),
        R(100),
        R(100),
    )


def test_group_norm():
    agree(
        lambda x, w, b: op("group_norm", "GroupNorm")(x, w, b, 6, 3, 1e-5),
        lambda x, w, b: F.group_norm(x, 3, w, b),
        R(2, 6, 32),
        R(6),
        R(6),
    )


def test_poly_norm():
    def ref(x, w, b):
        return sum(rms(x**p, w[3 - p]) for p in (3, 2, 1)) + b

    agree(op("poly_norm", "PolyNorm"), ref, R(5, 48), R(3), torch.tensor(0.3))


def test_swiglu():
    agree(op("swiglu", "SiLUMul"), lambda a, b: F.silu(a) * b, R(2, 4, 90), R(2, 4, 90))


def test_swiglu_fp16():
    agree(
        op("swiglu", "SiLUMul"),
        lambda a, b: F.silu(a) * b,
        R(8, 90).half(),
        R(8, 90).half(),
        tol=1e-2,
    )


def test_geglu():
    agree(
        op("geglu", "GELUMul"), lambda a, b: F.gelu(a, approximate="tanh") * b, R(8, 90), R(8, 90)
    )


def test_rope():
    angle = R(1, 6, 8).repeat(1, 1, 2)
    cos, sin = angle.cos(), angle.sin()

    def rot(x):
        return x * cos + torch.cat([-x[..., 8:], x[..., :8]], -1) * sin

    agree(
        lambda q, k: op("rope", "Rope")(q, k, cos, sin),
        lambda q, k: (rot(q), rot(k)),
        R(2, 4, 6, 16),
        R(2, 2, 6, 16),
    )


def test_cross_entropy():
    t = torch.tensor([3, -100, 299, 0, 17, 5])
    agree(
        lambda x: op("cross_entropy", "CrossEntropy")(x, t, None, -100, 0.0, 0.1),
        lambda x: F.cross_entropy(x, t, label_smoothing=0.1),
        R(6, 300),
    )


def test_cross_entropy_softcap():
    t = torch.randint(300, (6,))
    agree(
        lambda x: op("cross_entropy", "CrossEntropy")(x, t, None, -100, 0.0, 0.0, "sum", 3.0),
        lambda x: F.cross_entropy(3 * torch.tanh(x / 3), t, reduction="sum"),
        R(6, 300),
    )


def test_fused_linear_cross_entropy():
    t = torch.randint(120, (8,))
    agree(
        lambda x, w: op("fused_linear_cross_entropy", "FusedLinearCrossEntropy")(x, w, t),
        lambda x, w: F.cross_entropy(x @ w.T, t),
        R(8, 32),
        R(120, 32) / 4,
    )


def test_kl_div():
    p = R(5, 70).softmax(-1)
    agree(
        lambda x: op("kl_div", "KLDivLoss")(x, p),
        lambda x: F.kl_div(x, p, reduction="batchmean"),
        R(5, 70).log_softmax(-1),
    )


def test_jsd():
    lp = R(5, 70).log_softmax(-1)

    def ref(lq):
        lm = ((lp.exp() + lq.exp()) / 2).log()
        return (lp.exp() * (lp - lm) + lq.exp() * (lq - lm)).sum() / 10

    agree(lambda lq: op("jsd", "JSD")(lq, lp), ref, R(5, 70).log_softmax(-1))


def test_tvd():
    q = R(5, 70).softmax(-1)
    agree(
        lambda p: op("tvd", "TVDLoss")(p, q),
        lambda p: (p - q).abs().sum() / 10,
        R(5, 70).softmax(-1),
    )


def test_softmax():
    agree(op("softmax", "Softmax"), lambda x: x.softmax(-1), R(6, 130))


def test_sparsemax():
    def ref(x):
        z = x.sort(-1, descending=True).values
        tau = ((z.cumsum(-1) - 1) / torch.arange(1, 41)).max(-1, keepdim=True).values
        return (x - tau).clamp(min=0)

    agree(lambda x: op("sparsemax", "Sparsemax")(x, -1), ref, R(6, 40))


def test_embedding():
    i = torch.randint(20, (50,))
    agree(lambda e: op("experimental.embedding", "Embedding")(e, i), lambda e: e[i], R(20, 48))
